"""TensorFlow's file formats, as bytes and arrays."""
