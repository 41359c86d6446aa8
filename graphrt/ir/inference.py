"""Shape and value inference, done when a tensor's shape is first asked for."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from graphrt.errors import Error
from graphrt.ir import deadline
from graphrt.ir.blame import INPUT_FAULTS
from graphrt.ir.evaluate import (
    MOST_AXES_COMPUTED,
    apply_shape_rule,
    evaluate_unchecked,
    remembered_shapes,
)
from graphrt.ir.expansion import extent_of, nodes_to_infer
from graphrt.ir.float_mode import compute_for, only_a_run_can_tell
from graphrt.ir.known import Known
from graphrt.ir.walk import is_back_edge, topological

if TYPE_CHECKING:
    from graphrt.ir.protocols import Callee, Node

# Values up to this size are computed during inference, so that shape arithmetic resolves.
_MOST_ELEMENTS_TRACKED = 64
_MOST_HOLLOW_ELEMENTS = 1 << 16  # along the other axes of an empty tensor
_LEAST_VISITS, _VISITS_OF_A_NODE = 2000, 32


def infer_op(op: Node, inputs: Sequence[Known], *, strict: bool = False) -> list[Known]:
    """What is known of each output.

    Unless `strict`, inputs that the op refuses give unknown outputs: the node may lie in a branch
    that is never taken, and fails with the same error if it does run.
    """
    if op.type == "Const" and not inputs:  # half the nodes of a model
        known: Known = Known.of(op.attr_values["value"])
        if known.dtype is op.outputs[0].dtype and known.dtype.itemsize and op.is_checked:
            return [known]
    deadline.check()
    if op.is_checked and (found := remembered_shapes(op, inputs)) is not None:
        return found
    return compute_for(op, functools.partial(_infer, inputs, strict))


def _infer(inputs: Sequence[Known], strict: bool, op: Node) -> list[Known]:
    try:
        if not strict:
            op.check_signature()
        outputs = apply_shape_rule(op, inputs)
    except Error:
        if strict:
            raise
        return [Known(output.dtype) for output in op.outputs]
    for known in inputs:
        if known.constant is None:
            return outputs
    if not _worth_computing(op, inputs, outputs):
        return outputs
    try:
        arrays = [known.value for known in inputs]
        values = evaluate_unchecked(op, arrays, None)
        if only_a_run_can_tell(op, [*arrays, *values]):
            return outputs
    except INPUT_FAULTS:
        return outputs
    return [Known.of(value) for value in values]


def _worth_computing(op: Node, inputs: Sequence[Known], outputs: list[Known]) -> bool:
    if not op.is_pure or all(known.constant is not None for known in outputs):
        return False
    if any((known.shape.rank or 0) > MOST_AXES_COMPUTED for known in (*inputs, *outputs)):
        return False
    for known in (*inputs, *outputs):
        size = known.shape.size
        if size is None or size > _MOST_ELEMENTS_TRACKED or not known.dtype.itemsize:
            return False
        if size == 0 and math.prod(filter(None, known.shape)) > _MOST_HOLLOW_ELEMENTS:
            return False
    return True


def infer_upstream(root: Node) -> None:
    """Fill in `inferred` for `root` and every node that it reads."""
    if not root.inputs:
        root.inferred = root.inferred or root.assumed or infer_op(root, ())
        return
    stack: list[Node] = [root]
    entered: set[Node] = set()
    while stack:
        op = stack[-1]
        if op.inferred is None and op.assumed is None and op not in entered:
            sources = [t.op for t in op.inputs if t.op.inferred is None]
            if sources:
                entered.add(op)
                if op.traits.dataflow:
                    sources = [source for source in sources if not is_back_edge(source, op)]
                stack += sources
                continue
        stack.pop()
        if op.inferred is None:
            op.inferred = op.assumed or infer_op(op, _inputs_so_far(op))


def _inputs_so_far(op: Node) -> list[Known]:
    inputs, may_loop = [], op.traits.dataflow
    for tensor in op.inputs:
        inferred = None if may_loop and is_back_edge(tensor.op, op) else tensor.op.inferred
        known = inferred[tensor.index] if inferred else Known(tensor.dtype)
        inputs.append(known)
    return inputs


class _Allowance(threading.local):
    """How many more nodes the outermost `infer_body` of this thread may visit."""

    left: int | None = None


_allowance = _Allowance()


def infer_body(function: Callee, arguments: Sequence[Known]) -> list[Known] | None:
    """What is known of the function's results, or None if that is too much work to tell.

    A loop's body is inferred until its shapes settle, so each level of loops can double the work.
    """
    extent, is_outermost = extent_of(function), _allowance.left is None
    left = _allowance.left
    if left is None:
        left = _LEAST_VISITS + _VISITS_OF_A_NODE * nodes_to_infer(function)
    if extent.recursing is not None or left <= 0:
        return None
    _allowance.left = left - function.graph.node_count
    try:
        found = {t.op: [known] for t, known in zip(function.inputs, arguments, strict=True)}
        for op in topological(tensor.op for tensor in function.outputs):
            if op not in found:
                inputs = [
                    found[t.op][t.index] if t.op in found else Known(t.dtype) for t in op.inputs
                ]
                found[op] = infer_op(op, inputs)
    finally:
        if is_outermost:
            _allowance.left = None
    return [found[tensor.op][tensor.index] for tensor in function.outputs]
