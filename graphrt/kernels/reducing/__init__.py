"""Reductions, normalizations, losses, scans and segments."""
