"""`summary` and `compat.v1.summary`."""
