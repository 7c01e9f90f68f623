"""The one pipeline from a function to a callable."""
