"""Makes Python's own control flow work on traced tensors."""
