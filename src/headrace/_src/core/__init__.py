"""Specs, tensors, ops and their registry."""
