"""Adds nodes, loops, branches and functions to a graph."""
