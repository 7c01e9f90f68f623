"""TF1's recurrent cells, and the functions that run one along a sequence."""
