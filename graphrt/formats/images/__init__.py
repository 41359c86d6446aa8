"""Image files, read and written with the pixels that TensorFlow gives."""
