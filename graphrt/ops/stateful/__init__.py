"""Ops with state or effects: variables, tables, random streams, checkpoints and printing."""
