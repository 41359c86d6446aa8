"""Reductions, normalizations, losses and searches."""
