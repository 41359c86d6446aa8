"""Finds what graphrt cannot run, so that all of it is reported at once."""

from __future__ import annotations

from collections.abc import Iterable

from graphrt.errors import InvalidArgumentError, UnimplementedError, printable
from graphrt.ir import deadline, dtypes
from graphrt.ir.blame import name_node
from graphrt.ir.expansion import check_expansion
from graphrt.ir.nodes import Operation


def unsupported(ops: Iterable[Operation]) -> dict[str, list[Operation]]:
    """The nodes of each unknown op type, and of each "Type with attribute name" that is unknown."""
    found: dict[str, list[Operation]] = {}
    for op in deadline.checking(ops):
        if op.definition is None:
            found.setdefault(op.type, []).append(op)
            continue
        for name in () if op.is_checked else op.definition.unknown_attrs(op.attrs):
            found.setdefault(f"{op.type} with attribute {name}", []).append(op)
        for tensor in op.outputs:
            if tensor.dtype.kind == "?" and tensor.dtype.number:
                nodes = found.setdefault(f"{op.type} of {tensor.dtype}", [])
                nodes += [] if nodes[-1:] == [op] else [op]
    return dict(sorted(found.items()))


def check_runnable(ops: list[Operation]) -> None:
    if found := unsupported(ops):
        # In a copy of a function, a call of itself by name passes for an unknown op.
        check_expansion(op for nodes in found.values() for op in nodes if op.functions)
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
    for op in deadline.checking(ops):
        if not op.is_checked:
            op.check_signature()
        for tensor in op.inputs:
            if tensor.dtype is dtypes.unknown:  # which the signature lets pass, for unknown ops
                error = InvalidArgumentError(
                    f"{tensor.name!r} has no dtype.", "set the node's type attribute to a real one."
                )
                raise name_node(error, tensor.op.name, tensor.op.type)
