"""Turns many ops into few primitives, for a Target. The result runs, but cannot be saved."""
