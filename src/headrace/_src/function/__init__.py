"""Tracing Python functions, with their control flow."""
