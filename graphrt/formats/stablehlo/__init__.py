"""StableHLO's portable artifacts: MLIR bytecode in the versioned VHLO dialect."""
