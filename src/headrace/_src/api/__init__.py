"""What the public modules export: argument handling only."""
