"""The probability distributions that TF1 programs use most."""
