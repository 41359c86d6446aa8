"""Sorting values into bins, and counting them."""

from __future__ import annotations

import itertools

from graphrt.errors import InvalidArgumentError
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import INDEX, DType, float32, float64, int32
from graphrt.ir.known import Known
from graphrt.ir.shape import UNKNOWN, Dim, Shape
from graphrt.ir.values import Array

_COUNTABLE = (*INDEX, float32, float64)


def _bin_count(values: Known, size: Known, weights: Known) -> Dim:
    count = size.as_int("the size")
    if count is not None and count < 0:
        raise InvalidArgumentError(f"the size is {count}.", "ask for 0 or more bins.")
    if weights.shape.size:
        values.shape.merge(weights.shape, "shapes of the values and of their weights")
    return count


def _count_rows(xp: ArrayModule, rows: Array, size: int, weights: Array) -> Array:
    """For each row, the total weight of each value below `size`. No weights means ones."""
    if (rows < 0).any():
        raise InvalidArgumentError("a value to count is negative.", "give values of 0 or more.")
    bins = xp.zeros((len(rows), size), weights.dtype)
    kept = rows < size
    amounts = weights.reshape(rows.shape)[kept] if weights.size else 1
    xp.add.at(bins, (xp.nonzero(kept)[0], rows[kept]), amounts)
    return bins


@op("Bincount", inputs="arr: int32, size: int32, weights: T", outputs="bins: T")
class Bincount:
    """How often each number below `size` occurs, or the sum of its weights."""

    T: DType = one_of(_COUNTABLE)

    def shape(self, values: Known, size: Known, weights: Known) -> Shape:
        return Shape([_bin_count(values, size, weights)])

    def evaluate(self, xp: ArrayModule, values: Array, size: Array, weights: Array) -> Array:
        return _count_rows(xp, values.reshape(1, -1), int(size), weights)[0]


@op("DenseBincount", inputs="input: Tidx, size: Tidx, weights: T", outputs="output: T")
class DenseBincount:
    """Bincount of a vector, or of each row of a matrix; `binary_output` gives only 0 or 1."""

    Tidx: DType = one_of(INDEX)
    T: DType = one_of(_COUNTABLE)
    binary_output: bool = False

    def shape(self, values: Known, size: Known, weights: Known) -> Shape:
        count = _bin_count(values, size, weights)
        shape = values.shape.with_rank_at_most(2)
        return UNKNOWN if shape.rank is None else shape[:-1] + (count,)

    def evaluate(self, xp: ArrayModule, values: Array, size: Array, weights: Array) -> Array:
        if self.binary_output:
            weights = weights.reshape(-1)[:0]
        bins = _count_rows(xp, xp.atleast_2d(values), int(size), weights)
        bins = bins if values.ndim == 2 else bins[0]
        return bins > 0 if self.binary_output else bins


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
        return xp.searchsorted(xp.asarray(self.boundaries, dtype), values.astype(dtype), "right")


@op("HistogramFixedWidth", inputs="values: T, value_range: T, nbins: int32", outputs="out: dtype")
class HistogramFixedWidth:
    """Counts values in equal bins over a range. Those outside it go to the first or last bin."""

    T: DType = one_of(_COUNTABLE)
    dtype: DType = one_of(INDEX, default=int32)

    def shape(self, values: Known, value_range: Known, nbins: Known) -> Shape:
        value_range.shape.merge(Shape([2]), "shapes of value_range and of a pair")
        ends, count = value_range.value, nbins.as_int("nbins")
        if ends is not None and not ends[0] < ends[1]:
            raise InvalidArgumentError(
                f"the range from {ends[0]} to {ends[1]} is empty.", "put the lower end first."
            )
        if count is not None and count < 1:
            raise InvalidArgumentError(f"nbins is {count}.", "ask for 1 or more bins.")
        return Shape([count])

    def evaluate(self, xp: ArrayModule, values: Array, value_range: Array, nbins: Array) -> Array:
        if xp.isnan(values).any():
            raise InvalidArgumentError("a value is NaN, which has no bin.", "filter NaN out first.")
        count = int(nbins)
        low, high = value_range.astype(xp.float64)
        position = (values.reshape(-1).astype(xp.float64) - low) / (high / count - low / count)
        bins = xp.fmin(xp.fmax(position, 0), count - 1).astype(xp.intp)
        return xp.bincount(bins, minlength=count)
