"""Spares the copy of a BroadcastTo whose user can broadcast by itself, as in most gradients."""

from __future__ import annotations

import functools

from graphrt import ops
from graphrt.ir import dtypes
from graphrt.ir.graph import Tensor
from graphrt.optimizers import pat
from graphrt.optimizers.patterns import Node
from graphrt.optimizers.rules import decline, rule


def _before_broadcast(tensor: Tensor) -> Tensor:
    is_checked = tensor.op.type == "BroadcastTo" and tensor.op.inputs[0].shape.is_fully_defined()
    return tensor.op.inputs[0] if is_checked and tensor.shape.is_fully_defined() else tensor


@rule(pat.op(lambda traits: traits.is_arithmetic or traits.family == "AddN", ..., bind="node"))
def broadcast_in_place(node: Node) -> Tensor:
    op = node.op
    operands, result = list(map(_before_broadcast, op.inputs)), op.outputs[0]
    if operands == op.inputs:
        raise decline("it reads no BroadcastTo")
    if not result.shape.is_fully_defined() or result.shape not in [x.shape for x in operands]:
        raise decline("only the BroadcastTo gives the result its shape")
    if op.traits.is_arithmetic:
        return getattr(ops, op.type)(*operands)
    is_wide = result.dtype in (dtypes.float32, dtypes.float64)
    if not is_wide or any(tensor.shape != result.shape for tensor in op.inputs):
        raise decline("each partial sum would be rounded, or the shapes may differ")
    return functools.reduce(ops.AddV2, operands)
