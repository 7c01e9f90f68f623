"""One Python function for each C function that the shim hands on, under the same name."""
