"""Native code for ops on strings and sparse tensors, whose sizes depend on their data."""
