"""Folds the nodes that widen or dequantize large weights, so that a product can take those in."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from graphrt.ir import deadline
from graphrt.ir.blame import INPUT_FAULTS
from graphrt.ir.evaluate import evaluate_op
from graphrt.ir.graph import Graph, Operation, Tensor, copy_ops
from graphrt.ir.values import Array, LazyArray
from graphrt.ir.walk import dependency_order
from graphrt.optimizers.anchors import is_movable
from graphrt.optimizers.base_pass import Pass
from graphrt.optimizers.derived import derive
from graphrt.optimizers.item import Item
from graphrt.optimizers.keys import attrs_key, value_key
from graphrt.optimizers.passes.facts import cannot_fail

_MOST_GROWTH = 8  # from four bits to float32
_FEWEST_BYTES = (1 << 20) // _MOST_GROWTH  # of stored weights; `fold_constants` takes the smaller
_MOST_NODES = 48


class FoldWeights(Pass):
    """What `fold_constants` leaves, since the result is larger than what it comes from.

    Here that costs nothing: it is only computed while it is packed, and packing narrows it again.
    """

    name = "fold_weights"
    portable = False

    def run(self, item: Item) -> bool:
        constants = [op for op in item.graph.operations if op.type == "Const"]
        changed = False
        for op in deadline.checking(constants):
            if op in item.graph and op.attrs["value"].nbytes >= _FEWEST_BYTES:
                changed |= _fold_from(item, op.outputs[0])
        return changed


def _fold_from(item: Item, stored: Tensor) -> bool:
    """Fold one tensor that follows from `stored` and other constants, and serves as weights."""
    waiting, seen = [stored], set[Operation]()
    while waiting and len(seen) < _MOST_NODES:
        for op in waiting.pop().consumers():
            if op not in seen and (nodes := _constant_nodes(op, _MOST_GROWTH * _bytes_of(stored))):
                seen.add(op)
                waiting += op.outputs
                if _are_weights(op.outputs) and _fold(item, nodes, stored):
                    return True
    return False


def _bytes_of(tensor: Tensor) -> int:
    return (tensor.shape.size or 0) * tensor.dtype.itemsize


def _are_weights(outputs: list[Tensor]) -> bool:
    """A loop or a branch is trusted to multiply by them."""
    readers = [op.traits for op in outputs[0].consumers()]
    is_taken = any(x.is_contraction or x.window_operation or x.control_flow for x in readers)
    return is_taken and len(outputs) == 1 and outputs[0].dtype.is_floating


def _sources(op: Operation) -> list[Operation]:
    return [tensor.op for tensor in op.inputs if tensor.known.constant is None]


def _constant_nodes(last: Operation, most_bytes: int) -> list[Operation]:
    """`last` and the nodes before it, in order, if all are cheap and follow from constants."""
    found = [last]
    for op in found:
        is_cheap = op.traits.elementwise or op.traits.moves_data or op.traits.view_operation
        is_bounded = all(0 < _bytes_of(tensor) <= most_bytes for tensor in op.outputs)
        if not (is_cheap and is_bounded and op.is_pure and is_movable(op)):
            return []
        found += [source for source in dict.fromkeys(_sources(op)) if source not in found]
        if len(found) > _MOST_NODES:
            return []
    return dependency_order([last], _sources)


def _fold(item: Item, nodes: list[Operation], stored: Tensor) -> bool:
    weights = _derived(nodes, stored)
    try:
        if not all(map(cannot_fail, nodes)):
            np.asarray(weights)
    except INPUT_FAULTS:
        return False  # it fails when it runs, if it ever does
    if not item.budget.take(weights.nbytes):
        return False
    item.replace(nodes[-1], item.graph.add_constant(weights), nodes[:-1])
    return True


def _derived(nodes: list[Operation], stored: Tensor) -> Array | LazyArray:
    """The result of the last node, as copies of the nodes compute it from `stored`."""
    scratch, result, source = Graph(), nodes[-1].outputs[0], stored.known.constant
    assert source is not None
    reads = dict.fromkeys(t for op in nodes for t in op.inputs if t.op not in nodes)
    constants = {t: scratch.add_constant(t.known.constant) for t in reads}  # type: ignore[arg-type]
    twins, first = list(copy_ops(nodes, scratch, constants).values()), constants[stored]
    others = set(constants.values()) - {first}

    def compute(value: Array) -> Array:
        values = {first: value}
        for at, op in enumerate(twins):
            inputs = [t.known.value if t in others else values[t] for t in op.inputs]
            values.update(zip(op.outputs, evaluate_op(op, inputs), strict=True))
            wanted = {*op.outputs, *(t for later in twins[at + 1 :] for t in later.inputs)}
            values = {t: held for t, held in values.items() if t in wanted}
        return values[twins[-1].outputs[0]]

    def input_key(t: Tensor) -> Hashable:
        if t in constants:
            return value_key(constants[t].known.constant)
        return nodes.index(t.op), t.index

    key = tuple((op.type, attrs_key(op), *map(input_key, op.inputs)) for op in nodes)
    return derive(source, compute, key=key, dtype=result.dtype.numpy, shape=result.shape.concrete)
