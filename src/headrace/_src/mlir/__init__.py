"""Lowers a function to StableHLO, as text. Nothing here needs MLIR or JAX."""
