"""Follows an element of a small integer tensor back to a sum of others, to compare two of them."""

from __future__ import annotations

from collections import Counter

import numpy as np

from graphrt.ir.evaluate import evaluate_op
from graphrt.ir.graph import Operation, Tensor
from graphrt.optimizers.passes.facts import is_constant

Element = tuple[Tensor, int]  # a tensor and a flat position in it

_MOST_STEPS = 200
_MOST_ELEMENTS = 64


def difference(first: Element, second: Element) -> int | None:
    """`first` minus `second`, if that is the same whatever is fed."""
    total, opaque = _add_up([(first, 1), (second, -1)])
    return None if any(opaque.values()) else total


def sources_of(element: Element) -> list[Element]:
    """The elements of which it is a sum, and which cannot be followed further."""
    return list(_add_up([(element, 1)])[1])


def _add_up(terms: list[tuple[Element, int]]) -> tuple[int | None, Counter[Element]]:
    """The known part of a signed sum, and how often each opaque element is in it."""
    total, opaque = 0, Counter[Element]()
    for _ in range(_MOST_STEPS):
        if not terms:
            return total, opaque
        element, sign = terms.pop()
        tensor, position = element
        if (value := (tensor.known.ints() or [None] * (position + 1))[position]) is not None:
            total += sign * value
        elif parts := _parts(tensor.op, position):
            terms.extend((part, sign * part_sign) for part, part_sign in parts)
        else:
            opaque[element] += sign
    return None, opaque


def _parts(op: Operation, position: int) -> list[tuple[Element, int]]:
    """The signed elements whose sum is at `position` of the node's output; none if it is opaque."""
    traits = op.traits
    is_sum = traits.family in ("Add", "Sub")
    is_view = traits.view_operation in ("reshape", "slice") and traits.viewed_input == 0
    is_move = is_view or traits.passes_on or op.type in ("ConcatV2", "Pack")
    if not (is_sum or is_move) or len(op.outputs) != 1 or len(op.inputs) > _MOST_ELEMENTS + 1:
        return []
    if not op.is_pure:
        return []
    sizes = [tensor.shape.size for tensor in (*op.inputs, *op.outputs)]
    if any(size is None or size > _MOST_ELEMENTS for size in sizes):
        return []
    parameters = op.inputs_named(traits.host_inputs)
    sources = op.inputs[: len(op.inputs) - len(parameters)]
    if not all(map(is_constant, parameters)):
        return []
    elements = [(tensor, at) for tensor in sources for at in range(tensor.shape.size or 0)]
    labels = _number_elements(sources)
    if is_sum:
        left, right = (int(array.flat[position]) for array in np.broadcast_arrays(*labels))
        return [(elements[left], 1), (elements[right], -1 if op.type == "Sub" else 1)]
    (moved,) = evaluate_op(op, [*labels, *(tensor.known.value for tensor in parameters)])
    return [(elements[int(moved.flat[position])], 1)]


def _number_elements(tensors: list[Tensor]) -> list[np.ndarray]:
    """Arrays like `tensors`, whose elements count up from the first one to the last."""
    arrays, start = [], 0
    for tensor in tensors:
        stop = start + (tensor.shape.size or 0)
        numbers = np.arange(start, stop, dtype=tensor.dtype.numpy)
        arrays.append(numbers.reshape(tensor.shape.concrete or ()))
        start = stop
    return arrays
