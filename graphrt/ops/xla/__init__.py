"""XLA's operations, spelled in ordinary ops: for the Xla* ops, and for StableHLO modules."""
