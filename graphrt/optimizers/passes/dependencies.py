"""Removes nodes and control edges that neither compute nor order anything."""

from __future__ import annotations

from graphrt.ir import deadline
from graphrt.ir.graph import Operation
from graphrt.ir.traits import MERGE, TRIGGER
from graphrt.ir.walk import predecessors, topological
from graphrt.optimizers.anchors import as_anchor, is_movable, marks_branch
from graphrt.optimizers.base_pass import Pass
from graphrt.optimizers.item import Item
from graphrt.optimizers.passes.facts import cannot_fail

_MOST_SOURCES_SEARCHED = 16


class Dependencies(Pass):
    """Removes Identity and NoOp nodes, Asserts that hold, and control edges that others imply."""

    name = "dependencies"

    def run(self, item: Item) -> bool:
        changed = False
        op: Operation
        for op in deadline.checking(topological(item.graph.operations)):
            if op not in item.graph:
                continue
            if op.control_inputs and op.traits.dataflow not in (MERGE, TRIGGER):
                changed |= _drop_implied_edges(item, op)
            if op.type == "Assert":
                changed |= _drop_true_assert(item, op)
            elif op.traits.passes_on:
                changed |= _drop_idle(item, op) or _drop_forwarder(item, op)
            elif op.control_outputs or op.type == "NoOp":
                changed |= _drop_idle(item, op)
        return changed


def _drop_implied_edges(item: Item, op: Operation) -> bool:
    implied = item.anchors.implied_by(op.inputs)
    for source in predecessors(op):
        is_narrow = len(source.inputs) + len(source.control_inputs) <= _MOST_SOURCES_SEARCHED
        if is_narrow and not source.traits.dataflow:
            implied.update(predecessors(source))
    for earlier in op.control_inputs:
        if not marks_branch(earlier):
            implied.update(a for a in item.anchors.of_node(earlier) if a is not earlier)
    if any(map(item.is_fetched, op.outputs)):
        implied.update(_awaited_convolutions_read_by(op))
    needless = [
        earlier
        for earlier in op.control_inputs
        if earlier in implied or as_anchor(earlier) in implied or _is_always_ready(item, earlier)
    ]
    for earlier in needless:
        op.remove_control_input(earlier)
    item.discard(*needless)
    return bool(needless)


def _awaited_convolutions_read_by(op: Operation) -> set[Operation]:
    """Keras's results wait for each grouped convolution, which would keep it from fusing."""
    awaited = {earlier for earlier in op.control_inputs if earlier.traits.window_operation}
    seen: set[Operation] = set()
    stack = [op] if awaited else []
    while stack:
        sources = {tensor.op for tensor in stack.pop().inputs} - seen
        seen |= sources
        stack += [source for source in sources if not source.traits.dataflow]
    return awaited & seen


def _is_always_ready(item: Item, op: Operation) -> bool:
    is_given = op.type == "Const" or (op.type == "Placeholder" and item.function is not None)
    return is_given and not op.control_inputs


def _drop_true_assert(item: Item, op: Operation) -> bool:
    value = op.inputs[0].known.value if op.inputs else None
    if value is None or value.shape != () or not value or any(t.is_ref for t in op.inputs):
        return False
    item.replace(op, item.graph.add("NoOp"))
    return True


def _drop_idle(item: Item, op: Operation) -> bool:
    """Remove a node that is only waited for, unless it may be there for the error it raises."""
    if any(map(item.is_used, op.outputs)) or item.keeps_name(op) or not is_movable(op):
        return False
    if marks_branch(op):
        return False
    if not (op.traits.passes_on or op.type == "NoOp" or cannot_fail(op)):
        return False
    if not _saves_edges(len(predecessors(op)), len(op.control_outputs)):
        return False
    item.bypass(op)
    return True


def _drop_forwarder(item: Item, op: Operation) -> bool:
    if item.keeps_name(op) or not is_movable(op):
        return False
    if op.device and any(tensor.op.device != op.device for tensor in op.inputs):
        return False
    if op.control_outputs and marks_branch(op):
        return False
    if len(op.inputs) > 1 and item.anchors.of_node(op):
        return False  # each output waits for all inputs
    if op.control_inputs and not _pass_waits_on(item, op):
        return False
    item.hand_over(op, dict(enumerate(op.inputs)))
    return True


def _pass_waits_on(item: Item, op: Operation) -> bool:
    """Have the users of `op` wait for its control inputs, if that is the same and no more edges."""
    users = [*(user for tensor in op.outputs for user, _ in tensor.uses), *op.control_outputs]
    if op in item._ends or not _saves_edges(len(op.control_inputs), len(users)):
        return False
    if any(user.traits.dataflow for user in users):
        return False
    for user in users:
        for earlier in op.control_inputs:
            user.add_control_input(earlier)
    return True


def _saves_edges(sources: int, users: int) -> bool:
    return sources * users <= sources + users
