"""Turns functions with known shapes into tables of native steps."""
