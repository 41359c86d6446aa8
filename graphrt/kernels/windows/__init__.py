"""Convolution and pooling, and their gradients."""
