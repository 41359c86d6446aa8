"""Checking and converting the parts of sparse and ragged tensors."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from graphrt import limits
from graphrt.errors import InvalidArgumentError
from graphrt.ir import deadline
from graphrt.ir.declare import ArrayModule
from graphrt.ir.known import Known
from graphrt.ir.shape import Dim, Shape, merge_dims
from graphrt.ir.values import Array
from graphrt.ops.common import check_indices

Sparse = tuple[Array, Array, Array]  # indices, values and the dense shape
_BYTES_OF_A_ROW = 512  # about, as Python objects


def count_and_rank(indices: Known, values: Known | None, dense_shape: Known) -> tuple[Dim, Dim]:
    """The number of entries and of axes, on which the parts of a sparse tensor must agree."""
    count, rank = indices.shape.with_rank(2, "the indices")
    if values is not None:
        given = values.shape.with_rank(1, "the values")[0]
        count = merge_dims(count, given, "numbers of indices and of values")
    axes = dense_shape.shape.with_rank(1, "the dense shape")[0]
    return count, merge_dims(rank, axes, "lengths of an index and of the dense shape")


def part_shapes(count: Dim, rank: Dim) -> tuple[Shape, Shape, Shape]:
    return Shape((count, rank)), Shape((count,)), Shape((rank,))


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


def check_order(xp: ArrayModule, indices: Array, dims: Array, is_sorted: bool = True) -> None:
    """Refuse coordinates outside `dims`, and those that are repeated or out of row-major order."""
    for axis, size in enumerate(dims.tolist()):
        check_indices(xp, indices[:, axis], size, f"axis {axis} of indices")
    if is_sorted and indices.size:
        steps = xp.diff(indices, axis=0)
        if (misplaced := steps[xp.arange(len(steps)), (steps != 0).argmax(1)] <= 0).any():
            raise InvalidArgumentError(
                f"index number {int(misplaced.argmax()) + 1} is repeated or out of order.",
                "sort the indices with SparseReorder.",
            )


def distinct_rows(indices: Array) -> tuple[Array, Array]:
    """The distinct coordinates in row-major order, and the place of each given one among them."""
    _, order = in_row_major_order(np, indices, np.arange(len(indices)))
    is_first = np.ones(len(indices), bool)
    is_first[1:] = (indices[order[1:]] != indices[order[:-1]]).any(1)
    places = np.empty(len(indices), np.int64)
    places[order] = is_first.cumsum() - 1
    return indices[order[is_first]], places


def split_rows(indices: Array, values: Array, dims: Array) -> Iterator[Sparse]:
    """A sparse tensor for each index along the first axis."""
    check_order(np, indices, dims)
    limits.check_tensor([int(dims[0]), _BYTES_OF_A_ROW], 1)
    splits = indices[:, 0].searchsorted(np.arange(dims[0] + 1)).tolist()
    for start, stop in deadline.checking(itertools.pairwise(splits)):
        yield indices[start:stop, 1:], values[start:stop], dims[1:]


def stack_sparse(tensors: Sequence[Sparse], outer_dims: tuple[int, ...]) -> Sparse:
    """One tensor with `outer_dims` in front, and then the largest size of each axis."""
    if not tensors:
        raise InvalidArgumentError("there is no sparse tensor to stack.", "give one or more.")
    rank = None
    for parts in tensors:
        rank = merge_dims(rank, count_and_rank(*map(Known.of, parts))[1], "ranks of the tensors")
    indices, values, dims = zip(*tensors, strict=True)
    counts = [*map(len, values)]
    limits.check_tensor([sum(counts), len(outer_dims) + len(dims[0]) + 1], 8)
    outer = np.indices(outer_dims).reshape(len(outer_dims), len(tensors)).T.repeat(counts, 0)
    shape = np.array([*outer_dims, *np.max(dims, 0)], np.int64)
    return np.hstack([outer, np.concatenate(indices)]), np.concatenate(values), shape


def softmax_of_rows(indices: Array, values: Array) -> Array:
    """Along the last axis, over the entries alone."""
    rows, places = distinct_rows(indices[:, :-1])
    largest = np.full(len(rows), -np.inf, values.dtype)
    np.maximum.at(largest, places, values)
    powers = np.exp(values - largest[places])
    return (powers / np.bincount(places, powers)[places]).astype(values.dtype)


def values_at(wanted: Array, indices: Array, values: Array) -> Array:
    """A sparse tensor's value at each of the `wanted` coordinates, or 0."""
    distinct, places = distinct_rows(np.concatenate([indices, wanted]))
    spread = np.zeros(len(distinct), values.dtype)
    spread[places[: len(indices)]] = values
    return spread[places[len(indices) :]]
