"""Arithmetic, reductions and the other functions of `math`."""
