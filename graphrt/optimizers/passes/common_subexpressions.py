"""Merges nodes that compute the same thing."""

from __future__ import annotations

from collections.abc import Hashable

from graphrt.ir import deadline
from graphrt.ir.graph import Operation
from graphrt.ir.walk import topological
from graphrt.optimizers.anchors import is_movable
from graphrt.optimizers.base_pass import Pass
from graphrt.optimizers.item import Item
from graphrt.optimizers.keys import attrs_key
from graphrt.optimizers.patterns import is_commutative


class CommonSubexpressions(Pass):
    """Keeps one of the nodes that have the same type, inputs, attributes and device."""

    name = "common_subexpressions"

    def run(self, item: Item) -> bool:
        changed = False
        firsts: dict[int, Operation] = {}  # by hash, since a key for each would set off collections
        by_attrs: dict[Hashable, Operation] = {}  # attributes are read only where all else agrees
        compared: set[Operation] = set()
        op: Operation
        order = topological(item.graph.operations)  # which also keeps their ids taken
        for op in deadline.checking(order):
            first = firsts.setdefault(hash(wiring := _wiring(op)), op)
            if first is op or op not in item.graph or not _can_merge(op):
                continue
            if first not in compared:
                compared.add(first)
                by_attrs[_wiring(first), attrs_key(first)] = first
            twin = by_attrs.setdefault((wiring, attrs_key(op)), op)
            is_free = op.type == "Const" or op.traits.passes_on  # as the Identity in its place is
            is_needless = is_free and item.keeps_name(op)
            if twin is not op and twin in item.graph and not is_needless:
                item.hand_over(op, dict(enumerate(twin.outputs)))
                changed = True
        return changed


def _wiring(op: Operation) -> Hashable:
    waits = frozenset(op.control_inputs) if op.control_inputs else None
    inputs = [id(tensor) for tensor in op.inputs]
    if op.type == "Const":  # most differ in shape, and so need not be read
        return op.device, op.attr_values["value"].shape, waits, *inputs
    if is_commutative(op):
        inputs.sort()
    return op.type, op.device, waits, *inputs


def _can_merge(op: Operation) -> bool:
    if op.type == "Switch" or (op.type == "Enter" and op.attr_values["is_constant"]):
        return not op.has_effects and not op.control_outputs
    return bool(op.outputs) and is_movable(op)
