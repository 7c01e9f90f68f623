"""Metrics over many batches. Each gives its value, and the value after one more batch."""
