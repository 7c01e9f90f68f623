"""SavedModels and meta graphs."""
