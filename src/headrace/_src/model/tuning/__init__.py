"""A loaded model as variables and traceable ops: for training it, and for writing it out."""
