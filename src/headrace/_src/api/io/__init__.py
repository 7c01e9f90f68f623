"""Reading, parsing and decoding."""
