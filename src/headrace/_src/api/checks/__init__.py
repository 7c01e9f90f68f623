"""The functions of `debugging`."""
