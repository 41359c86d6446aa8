"""Checks that passes keep the answer, by running the graph before and after each one."""
