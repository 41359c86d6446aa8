"""Reads what a graph does to attention's scores between their product and their softmax."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.shape import Shape
from graphrt.lowering.primitives import BATCH, KEY, MAX_RANK, MOST_SCORE_STEPS, QUERY, ScoreStep
from graphrt.optimizers.passes.facts import fits_within, permutation_of
from graphrt.records import NamedTuple

_ARITHMETIC = {"Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide"}
_LARGEST_DIVISOR = 2.0**60  # either way, for its reciprocal to be used


class Scores(NamedTuple):
    """`nodes` take `product`, whose axes have `roles`, through `steps`, which read `masks`."""

    product: Tensor
    roles: list[int]
    nodes: tuple[Operation, ...] = ()
    steps: tuple[ScoreStep, ...] = ()
    masks: tuple[Tensor, ...] = ()


def score_roles(rank: int) -> list[int]:
    return [*range(BATCH, BATCH + rank - 2), QUERY, KEY]


def ways_to(scores: Tensor, most_nodes: int = MOST_SCORE_STEPS) -> Iterator[Scores]:
    """Each way to see `scores` as a product, and steps that do not change its shape."""
    op, rank = scores.op, scores.shape.rank
    if rank is None or not 2 <= rank <= MAX_RANK or not scores.dtype.is_floating:
        return
    roles = score_roles(rank)
    if op.traits.is_contraction:
        yield Scores(scores, roles)
    elif perm := permutation_of(op):
        for way in ways_to(op.inputs[0], most_nodes - 1) if most_nodes >= 0 else ():
            if len(perm) == len(way.roles) and not way.masks:
                moved = [roles[perm.index(roles.index(role))] for role in way.roles]
                yield way._replace(roles=moved, nodes=(*way.nodes, op))
    elif most_nodes > 0:
        for source, step, mask in _steps_of(op):
            for way in ways_to(source, most_nodes - 1) if _keeps_shape(source, scores) else ():
                yield way._replace(
                    nodes=(*way.nodes, op),
                    steps=(*way.steps, step) if step else way.steps,
                    masks=way.masks if mask is None else (*way.masks, mask),
                )


def number_in(tensor: Tensor, shape: Shape) -> float | None:
    """The one value that `tensor` is full of, if it is a constant that fits within `shape`."""
    if tensor.known.constant is None or not fits_within(tensor.shape, shape):
        return None
    array = np.asarray(tensor.known.constant)
    return float(array.flat[0]) if array.size and (array == array.flat[0]).all() else None


def is_plain_cast(op: Operation) -> bool:
    return op.type == "Cast" and not op.attrs.get("Truncate")


def _keeps_shape(before: Tensor, after: Tensor) -> bool:
    """As far as is known. The kernel checks the rest."""
    if before.shape.rank != after.shape.rank:
        return False
    return all(
        old != 1 or new in (1, None) for old, new in zip(before.shape, after.shape, strict=True)
    )


def _steps_of(op: Operation) -> Iterator[tuple[Tensor, ScoreStep | None, Tensor | None]]:
    """For each input that may be the scores: that input, what `op` does to it, and the mask."""
    dtype, shape, family = op.outputs[0].dtype, op.outputs[0].shape, op.traits.family
    roles = tuple(score_roles(len(shape)))
    if is_plain_cast(op):
        rounds = dtype.numpy.itemsize <= op.inputs[0].dtype.numpy.itemsize
        yield op.inputs[0], ScoreStep("multiply", dtype, 1.0) if rounds else None, None
    elif op.type == "SelectV2" or (op.type == "Select" and _has_one_known_shape(op)):
        mask, *choices = op.inputs
        for operation, (source, other) in ("keep", choices), ("drop", choices[::-1]):
            fill = number_in(other, source.shape)
            if fill is not None and mask.shape.rank is not None:
                own = roles[len(roles) - len(mask.shape) :]
                yield source, ScoreStep(operation, dtype, fill, own), mask
    elif operation := _ARITHMETIC.get(family or op.type, ""):
        commutes = operation in ("add", "multiply")
        for source, other in [op.inputs, op.inputs[::-1]][: 1 + commutes]:
            if source.known.constant is not None:
                continue
            number = number_in(other, source.shape)
            if operation == "divide":
                if number is not None and 1 / _LARGEST_DIVISOR < abs(number) < _LARGEST_DIVISOR:
                    yield source, ScoreStep("multiply", dtype, 1 / number), None
            elif number is not None:
                yield source, ScoreStep(operation, dtype, number), None
            elif other.shape.rank is not None:
                own = roles[len(roles) - len(other.shape) :]
                yield source, ScoreStep(operation, dtype, mask=own), other


def _has_one_known_shape(op: Operation) -> bool:
    shapes = {tensor.shape.dims for tensor in op.inputs}
    return len(shapes) == 1 and None not in (shapes.pop() or [None])
