"""TensorFlow's model files, to and from the IR."""
