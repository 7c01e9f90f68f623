"""Variables as users hold them."""
