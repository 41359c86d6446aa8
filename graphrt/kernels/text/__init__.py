"""Kernels on strings: editing, splitting, matching, converting and parsing."""
