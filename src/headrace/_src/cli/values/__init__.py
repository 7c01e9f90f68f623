"""Reads the VALUE of `--input NAME=VALUE`: a literal, or a file of one of several formats."""
