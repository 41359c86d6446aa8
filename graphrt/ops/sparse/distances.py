"""Distances between the rows of sparse tensors."""

from __future__ import annotations

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir.declare import ArrayModule, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape, merge_dims
from graphrt.ir.values import Array
from graphrt.ops.common import blank, check_at_least
from graphrt.ops.linalg.pieces import check_interruptions
from graphrt.ops.sparse.components import sparse_shape


@op(
    "EditDistance",
    ", ".join(
        f"{name}_indices: int64, {name}_values: T, {name}_shape: int64"
        for name in ("hypothesis", "truth")
    ),
    "output: float32",
)
class EditDistance:
    """The Levenshtein distances along the last axis; with `normalize`, over the truth's length."""

    normalize: bool = True
    T: DType

    def shape(self, *parts: Known) -> Shape:
        first, second = sparse_shape(*parts[:3]), sparse_shape(*parts[3:])
        rank = merge_dims(first.rank, second.rank, "ranks of the hypothesis and the truth")
        check_at_least(2, rank, "the rank")
        if rank is None:
            return first
        pairs = ((first[axis], second[axis]) for axis in range(rank - 1))
        return Shape(None if a is None or b is None else max(a, b) for a, b in pairs)

    def evaluate(self, xp: ArrayModule, *parts: Array) -> Array:
        dims = np.maximum(parts[2], parts[5])[:-1].tolist()
        distances = blank(xp, dims, np.dtype(np.float32))
        guesses, truths = _rows(parts[0], parts[1], dims), _rows(parts[3], parts[4], dims)
        for row in guesses.keys() | truths.keys():
            guess, truth = guesses.get(row, parts[1][:0]), truths.get(row, parts[4][:0])
            distances.flat[row] = np.float32(_edits(guess, truth)) / (
                len(truth) if self.normalize else 1
            )
        return distances


def _rows(indices: Array, values: Array, dims: list[int]) -> dict[int, Array]:
    """The values of each row that has any, by its flat position."""
    if ((indices[:, :-1] < 0) | (indices[:, :-1] >= dims)).any():
        raise InvalidArgumentError(f"an index lies outside {dims}.", "enlarge the dense shape.")
    if not len(values):
        return {}
    rows = np.ravel_multi_index(tuple(indices.T[:-1]), dims)
    order = np.argsort(rows, kind="stable")
    found, starts = np.unique(rows[order], return_index=True)
    return dict(zip(found.tolist(), np.split(values[order], starts[1:]), strict=True))


def _edits(a: Array, b: Array) -> int:
    shorter, longer = sorted((a, b), key=len)
    costs = places = np.arange(len(longer) + 1)
    for at in range(len(shorter)):
        check_interruptions()
        changed = costs[:-1] + (longer != shorter[at : at + 1])
        costs = np.append(at + 1, np.minimum(changed, costs[1:] + 1))
        costs = np.minimum.accumulate(costs - places) + places  # with insertions
    return int(costs[-1])
