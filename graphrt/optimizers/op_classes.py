"""The classes of op that several rules match, each told by traits."""

from __future__ import annotations

from graphrt.optimizers.patterns import OpTypes


def versions_of(*names: str) -> OpTypes:
    """The ops of these families: "Add" stands for AddV2 too."""
    return OpTypes(names, [lambda op: op.family in names])


ADD = versions_of("Add")
DIVIDE = versions_of("Div")
MATMUL = versions_of("MatMul", "BatchMatMul")
PAD = versions_of("Pad", "MirrorPad")
BATCH_NORM = versions_of("FusedBatchNorm")
CONVOLUTION = OpTypes(tests=[lambda op: op.window_operation in ("convolution", "depthwise")])
RESHAPE = OpTypes(tests=[lambda op: op.view_operation == "reshape"])
REDUCTION = OpTypes(tests=[lambda op: op.reduction_operation not in (None, "argmax", "argmin")])
