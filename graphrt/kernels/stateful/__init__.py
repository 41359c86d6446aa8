"""Variables and their updates, lists, TensorArrays and random numbers."""
