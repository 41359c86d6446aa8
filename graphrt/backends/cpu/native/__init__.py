"""Chooses and configures the native kernel for a node, one module a family."""
