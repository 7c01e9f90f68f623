"""TF1's layers, whose variables are found through variable scopes."""
