"""Sorting values into bins, and counting them."""

from __future__ import annotations

import itertools
import math

from graphrt.errors import InvalidArgumentError
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import INDEX, DType, float32, float64, int32
from graphrt.ir.known import Known
from graphrt.ir.shape import UNKNOWN, Dim, Shape
from graphrt.ir.values import Array
from graphrt.ops.arrays.indexing import flat_rows
from graphrt.ops.common import count_of
from graphrt.ops.sparse.components import row_lengths, sparse_shape

_COUNTABLE = (*INDEX, float32, float64)


def _bin_count(values: Known, size: Known, weights: Known) -> Dim:
    count = count_of(size, "the size")
    if weights.shape.size:
        values.shape.merge(weights.shape, "shapes of the values and of their weights")
    return count


def _count(
    xp: ArrayModule, values: Array, rows: Array, dims: tuple[int, int], weights: Array
) -> Array:
    """A matrix of each row's total weight of each value that fits it. No weights means ones."""
    if (values < 0).any():
        raise InvalidArgumentError("a value to count is negative.", "give values of 0 or more.")
    bins = xp.zeros(dims, weights.dtype)
    kept = values < dims[1]
    amounts = weights.reshape(values.shape)[kept] if weights.size else 1
    xp.add.at(bins, (xp.broadcast_to(rows, values.shape)[kept], values[kept]), amounts)
    return bins


@op("Bincount", inputs="arr: int32, size: int32, weights: T", outputs="bins: T")
class Bincount:
    """How often each number below `size` occurs, or the sum of its weights."""

    T: DType = one_of(_COUNTABLE)

    def shape(self, values: Known, size: Known, weights: Known) -> Shape:
        return Shape([_bin_count(values, size, weights)])

    def evaluate(self, xp: ArrayModule, values: Array, size: Array, weights: Array) -> Array:
        return _count(xp, values.reshape(-1), xp.asarray(0), (1, int(size)), weights)[0]


class _CountsRows:
    Tidx: DType = one_of(INDEX)
    T: DType = one_of(_COUNTABLE)
    binary_output: bool = False

    def count(
        self, xp: ArrayModule, values: Array, rows: Array, dims: tuple[int, int], weights: Array
    ) -> Array:
        if self.binary_output:
            return _count(xp, values, rows, dims, weights.reshape(-1)[:0]) > 0
        return _count(xp, values, rows, dims, weights)


@op("DenseBincount", inputs="input: Tidx, size: Tidx, weights: T", outputs="output: T")
class DenseBincount(_CountsRows):
    """Bincount of a vector, or of each row of a matrix; `binary_output` gives only 0 or 1."""

    def shape(self, values: Known, size: Known, weights: Known) -> Shape:
        count = _bin_count(values, size, weights)
        shape = values.shape.with_rank_at_most(2)
        return UNKNOWN if shape.rank is None else shape[:-1] + (count,)

    def evaluate(self, xp: ArrayModule, values: Array, size: Array, weights: Array) -> Array:
        matrix = xp.atleast_2d(values)
        rows = xp.arange(len(matrix))[:, None]
        bins = self.count(xp, matrix, rows, (len(matrix), int(size)), weights)
        return bins if values.ndim == 2 else bins[0]


@op("RaggedBincount", "splits: int64, values: Tidx, size: Tidx, weights: T", "output: T")
class RaggedBincount(_CountsRows):
    """DenseBincount of each row of a ragged matrix."""

    def shape(self, splits: Known, values: Known, size: Known, weights: Known) -> Shape:
        (ends,) = splits.shape.with_rank(1, "the row splits")
        return Shape([ends - 1 if ends else None, _bin_count(values, size, weights)])

    def evaluate(
        self, xp: ArrayModule, splits: Array, values: Array, size: Array, weights: Array
    ) -> Array:
        lengths = row_lengths(xp, splits, values.size)
        rows = xp.repeat(xp.arange(len(lengths)), lengths)
        return self.count(xp, values.reshape(-1), rows, (len(lengths), int(size)), weights)


@op(
    "SparseBincount",
    inputs="indices: int64, values: Tidx, dense_shape: int64, size: Tidx, weights: T",
    outputs="output: T",
)
class SparseBincount(_CountsRows):
    """DenseBincount of the entries of a sparse vector or matrix."""

    def shape(
        self, indices: Known, values: Known, dense_shape: Known, size: Known, weights: Known
    ) -> Shape:
        shape = (
            sparse_shape(indices, values, dense_shape).with_rank_at_least(1).with_rank_at_most(2)
        )
        return shape[:-1] + (_bin_count(values, size, weights),)

    def evaluate(
        self,
        xp: ArrayModule,
        indices: Array,
        values: Array,
        dense_shape: Array,
        size: Array,
        weights: Array,
    ) -> Array:
        flat_rows(xp, indices, tuple(dense_shape.tolist()))  # refuses those outside the shape
        outer = tuple(dense_shape[:-1].tolist())
        rows, _ = flat_rows(xp, indices[:, :-1], outer)
        bins = self.count(xp, values, rows, (math.prod(outer), int(size)), weights)
        return bins if outer else bins[0]


@op("Bucketize", inputs="input: T", outputs="output: int32")
class Bucketize:
    """For each value, the number of boundaries that are not above it."""

    T: DType = one_of(_COUNTABLE)
    boundaries: list[float]

    def shape(self, values: Known) -> Shape:
        if any(a > b for a, b in itertools.pairwise(self.boundaries)):
            raise InvalidArgumentError("the boundaries are out of order.", "sort them.")
        return values.shape

    def evaluate(self, xp: ArrayModule, values: Array) -> Array:
        dtype = xp.float64 if self.T is float64 else xp.float32  # integers compare as float32
        boundaries = xp.asarray(self.boundaries, dtype)
        return xp.searchsorted(boundaries, values.astype(dtype, copy=False), "right")


@op("HistogramFixedWidth", inputs="values: T, value_range: T, nbins: int32", outputs="out: dtype")
class HistogramFixedWidth:
    """Counts values in equal bins over a range. Those outside it go to the first or last bin."""

    T: DType = one_of(_COUNTABLE)
    dtype: DType = one_of(INDEX, default=int32)

    def shape(self, values: Known, value_range: Known, nbins: Known) -> Shape:
        value_range.shape.merge(Shape([2]), "shapes of value_range and of a pair")
        ends, count = value_range.value, count_of(nbins, "nbins", 1)
        if ends is not None and not ends[0] < ends[1]:
            raise InvalidArgumentError(
                f"the range from {ends[0]} to {ends[1]} is empty.", "put the lower end first."
            )
        return Shape([count])

    def evaluate(self, xp: ArrayModule, values: Array, value_range: Array, nbins: Array) -> Array:
        if xp.isnan(values).any():
            raise InvalidArgumentError("a value is NaN, which has no bin.", "filter NaN out first.")
        count = int(nbins)
        low, high = value_range.astype(xp.float64)
        position = (values.reshape(-1).astype(xp.float64) - low) / (high / count - low / count)
        bins = xp.fmin(xp.fmax(position, 0), count - 1).astype(xp.intp)
        return xp.bincount(bins, minlength=count)
