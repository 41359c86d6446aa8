"""Copies nodes from one graph to another."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from graphrt.ir import deadline
from graphrt.ir.graph import Graph
from graphrt.ir.nodes import Operation, Tensor


def copy_ops(
    ops: Iterable[Operation],
    target: Graph,
    replacements: Mapping[Tensor, Tensor] | None = None,
    prefix: str = "",
) -> dict[Operation, Operation]:
    """Copy `ops` in order, under their own names where those are free. Constants are shared.

    An input is the target's tensor in `replacements`, or else the copy of its source. A control
    edge from a node that is not copied is dropped.
    """
    replacements = replacements or {}
    copies: dict[Operation, Operation] = {}
    for op in deadline.checking(ops):
        name = target.unique_name(prefix + op.name)
        copy = copies[op] = target.add(
            op.type, (), op.attrs, name=name, device=op.device, check=False
        )
        copy.extra, copy.assumed = op.extra, op.assumed
        if op.definition is None and op.outputs:
            copy.output(len(op.outputs) - 1)
            for mine, theirs in zip(copy.outputs, op.outputs, strict=False):
                mine.dtype = theirs.dtype
    for op, copy in deadline.checking(copies.items()):
        for tensor in op.inputs:
            replaced = replacements.get(tensor)
            copy.add_input(copies[tensor.op].output(tensor.index) if replaced is None else replaced)
        for earlier in op.control_inputs:
            if earlier in copies:
                copy.add_control_input(copies[earlier])
        copy.is_checked = op.is_checked and _have_same_types(op.inputs, copy.inputs)
    return copies


def _have_same_types(first: list[Tensor], second: list[Tensor]) -> bool:
    return [(t.dtype, t.is_ref) for t in first] == [(t.dtype, t.is_ref) for t in second]
