"""Passes that group nodes for kernels. Their result runs, but cannot be saved."""
