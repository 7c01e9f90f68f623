"""Functions of ragged and sparse tensors."""
