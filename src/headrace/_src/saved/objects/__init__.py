"""Checkpoints and SavedModels of Python objects."""
