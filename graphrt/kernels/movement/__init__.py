"""Kernels that move elements of any dtype, and compute nothing on them."""
