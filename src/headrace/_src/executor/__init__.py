"""Runs a function node by node on the NumPy kernels."""
