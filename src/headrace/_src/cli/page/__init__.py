"""The page that `inspect --html` writes. `dagre/` holds the layout library, unchanged."""
