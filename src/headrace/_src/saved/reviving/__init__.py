"""`saved_model.load`: the objects and functions of a SavedModel, made again."""
