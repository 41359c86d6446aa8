"""Kernels on the parts of sparse and ragged tensors, and those that count into bins."""
