"""Ops that take each row of a tensor, along its last axis, as a set or a bag of values."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.declare import ArrayModule, at_least, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape, merge_dims
from graphrt.ir.values import Array
from graphrt.ops.arrays.indexing import flat_rows
from graphrt.ops.common import INDEX_TYPE, check_indices, declare_member, sum_dims
from graphrt.ops.sparse.components import (
    Sparse,
    check_order,
    distinct_rows,
    part_shapes,
    row_lengths,
    rows_and_places,
    sparse_shape,
)

# For each operation, whether it keeps a value that is only in a, only in b, and in both.
_KEPT = {
    "a-b": (True, False, False),
    "b-a": (False, True, False),
    "intersection": (False, False, True),
    "union": (True, True, True),
}


class _OnSets:
    validate_indices: bool = True
    T: DType = one_of(dtypes.SIGNED, dtypes.uint8, dtypes.uint16, dtypes.string)

    def outer_shape(self, *parts: Known) -> Shape:
        shape = sparse_shape(*parts) if len(parts) > 1 else parts[0].shape
        return shape.with_rank_at_least(2, "a tensor of sets")[:-1]

    def members(self, *parts: Array) -> tuple[Array, Array, tuple[int, ...]]:
        """The row and the value of each, and the shape of the rows."""
        if len(parts) == 1:
            *dims, width = parts[0].shape
            return np.arange(parts[0].size) // max(width, 1), parts[0].ravel(), tuple(dims)
        indices, values, shape = parts
        check_order(np, indices, shape, self.validate_indices)
        dims = shape[:-1].tolist()
        return flat_rows(np, indices[:, :-1], tuple(dims))[0], values, tuple(dims)


class _Operation:
    set_operation: str


class _SetOperation(_OnSets, _Operation):
    first_parts: ClassVar[int]

    def shape(self, *parts: Known) -> tuple[Shape, ...]:
        if self.set_operation.lower() not in _KEPT:
            raise InvalidArgumentError(
                f"set_operation is {self.set_operation!r}.", f"use one of {list(_KEPT)}."
            )
        a, b = parts[: self.first_parts], parts[self.first_parts :]
        outer = self.outer_shape(*a).merge(self.outer_shape(*b), "shapes but for the last axis")
        return part_shapes(None, sum_dims(outer.rank, 1))

    def evaluate(self, xp: ArrayModule, *parts: Array) -> Sparse:
        a_rows, a, dims = self.members(*parts[: self.first_parts])
        b_rows, b, _ = self.members(*parts[self.first_parts :])
        values, codes = np.unique(np.concatenate([a, b]), return_inverse=True)
        pairs, places = distinct_rows(np.stack([np.concatenate([a_rows, b_rows]), codes], 1))
        sides = np.full(len(pairs), -1)
        sides[places[: len(a)]] += 1
        sides[places[len(a) :]] += 2
        rows, codes = pairs[np.array(_KEPT[self.set_operation.lower()])[sides]].T
        columns = np.arange(len(rows)) - rows.searchsorted(rows)
        indices = np.empty((len(rows), len(dims) + 1), np.int64)
        indices[:, -1] = columns
        for axis in reversed(range(len(dims))):
            rows, indices[:, axis] = np.divmod(rows, dims[axis])
        return indices, values[codes], np.array([*dims, columns.max(initial=-1) + 1])


_SPARSE_SET = "set{0}_indices: int64, set{0}_values: T, set{0}_shape: int64"
for _first, _second in ("Dense", "Dense"), ("Dense", "Sparse"), ("Sparse", "Sparse"):
    _a, _b = ("set{0}: T" if kind == "Dense" else _SPARSE_SET for kind in (_first, _second))
    declare_member(
        _SetOperation,
        f"{_first}To{_second}SetOperation",
        f"{_a.format(1)}, {_b.format(2)}",
        "result_indices: int64, result_values: T, result_shape: int64",
        "The sorted union, intersection or difference of each pair of rows.",
        first_parts=_a.count(":"),
    )


@op("SetSize", _SPARSE_SET.format(""), "size: int32")
class SetSize(_OnSets):
    """The number of distinct values in each row."""

    def shape(self, *parts: Known) -> Shape:
        return self.outer_shape(*parts)

    def evaluate(self, xp: ArrayModule, *parts: Array) -> Array:
        rows, values, dims = self.members(*parts)
        pairs, _ = distinct_rows(np.stack([rows, np.unique(values, return_inverse=True)[1]], 1))
        return np.bincount(pairs[:, 0], minlength=math.prod(dims)).reshape(dims)


_COUNTS = "output_indices: int64, output_values: output_type, output_dense_shape: int64"


class _Counts:
    T: DType = INDEX_TYPE
    minlength: int = at_least(-1, default=-1)
    maxlength: int = at_least(-1, default=-1)
    binary_output: bool
    output_type: DType = one_of(dtypes.INDEX, dtypes.float32, dtypes.float64)

    def shapes(self, values: Known, weights: Known, rank: int | None) -> tuple[Shape, ...]:
        if weights.shape.size not in (0, None):
            values.shape.merge(weights.shape, "shapes of the values and their weights")
        return part_shapes(None, rank)

    def count(self, rows: Array, outer: list[int], values: Array, weights: Array) -> Sparse:
        """`outer` has the number of rows, unless there is just a vector."""
        check_indices(np, values, 2**63 - 1, "values")
        kept = (values < self.maxlength) | (self.maxlength < 0)
        pairs, places = distinct_rows(np.stack([rows, values], 1)[kept])
        counts = np.full(len(pairs), self.binary_output, weights.dtype)
        if not self.binary_output:
            np.add.at(counts, places, weights[kept] if weights.size else 1)
        width = max(int(pairs[:, 1].max(initial=0)) + 1, self.minlength)
        width = width if self.maxlength < 0 else self.maxlength
        return pairs[:, 1 - len(outer) :], counts, np.array([*outer, width])


@op("DenseCountSparseOutput", "values: T, weights: output_type", _COUNTS)
class DenseCountSparseOutput(_Counts):
    """How often each value comes up in a vector or in each row of a matrix, as a sparse tensor."""

    def shape(self, values: Known, weights: Known) -> tuple[Shape, ...]:
        rank = values.shape.with_rank_at_least(1, "values").with_rank_at_most(2, "values").rank
        return self.shapes(values, weights, rank)

    def evaluate(self, xp: ArrayModule, values: Array, weights: Array) -> Sparse:
        rows = np.arange(values.size) // max(values.shape[-1], 1)
        return self.count(rows, [*values.shape[:-1]], values.ravel(), weights.ravel())


@op(
    "SparseCountSparseOutput",
    "indices: int64, values: T, dense_shape: int64, weights: output_type",
    _COUNTS,
)
class SparseCountSparseOutput(_Counts):
    """DenseCountSparseOutput of a sparse tensor's entries."""

    def shape(
        self, indices: Known, values: Known, dims: Known, weights: Known
    ) -> tuple[Shape, ...]:
        rank = sparse_shape(indices, values, dims).with_rank_at_least(1, "the sparse tensor").rank
        return self.shapes(values, weights, rank and min(rank, 2))

    def evaluate(
        self, xp: ArrayModule, indices: Array, values: Array, dims: Array, weights: Array
    ) -> Sparse:
        check_order(np, indices, dims, is_sorted=False)
        return self.count(indices[:, 0] * (len(dims) > 1), dims[:-1][:1].tolist(), values, weights)


@op("RaggedCountSparseOutput", "splits: int64, values: T, weights: output_type", _COUNTS)
class RaggedCountSparseOutput(_Counts):
    """DenseCountSparseOutput of a ragged tensor's rows."""

    def shape(self, splits: Known, values: Known, weights: Known) -> tuple[Shape, ...]:
        merge_dims(splits.shape.rank, values.shape.with_rank(1, "values").rank, "ranks")
        return self.shapes(values, weights, 2)

    def evaluate(self, xp: ArrayModule, splits: Array, values: Array, weights: Array) -> Sparse:
        rows, _ = rows_and_places(np, row_lengths(np, splits, len(values)))
        return self.count(rows, [len(splits) - 1], values, weights)
