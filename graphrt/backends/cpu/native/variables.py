"""Native actions that read and assign variables."""

from __future__ import annotations

from graphrt.backends.cpu.selection import native
from graphrt.ir import dtypes
from graphrt.ir.graph import Operation
from graphrt.kernels.core.actions import Action
from graphrt.kernels.stateful import storage

_SUBTRACTIONS = ("AssignSubVariableOp", "AssignSub")


@native("ReadVariableOp")
def _read(op: Operation) -> Action:
    return storage.Read(op.attrs["dtype"].number)


@native("VariableShape")
def _measure(op: Operation) -> Action:
    return storage.Measure(op.attrs["out_type"] is dtypes.int64)


@native("AssignVariableOp", "Assign")
def _assign(op: Operation) -> Action:
    return storage.Assign(op.inputs[1].dtype.number, op.attrs["validate_shape"], bool(op.outputs))


@native("AssignAddVariableOp", "AssignAdd", *_SUBTRACTIONS)
def _accumulate(op: Operation) -> Action | None:
    dtype = op.inputs[1].dtype
    if dtype not in (dtypes.float32, dtypes.float64, *dtypes.INDEX):
        return None
    return storage.Accumulate(dtype.number, op.type in _SUBTRACTIONS, bool(op.outputs))
