"""Computes ahead of time what does not depend on the feeds."""

from __future__ import annotations

from collections.abc import Sequence

from graphrt.errors import Error
from graphrt.ir.copying import copy_ops
from graphrt.ir.evaluate import evaluate_op
from graphrt.ir.graph import Graph, Operation
from graphrt.ir.known import Known
from graphrt.ir.values import Array, LazyArray, frozen
from graphrt.ir.walk import topological
from graphrt.optimizers.anchors import is_movable, reads_switch
from graphrt.optimizers.derived import LARGE_BYTES, derive
from graphrt.optimizers.item import Item
from graphrt.optimizers.keys import attrs_key, value_key
from graphrt.optimizers.passes._facts import cannot_fail
from graphrt.optimizers.pipeline import Pass

Constant = Array | LazyArray
_BYTES_OF_A_STRING = 32


class FoldConstants(Pass):
    """Replaces nodes whose values follow from constants and known shapes.

    A result is kept if it has at most `max_bytes`, or no more than the node's inputs.
    """

    name = "fold_constants"

    def __init__(self, max_bytes: int = 1 << 20) -> None:
        self.max_bytes = max_bytes
        self._refused: set[Operation] = set()  # evaluated in vain, so not to be tried again

    def close(self) -> None:
        self._refused = set()

    def run(self, item: Item) -> bool:
        changed = False
        for op in topological(item.graph.operations):
            if op.type != "Const" and op.outputs and op in item.graph:
                _refresh(op)
                changed |= self._fold(item, op)
        return changed

    def _fold(self, item: Item, op: Operation) -> bool:
        if op.type == "PlaceholderWithDefault" and op.inputs and not item.keeps_name(op):
            item.replace(op, op.inputs[0])
            return True
        values = [tensor.known.constant for tensor in op.outputs]
        is_known = any(value is not None for value in values)
        if not is_known and any(tensor.known.constant is None for tensor in op.inputs):
            return False
        if op.type == "Placeholder" and item.function:
            return _take_in_argument(item, op)
        if not is_movable(op) or any(tensor.dtype.is_handle for tensor in op.outputs):
            return False
        if op.type == "Identity" and reads_switch(op):
            return False  # it marks a branch, for control edges to start from
        if op.type == "IdentityN" and item.keeps_name(op):
            return False  # it would only be made again, to hold the name
        used = [tensor for tensor in op.outputs if item.is_used(tensor)]
        if any(values[tensor.index] is None for tensor in used):
            values = [*self._evaluate(op)]
        if not used or not values:
            return False
        graph = item.graph
        constants = {tensor: graph.add_constant(values[tensor.index]) for tensor in used}  # type: ignore[arg-type]
        item.replace(op, [constants.get(tensor) for tensor in op.outputs])
        return True

    def _evaluate(self, op: Operation) -> Sequence[Constant]:
        """The outputs, or none if they are unknown or too large, or the node fails."""
        inputs = [tensor.known for tensor in op.inputs]
        if op in self._refused or not op.is_pure or any(k.constant is None for k in inputs):
            return ()
        allowed = max(self.max_bytes, sum(map(_bytes_of, inputs)))
        if sum(_bytes_of(tensor.known) for tensor in op.outputs) > allowed:
            return ()
        if (lazy := _evaluate_lazily(op)) is not None:
            return [lazy]
        self._refused.add(op)
        try:
            values = evaluate_op(op, [known.value for known in inputs])
        except Error:
            return ()  # it may lie in a branch that is never taken; if not, it fails when it runs
        is_small = sum(_bytes_of(Known.of(value)) for value in values) <= allowed
        return [frozen(value) for value in values] if is_small else ()


def _refresh(op: Operation) -> None:
    """Infer a node whose inputs have changed, and pass the news on to its consumers."""
    if op.inferred is None:
        for tensor in op.outputs:
            for user, _ in tensor.uses:
                user.inferred = None


def _take_in_argument(item: Item, argument: Operation) -> bool:
    """Copy a constant argument into the body, where kernels can pack it."""
    tensor = argument.outputs[0]
    if tensor.known.constant is None or not tensor.uses:
        return False
    item.redirect(tensor, item.graph.add_constant(tensor.known.constant, argument.name))
    return True


def _bytes_of(known: Known) -> int:
    return (known.shape.size or 0) * (known.dtype.itemsize or _BYTES_OF_A_STRING)


def _evaluate_lazily(op: Operation) -> Constant | None:
    """The result of a sure and simple op on one large constant, such as transposed weights."""
    large = [tensor for tensor in op.inputs if _bytes_of(tensor.known) >= LARGE_BYTES]
    result = op.outputs[0].known
    if len(large) != 1 or _bytes_of(result) < LARGE_BYTES or not cannot_fail(op):
        return None
    source, scratch = large[0].known.constant, Graph()
    assert source is not None
    constants = {t: scratch.add_constant(t.known.constant) for t in op.inputs}  # type: ignore[arg-type]
    twin = copy_ops([op], scratch, constants)[op]
    others = [None if tensor is large[0] else tensor.known.value for tensor in op.inputs]

    def compute(value: Array) -> Array:
        return evaluate_op(twin, [value if other is None else other for other in others])[0]

    key = op.type, attrs_key(op), value_key(others)
    return derive(source, compute, key=key, dtype=result.dtype.numpy, shape=result.shape.concrete)
