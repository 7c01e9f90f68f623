"""Errors, dtypes and settings: what every layer may use."""
