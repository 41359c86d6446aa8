"""Computes ahead of time what does not depend on the feeds."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import Any

from graphrt import limits
from graphrt.ir import deadline
from graphrt.ir.blame import INPUT_FAULTS
from graphrt.ir.evaluate import evaluate_op, evaluate_unchecked
from graphrt.ir.float_mode import compute_for, only_a_run_can_tell
from graphrt.ir.graph import Graph, Operation, copy_ops
from graphrt.ir.known import Known
from graphrt.ir.traits import ANYTHING, BROADCAST
from graphrt.ir.values import Array, LazyArray, frozen
from graphrt.ir.walk import topological
from graphrt.ops.control.basic import is_proven
from graphrt.optimizers.anchors import is_movable, marks_branch
from graphrt.optimizers.base_pass import Pass
from graphrt.optimizers.derived import LARGE_BYTES, derive
from graphrt.optimizers.item import Item
from graphrt.optimizers.keys import attrs_key, value_key
from graphrt.optimizers.passes.facts import cannot_fail

Constant = Array | LazyArray
_BYTES_OF_A_STRING = 32
_PRODUCTS_IN_A_SECOND = 1e10


class FoldConstants(Pass):
    """Replaces nodes whose values follow from constants and known shapes.

    A result is kept if it has at most `max_bytes`, or no more than the node's inputs, and if the
    item's budget has room for it.
    """

    name = "fold_constants"

    def __init__(self, max_bytes: int = 1 << 20) -> None:
        self.max_bytes = max_bytes
        self._refused: set[Operation] = set()  # evaluated in vain, so not to be tried again

    def close(self) -> None:
        self._refused = set()

    def run(self, item: Item) -> bool:
        changed, inferred = False, []
        op: Operation
        for op in deadline.checking(topological(item.graph.operations)):
            if op.type == "Const" or not op.outputs or op not in item.graph:
                continue
            _refresh(op)
            if op.traits.is_feedable:
                changed |= _fold_input(item, op)
            elif _is_inferred(item, op):
                inferred.append(op)
            elif _reads_only_constants(op) and _is_foldable(item, op):
                values = self._evaluate(item, op)
                if values and all(value.nbytes < LARGE_BYTES for value in values):
                    _note_values(op, values)  # most turn out to be needed only by later folds
                    inferred.append(op)
                else:
                    changed |= _replace(item, op, values)
        # Last first, since that leaves most of the others unused.
        for op in deadline.checking(reversed(inferred)):
            if op in item.graph and _is_foldable(item, op):
                changed |= _replace(item, op, [tensor.known.constant for tensor in op.outputs])
        return changed

    def _evaluate(self, item: Item, op: Operation) -> Sequence[Constant]:
        """The outputs, or none if they are unknown or too large, or the node fails."""
        inputs = [tensor.known for tensor in op.inputs]
        if op in self._refused or not op.is_pure or _would_miss_deadline(op):
            return ()
        allowed = max(self.max_bytes, sum(map(_bytes_of, inputs)))
        expected = sum(_bytes_of(tensor.known) for tensor in op.outputs)
        replaced = item._constants_only_for(op) if expected >= LARGE_BYTES else ()
        if expected > allowed or not item.budget.take(expected or 1, replaced):
            return ()
        if expected >= LARGE_BYTES and (lazy := _evaluate_lazily(op)) is not None:
            return [lazy]
        # A node that fails may lie in a branch that is never taken; if not, it fails when it runs.
        with contextlib.suppress(*INPUT_FAULTS):
            arrays = [known.value for known in inputs]
            values = compute_for(op, lambda op: _evaluated(op, arrays))
            if not only_a_run_can_tell(op, [*arrays, *values]):
                size = sum(_bytes_of(Known.of(value)) for value in values)
                item.budget.charge(size - expected + sum(map(_bytes_of_text, values)))
                if size <= allowed:
                    return [frozen(value) for value in values]
        self._refused.add(op)
        return ()


def _is_inferred(item: Item, op: Operation) -> bool:
    for tensor in op.outputs:
        if tensor.known.constant is None and item.is_used(tensor):
            return False
    return True


def _reads_only_constants(op: Operation) -> bool:
    for tensor in op.inputs:  # noqa: SIM110
        if tensor.known.constant is None:
            return False
    return True


def _evaluated(op: Operation, arrays: list[Any]) -> list[Array]:
    """Inference has already checked a plain elementwise node, if it found the result's shape."""
    result = op.outputs[0].known
    is_plain = op.traits.elementwise == BROADCAST and op.traits.fails_on != ANYTHING
    is_plain = is_plain and op.inputs[0].dtype.is_floating
    if is_plain and result.dtype.is_floating and result.shape.size and len(result.shape) <= 4:
        limits.check_tensor(result.shape.concrete or (), result.dtype.itemsize)
        return evaluate_unchecked(op, arrays, None)
    return evaluate_op(op, arrays)


