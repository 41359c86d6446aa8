"""Finds what graphrt cannot run, so that all of it is reported at once."""

from __future__ import annotations

import re
from collections.abc import Iterable

from graphrt.errors import InvalidArgumentError, UnimplementedError, printable
from graphrt.ir import deadline, dtypes
from graphrt.ir.blame import name_node
from graphrt.ir.graph import Operation
from graphrt.ir.walk import ancestors

# What serves training alone, and is left out on purpose; by a pattern in the op type.
_LEFT_OUT = {
    "a tf.data input pipeline": "Dataset|Iterator|SeedGenerator|MemoryCache",
    "an input queue": "Queue|Stage|Unstage|^Barrier",
    "a reader of input files": "Reader|^RecordInput",
    "a summary for TensorBoard": "Summary|^ImportEvent",
}
_MOST_NAMED = 8


def unsupported(ops: Iterable[Operation]) -> dict[str, list[Operation]]:
    """The nodes of each unknown op type, and of each "Type with attribute name" that is unknown."""
    found: dict[str, list[Operation]] = {}
    op: Operation
    for op in deadline.checking(ops):
        if op.definition is None:
            found.setdefault(op.type, []).append(op)
            continue
        for name in () if op.is_checked else op.definition.unknown_attrs(op.attr_values):
            found.setdefault(f"{op.type} with attribute {name}", []).append(op)
        for tensor in op.outputs:
            if tensor.dtype.kind == "?" and tensor.dtype.number:
                nodes = found.setdefault(f"{op.type} of {tensor.dtype}", [])
                nodes += [] if nodes[-1:] == [op] else [op]
    return dict(sorted(found.items()))


def check_runnable(ops: list[Operation]) -> None:
    if found := unsupported(ops):
        _refuse_input_pipelines(ops)
        raise UnimplementedError(
            f"the graph needs {len(found)} op{'s' * (len(found) > 1)} that graphrt lacks:",
            "fetch only what does not need them, feed their outputs, or declare them "
            "(see docs/writing-passes.md).",
            [
                f"{printable(what)}, at node {nodes[0].name!r}"
                + f" and {len(nodes) - 1} more" * (len(nodes) > 1)
                for what, nodes in found.items()
            ],
        )
    op: Operation
    for op in deadline.checking(ops):
        if not op.is_checked:
            op.check_signature()
        for tensor in op.inputs:
            if tensor.dtype is dtypes.unknown:  # which the signature lets pass, for unknown ops
                error = InvalidArgumentError(
                    f"{tensor.name!r} has no dtype.", "set the node's type attribute to a real one."
                )
                raise name_node(error, tensor.op.name, tensor.op.type)


def _refuse_input_pipelines(ops: list[Operation]) -> None:
    """If they are all that is lacking, name the tensors at which they end."""
    kinds = {
        op: kind
        for op in ops
        for kind, pattern in _LEFT_OUT.items()
        if op.type not in op.graph.functions and re.search(pattern, op.type)
    }
    lacking = [op for op in kinds if op.definition is None]
    if not lacking or unsupported(op for op in ops if op not in kinds):
        return
    parts = ancestors(lacking, lambda op: [user for user in _users(op) if user in kinds])
    ends = [op for op in ops if op in parts and not any(u in parts for u in _users(op))]
    tensors = (t for op in ends if op.graph is ops[0].graph for t in op.outputs)
    names = [repr(tensor.name) for tensor in tensors if not tensor.dtype.is_handle]
    listed = ", ".join(names[:_MOST_NAMED]) + " and the rest" * (len(names) > _MOST_NAMED)
    raise UnimplementedError(
        f"the graph needs {' and '.join(dict.fromkeys(kinds[op] for op in lacking))}, "
        "which graphrt does not run:",
        f"feed {listed or 'its outputs'}, or fetch only what does not need it.",
        [f"{printable(op.type)}, at node {op.name!r}" for op in lacking[:_MOST_NAMED]],
    )


def _users(op: Operation) -> list[Operation]:
    return [user for tensor in op.outputs for user in tensor.users()]
