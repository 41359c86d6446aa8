"""Ops that treat a tensor as a set of values, or as flat indices."""

from __future__ import annotations

import math
from typing import ClassVar

from graphrt.errors import InvalidArgumentError
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.ops.common import COMPARABLE, INDEX_TYPE_32, INDEX_TYPE_64, check_indices, int_vector

_VECTOR = Shape.of_rank(1)


def _codes(xp: ArrayModule, values: Array) -> Array:
    """Integers that are equal just where the values are; a NaN equals nothing."""
    flat = values.reshape(-1)
    return xp.unique(flat, return_inverse=True, equal_nan=False)[1].reshape(values.shape)


class _Unique:
    T: DType = one_of(COMPARABLE)
    out_idx: DType = INDEX_TYPE_32

    widen_half = True
    output_count: ClassVar[int] = 2

    def shape(self, x: Known, axis: Known | None = None) -> tuple[Shape, ...]:
        axes = [] if axis is None else int_vector(axis, "axis")
        if axes is not None and len(axes) > 1:
            raise InvalidArgumentError(f"axis is {axes}.", "give one axis, or none for a vector.")
        if axes == []:
            shapes = _VECTOR, x.shape.with_rank(1, "x"), _VECTOR
        elif axes is None or axes[0] is None:
            shapes = Shape.of_rank(x.shape.rank), _VECTOR, _VECTOR
        else:
            shapes = x.shape.with_dim(axes[0], None), Shape((x.shape[axes[0]],)), _VECTOR
        return shapes[: self.output_count]

    def evaluate(self, xp: ArrayModule, x: Array, axis: Array | None = None) -> tuple[Array, ...]:
        along = axis.item() if axis is not None and axis.size else 0
        keys = x if x.ndim == 1 else _slice_codes(xp, xp.moveaxis(x, along, 0))
        _, firsts, groups, counts = xp.unique(keys, True, True, True, equal_nan=False)
        order = xp.argsort(firsts)
        results = xp.take(x, firsts[order], along), xp.argsort(order)[groups], counts[order]
        return results[: self.output_count]


def _slice_codes(xp: ArrayModule, slices: Array) -> Array:
    if slices.size == 0:
        return xp.zeros(len(slices), xp.int64)
    rows = _codes(xp, slices).reshape(len(slices), -1)
    return xp.unique(rows, return_inverse=True, axis=0)[1].reshape(-1)


@op("Unique", inputs="x: T", outputs="y: T, idx: out_idx")
class Unique(_Unique):
    """A vector's distinct values, in order of appearance, and which one each element is."""


@op("UniqueV2", inputs="x: T, axis: Taxis", outputs="y: T, idx: out_idx")
class UniqueV2(_Unique):
    """The distinct slices along an axis, in order of appearance, and which one each slice is."""

    Taxis: DType = INDEX_TYPE_64


@op("UniqueWithCounts", inputs="x: T", outputs="y: T, idx: out_idx, count: out_idx")
class UniqueWithCounts(Unique):
    """Unique, and how often each value appears."""

    output_count = 3


@op("UniqueWithCountsV2", inputs="x: T, axis: Taxis", outputs="y: T, idx: out_idx, count: out_idx")
class UniqueWithCountsV2(UniqueV2):
    """UniqueV2, and how often each slice appears."""

    output_count = 3


@op("ListDiff", inputs="x: T, y: T", outputs="out: T, idx: out_idx")
class ListDiff:
    """The elements of `x` that are not in `y`, and where they are."""

    T: DType = one_of(COMPARABLE)
    out_idx: DType = INDEX_TYPE_32

    widen_half = True

    def shape(self, x: Known, y: Known) -> tuple[Shape, Shape]:
        x.shape.with_rank(1, "x")
        y.shape.with_rank(1, "y")
        return _VECTOR, _VECTOR

    def evaluate(self, xp: ArrayModule, x: Array, y: Array) -> tuple[Array, Array]:
        codes = _codes(xp, xp.concatenate([x, y]))
        places = xp.flatnonzero(~xp.isin(codes[: len(x)], codes[len(x) :]))
        return x[places], places


@op("UnravelIndex", inputs="indices: Tidx, dims: Tidx", outputs="output: Tidx")
class UnravelIndex:
    """The coordinates, one column each, of flat indices into a tensor of shape `dims`."""

    Tidx: DType = INDEX_TYPE_32

    def shape(self, indices: Known, dims: Known) -> Shape:
        shape = dims.as_shape("dims")
        if shape.size == 0:
            raise InvalidArgumentError(f"dims is {shape}.", "make each size 1 or more.")
        return (shape.rank,) + indices.shape.with_rank_at_most(1, "indices")

    def evaluate(self, xp: ArrayModule, indices: Array, dims: Array) -> Array:
        if (count := math.prod(dims.tolist())) > xp.iinfo(dims.dtype).max:
            raise InvalidArgumentError(
                f"dims {dims.tolist()} has more elements than {self.Tidx} counts.",
                "use smaller sizes, or int64.",
            )
        check_indices(xp, indices, count)
        sizes = dims.reshape(-1, *[1] * indices.ndim)
        return indices // (count // xp.cumprod(sizes, 0)) % sizes
