"""Names for the sets of op types that are treated alike."""

from __future__ import annotations

WHILE = ("While", "StatelessWhile")
IF = ("If", "StatelessIf")
CASE = ("Case", "StatelessCase")
CALL = ("PartitionedCall", "StatefulPartitionedCall")

VARIABLE_OPS = frozenset({"VarHandleOp", "VariableV2", "Variable"})
BATCH_NORM = ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
