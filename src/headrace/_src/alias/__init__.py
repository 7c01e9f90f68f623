"""Answering to the name `tensorflow`."""
