"""Convolution, pooling and resizing, and their gradients."""
