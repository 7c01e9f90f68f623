"""TensorFlow 1's API: what `compat.v1` has beyond graphs and sessions."""
