"""Layers, losses and activations."""
