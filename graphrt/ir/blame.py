"""Turns a failure inside an op into an error that names the node and its inputs."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from graphrt import limits
from graphrt.errors import Error, InvalidArgumentError, ResourceExhaustedError

if TYPE_CHECKING:
    from graphrt.ir.known import Known
    from graphrt.ir.protocols import Node

# What NumPy raises on input that a shape rule let through.
INPUT_FAULTS = (Error, ValueError, IndexError, ArithmeticError, MemoryError, RecursionError)
# Even for an empty array, which no limit on bytes stops.
_NUMPY_SIZE_FAULTS = ("array is too big", "Maximum allowed", "Python int too large")
_MOST_INPUTS_SHOWN = 8


def name_node(fault: BaseException, name: str, op_type: str) -> Error:
    """`fault` as an Error about the node, unless it is already about one inside it."""
    if isinstance(fault, Error):
        error = fault
    elif isinstance(fault, MemoryError | RecursionError):
        error = limits.as_error(fault)
    elif str(fault).startswith(_NUMPY_SIZE_FAULTS):
        error = ResourceExhaustedError(
            "it needs a size, or a product of sizes, that 63 bits do not hold.",
            "use smaller sizes and attributes.",
        )
    else:
        error = InvalidArgumentError(f"{str(fault).rstrip('.')}.")
    if error.node is None:
        error.node, error.op_type = name, op_type
        error.fix = error.fix or "change the node's inputs or attributes so that this holds."
    return error


def blame(fault: BaseException, op: Node, inputs: Sequence[Known]) -> Error:
    """`name_node`, with a line for each input."""
    if isinstance(fault, Error) and fault.node is not None:
        return fault
    error = name_node(fault, op.name, op.type)
    shown = inputs[:_MOST_INPUTS_SHOWN]
    rows = list(zip(_labels(op), (repr(t.name) for t in op.inputs), shown, strict=False))
    label_width = max((len(row[0]) for row in rows), default=0)
    name_width = max((len(row[1]) for row in rows), default=0)
    error.details[:0] = [
        f"{label:{label_width}}  {name:{name_width}}  {known}" for label, name, known in rows
    ]
    return error


def _labels(op: Node) -> Iterator[str]:
    with contextlib.suppress(Error):  # a list's length may be the very fault
        for arg in op.definition.inputs if op.definition else ():
            yield from itertools.repeat(arg.name, arg.length(op.attr_values))
    yield from itertools.repeat("extra")
