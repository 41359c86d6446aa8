"""Checking and converting the parts of sparse and ragged tensors."""

from __future__ import annotations

from graphrt import limits
from graphrt.errors import InvalidArgumentError
from graphrt.ir.declare import ArrayModule
from graphrt.ir.known import Known
from graphrt.ir.shape import Dim, Shape, merge_dims
from graphrt.ir.values import Array


def count_and_rank(indices: Known, values: Known | None, dense_shape: Known) -> tuple[Dim, Dim]:
    """The number of entries and of axes, on which the parts of a sparse tensor must agree."""
    count, rank = indices.shape.with_rank(2, "the indices")
    if values is not None:
        given = values.shape.with_rank(1, "the values")[0]
        count = merge_dims(count, given, "numbers of indices and of values")
    axes = dense_shape.shape.with_rank(1, "the dense shape")[0]
    return count, merge_dims(rank, axes, "lengths of an index and of the dense shape")


def sparse_shape(indices: Known, values: Known, dense_shape: Known) -> Shape:
    count_and_rank(indices, values, dense_shape)
    return dense_shape.as_shape()


def in_row_major_order(xp: ArrayModule, indices: Array, values: Array) -> tuple[Array, Array]:
    if indices.size == 0:
        return indices, values
    order = xp.lexsort(indices.T[::-1])
    return indices[order], values[order]


def splits_of(xp: ArrayModule, lengths: Array) -> Array:
    return xp.concatenate([xp.zeros(1, xp.int64), xp.cumsum(lengths)])


def rows_and_places(xp: ArrayModule, lengths: Array) -> tuple[Array, Array]:
    """For each element of rows of these lengths, its row and its place in that row."""
    limits.check_tensor([int(lengths.sum())], 8)
    rows = xp.repeat(xp.arange(len(lengths)), lengths)
    return rows, xp.arange(len(rows)) - splits_of(xp, lengths)[rows]


def row_lengths(xp: ArrayModule, splits: Array, item_count: int | None = None) -> Array:
    if splits.size == 0 or splits[0] != 0 or (splits[1:] < splits[:-1]).any():
        raise InvalidArgumentError(
            "the row splits do not start at 0 and rise.", "give 0, then the end of each row."
        )
    merge_dims(int(splits[-1]), item_count, "last row split and the number of items")
    return xp.diff(splits)
