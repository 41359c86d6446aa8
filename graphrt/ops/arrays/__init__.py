"""Ops that make, reshape, join, slice and index tensors of any dtype."""
