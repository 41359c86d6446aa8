"""Ops with state or effects: variables, tables, random streams, checkpoints, checks and printing."""
