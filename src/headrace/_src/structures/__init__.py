"""Nests, and tensors that are made of several."""
