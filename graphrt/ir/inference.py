"""Shape and value inference, done when a tensor's shape is first asked for."""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from graphrt.errors import Error
from graphrt.ir import deadline
from graphrt.ir.blame import INPUT_FAULTS
from graphrt.ir.evaluate import MOST_AXES_COMPUTED, apply_shape_rule, evaluate_unchecked
from graphrt.ir.expansion import extent_of, nodes_to_infer
from graphrt.ir.float_mode import compute_for, only_a_run_can_tell
from graphrt.ir.known import Known
from graphrt.ir.traits import MERGE
from graphrt.ir.walk import is_back_edge, topological

if TYPE_CHECKING:
    from graphrt.ir.function import Function
    from graphrt.ir.graph import Graph
    from graphrt.ir.nodes import Operation

# Values up to this size are computed during inference, so that shape arithmetic resolves.
_MOST_ELEMENTS_TRACKED = 64
_MOST_HOLLOW_ELEMENTS = 1 << 16  # along the other axes of an empty tensor
# Values that hand a change on to each other would take a round each. After these, all give way.
MOST_SETTLING_ROUNDS = 32
_LEAST_VISITS, _VISITS_OF_A_NODE = 2000, 32


def infer_op(op: Operation, inputs: Sequence[Known], *, strict: bool = False) -> list[Known]:
    """What is known of each output.

    Unless `strict`, inputs that the op refuses give unknown outputs: the node may lie in a branch
    that is never taken, and fails with the same error if it does run.
    """
    if op.type == "Const" and not inputs:  # half the nodes of a model
        known = Known.of(op.attrs["value"])
        if known.dtype is op.outputs[0].dtype and known.dtype.itemsize and op.is_checked:
            return [known]
    deadline.check()
    return compute_for(op, lambda op: _infer(op, inputs, strict))


def _infer(op: Operation, inputs: Sequence[Known], strict: bool) -> list[Known]:
    try:
        if not strict:
            op.check_signature()
        outputs = apply_shape_rule(op, inputs)
    except Error:
        if strict:
            raise
        return [Known(output.dtype) for output in op.outputs]
    if any(known.constant is None for known in inputs) or not _worth_computing(op, inputs, outputs):
        return outputs
    try:
        arrays = [known.value for known in inputs]
        values = evaluate_unchecked(op, arrays, None)
        if only_a_run_can_tell(op, [*arrays, *values]):
            return outputs
    except INPUT_FAULTS:
        return outputs
    return [Known.of(value) for value in values]


def _worth_computing(op: Operation, inputs: Sequence[Known], outputs: list[Known]) -> bool:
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


def infer_upstream(root: Operation) -> None:
    """Fill in `inferred` for `root` and every node that it reads."""
    stack, entered = [root], set()
    while stack:
        op = stack[-1]
        if op.inferred is None and op.assumed is None and op not in entered:
            sources = [t.op for t in op.inputs if t.op.inferred is None]
            if sources:
                entered.add(op)
                stack += [source for source in sources if not is_back_edge(source, op)]
                continue
        stack.pop()
        if op.inferred is None:
            op.inferred = op.assumed or infer_op(op, _inputs_so_far(op))


def _inputs_so_far(op: Operation) -> list[Known]:
    inputs = []
    for tensor in op.inputs:
        inferred = None if is_back_edge(tensor.op, op) else tensor.op.inferred
        known = inferred[tensor.index] if inferred else Known(tensor.dtype)
        inputs.append(known)
    return inputs


class _Allowance(threading.local):
    """How many more nodes the outermost `infer_body` of this thread may visit."""

    left: int | None = None


_allowance = _Allowance()


def infer_body(function: Function, arguments: Sequence[Known]) -> list[Known] | None:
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


def settle_dataflow_loops(graph: Graph) -> None:
    """Find the shapes that hold on every iteration of the graph's Merge/NextIteration loops.

    Each loop variable starts from its first shape, and loses what an iteration contradicts.
    """
    merges = [op for op in graph.operations if op.traits.dataflow == MERGE]
    merges = [op for op in merges if any(is_back_edge(t.op, op) for t in op.inputs)]
    if not merges:
        return
    heads = set(merges)
    for merge in merges:
        merge.assumed = None
    order = topological(graph)
    changed, rounds = True, 0
    while changed:
        rounds += 1
        for merge in merges if rounds == MOST_SETTLING_ROUNDS else ():
            _assume_either(merge, [Known(merge.outputs[0].dtype)])
        graph.forget_shapes()
        for op in order:
            if op in heads:
                entering = [t.known for t in op.inputs if not is_back_edge(t.op, op)]
                _assume_either(op, entering)
            infer_upstream(op)
        changed = False
        for merge in merges:
            changed |= _assume_either(merge, [tensor.known for tensor in merge.inputs])


def _assume_either(merge: Operation, arrivals: list[Known]) -> bool:
    """Loosen what `merge` is assumed to give until it covers `arrivals`; True if that changed."""
    if not arrivals:
        return False
    before = merge.assumed[0] if merge.assumed else arrivals[0].without_value()
    after = before
    for known in arrivals:
        after = after.relax(known)
    merge.assumed = [after, Known.of_ints(merge.outputs[1].dtype, [None], scalar=True)]
    return after.key() != before.key()
