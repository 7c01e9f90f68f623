"""Graph rewrites that hold for any input shapes."""
