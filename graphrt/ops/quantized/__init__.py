"""Ops on quantized tensors, spelled in ops on their integers."""
