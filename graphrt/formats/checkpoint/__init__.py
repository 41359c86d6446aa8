"""Tensor bundles, which are TensorFlow's checkpoints: an index, and shards of raw tensors."""
