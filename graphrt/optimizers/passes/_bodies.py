"""What the passes over loops and branches share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphrt.errors import Error
from graphrt.ir.evaluate import apply_shape_rule
from graphrt.ir.float_mode import flushing_subnormals
from graphrt.ir.graph import Function, Operation, Tensor
from graphrt.ir.values import Array
from graphrt.ops.control.control_flow import is_true
from graphrt.optimizers.item import Item

# These count arguments or results, so they go stale when a signature changes.
_POSITIONAL_ATTRS = frozenset(
    {"_num_original_outputs", "_output_shapes", "_read_only_resource_inputs", "output_shapes"}
)


def is_sound(op: Operation) -> bool:
    """Whether the node's functions exist and fit it."""
    try:
        op.check_signature()
        apply_shape_rule(op, [tensor.known for tensor in op.inputs])
    except Error:
        return False
    return not any(tensor.is_ref for tensor in op.inputs)


def loop_functions(loop: Operation) -> tuple[Function, Function]:
    library = loop.graph.functions
    return library[loop.attrs["cond"].name], library[loop.attrs["body"].name]


@flushing_subnormals
def counts_as_true(condition: Array) -> bool:
    return is_true(condition)


def first_test(loop: Operation) -> bool | None:
    """Whether the loop runs a first iteration, if that is known."""
    if not is_sound(loop):
        return None
    value = loop_functions(loop)[0].infer([tensor.known for tensor in loop.inputs])[0].value
    return None if value is None or value.ndim else counts_as_true(value)


def rebuild(
    item: Item, op: Operation, inputs: Sequence[Tensor], kept_outputs: list[int], **types: Any
) -> None:
    """Replace `op` by a node with other inputs, whose first outputs are its `kept_outputs`."""
    for function in op.functions:
        function.changed()
    attrs = {name: value for name, value in op.attrs.items() if name not in _POSITIONAL_ATTRS}
    node = item.graph.add(op.type, inputs, attrs | types, check=False)
    node.extra = op.extra
    outputs = dict(zip(kept_outputs, node.outputs, strict=False))
    item.replace(op, [outputs.get(tensor.index) for tensor in op.outputs] or node)
