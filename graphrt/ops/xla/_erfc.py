"""Finds erfc, which JAX exports as some sixty ops, and of which its exact GELU is made."""

from __future__ import annotations

import math

import numpy as np

from graphrt.ir import dtypes
from graphrt.ir.evaluate import evaluate_op
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.walk import dependency_order
from graphrt.ops.xla._shapes import only_value

_PARTS = {"Abs", "AddV2", "Const", "Exp", "Less", "Mul", "Neg", "RealDiv", "SelectV2", "Sub"}
_MOST_NODES = 150
_BREAKS = {0.0, 1.0, 2.0, float(np.float32(-88.72284))}  # between its rational pieces
_SAMPLES = np.append(np.arange(-9, 9, 0.125), [-1e4, -12, 12, 1e4]).astype(np.float32)


def erfc_argument(result: Tensor) -> Tensor | None:
    """The `x` of a select by `abs(x) < 1` that has erfc's pieces, and its values on each."""
    test = result.op.inputs[0].op
    if result.dtype is not dtypes.float32 or test.type != "Less" or test.inputs[0].op.type != "Abs":
        return None
    (x,) = test.inputs[0].op.inputs
    count = 0

    def sources(op: Operation) -> list[Operation]:
        nonlocal count
        count += 1
        is_open = count < _MOST_NODES and op.type in _PARTS
        return [tensor.op for tensor in op.inputs if is_open and tensor is not x]

    nodes = dependency_order([result.op], sources)
    if count >= _MOST_NODES or any(op.type not in _PARTS for op in nodes):
        return None
    if any(op.type == "Const" and op.outputs[0].shape.rank for op in nodes):
        return None
    if {only_value(op.inputs[1]) for op in nodes if op.type == "Less"} != _BREAKS:
        return None
    values = {x: _SAMPLES}
    for op in nodes:
        (values[op.outputs[0]],) = evaluate_op(op, [values[tensor] for tensor in op.inputs])
    return x if np.allclose(values[result], list(map(math.erfc, _SAMPLES)), 1e-5, 1e-37) else None
