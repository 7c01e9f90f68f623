"""Everything private. Only the modules beside this package are public."""