def _would_miss_deadline(op: Operation) -> bool:
    """NumPy cannot be stopped in a long product, so that is left to the run's kernel, which can."""
    convolves = op.traits.window_operation in ("convolution", "depthwise", "transposed")
    if not (op.traits.is_contraction or convolves):
        return False
    sizes = (tensor.shape.size or 1 for tensor in (*op.inputs, *op.outputs))
    return math.prod(map(math.sqrt, sizes)) > deadline.seconds_left() * _PRODUCTS_IN_A_SECOND


def _is_foldable(item: Item, op: Operation) -> bool:
    if op.type == "IdentityN" and item.keeps_name(op):
        return False  # it would only be made again, to hold the name
    is_plain = is_movable(op) and not marks_branch(op)
    return is_plain and not any(tensor.dtype.is_handle for tensor in op.outputs)


def _replace(item: Item, op: Operation, values: Sequence[Constant | None]) -> bool:
    constants = [
        item.graph.add_constant(value) if value is not None and item.is_used(tensor) else None
        for tensor, value in zip(op.outputs, values, strict=False)
    ]
    if all(constant is None for constant in constants):
        return False
    sources = [tensor.op for tensor in op.inputs]
    item.replace(op, constants)
    for source in sources:  # a node is a cycle, so its value would wait for the garbage collector
        if source.type == "Const" and source not in item.graph:
            source.set_attr("value", None)
    return True


def _note_values(op: Operation, values: Sequence[Constant]) -> None:
    op.inferred = None
    _refresh(op)
    op.inferred = [Known.of(value) for value in values]


def _refresh(op: Operation) -> None:
    """Infer a node whose inputs have changed, and pass the news on to its consumers."""
    if op.inferred is None:
        for tensor in op.outputs:
            for user in tensor.users():
                user.inferred = None


def _fold_input(item: Item, op: Operation) -> bool:
    """Use an unfed default; copy a constant argument into the body, for kernels to pack."""
    tensor = op.outputs[0]
    has_default = [default.dtype for default in op.inputs] == [tensor.dtype]
    if has_default and not item.keeps_name(op) and is_proven(op):
        item.replace(op, op.inputs[0])
    elif item.function and tensor.known.constant is not None and tensor.uses:
        item.redirect(tensor, item.graph.add_constant(tensor.known.constant, op.name))
    else:
        return False
    return True


def _bytes_of(known: Known) -> int:
    return (known.shape.size or 0) * (known.dtype.itemsize or _BYTES_OF_A_STRING)


def _bytes_of_text(value: Array) -> int:
    return sum(map(len, value.flat)) if value.dtype.hasobject else 0


def _evaluate_lazily(op: Operation) -> Constant | None:
    """The result of a sure and simple op on one large constant, such as transposed weights."""
    large = [tensor for tensor in op.inputs if _bytes_of(tensor.known) >= LARGE_BYTES]
    result = op.outputs[0].known
    if len(large) != 1 or _bytes_of(result) < LARGE_BYTES or not cannot_fail(op):
        return None
    if op.traits.may_keep_subnormals and large[0].dtype.is_floating:
        return None  # it must be searched for subnormals first
    source, scratch = large[0].known.constant, Graph()
    assert source is not None
    constants = {t: scratch.add_constant(t.known.constant) for t in op.inputs}  # type: ignore[arg-type]
    twin = copy_ops([op], scratch, constants)[op]
    others = [None if tensor is large[0] else tensor.known.value for tensor in op.inputs]

    def compute(value: Array) -> Array:
        return evaluate_op(twin, [value if other is None else other for other in others])[0]

    key = op.type, attrs_key(op), value_key(others)
    return derive(source, compute, key=key, dtype=result.dtype.numpy, shape=result.shape.concrete)
