"""Arithmetic on sparse tensors, and joining and slicing them."""

from __future__ import annotations

import math
from typing import ClassVar

from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.declare import ArrayModule, at_least, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import UNKNOWN, Dim, Shape, merge_dims, normalize_axis
from graphrt.ir.values import Array
from graphrt.ops.arrays.indexing import combine_rows, flat_rows, gather_nd, scatter_nd
from graphrt.ops.common import INDEX_TYPE, declare_member, fully_known, reduced_shape, sum_dims
from graphrt.ops.sparse.components import count_and_rank, in_row_major_order, sparse_shape

_OUTPUT = "output_indices: int64, output_values: T, output_shape: int64"


def _parts(count: Dim, rank: Dim) -> tuple[Shape, Shape, Shape]:
    return Shape((count, rank)), Shape((count,)), Shape((rank,))


@op(
    "SparseAdd",
    inputs="a_indices: int64, a_values: T, a_shape: int64, "
    "b_indices: int64, b_values: T, b_shape: int64, thresh: Treal",
    outputs="sum_indices: int64, sum_values: T, sum_shape: int64",
)
class SparseAdd:
    """The sum of two sparse tensors. Where both have an entry, a sum below `thresh` is dropped."""

    T: DType = one_of(dtypes.NUMERIC)
    Treal: DType = one_of(dtypes.REAL)

    def shape(self, *inputs: Known) -> tuple[Shape, ...]:
        inputs[6].shape.with_rank(0, "thresh")
        shape = sparse_shape(*inputs[:3]).merge(sparse_shape(*inputs[3:6]), "dense shapes")
        return _parts(None, shape.with_rank_at_least(1, "the sparse tensors").rank)

    def evaluate(self, xp: ArrayModule, *inputs: Array) -> tuple[Array, ...]:
        a_indices, a_values, dims, b_indices, b_values, _, threshold = inputs
        indices, values = in_row_major_order(
            xp, xp.concatenate([a_indices, b_indices]), xp.concatenate([a_values, b_values])
        )
        is_first = xp.ones(len(indices), bool)
        is_first[1:] = (indices[1:] != indices[:-1]).any(1)
        starts = xp.flatnonzero(is_first)
        sums = xp.add.reduceat(values, starts, dtype=values.dtype)
        kept = (xp.diff(starts, append=len(values)) == 1) | (abs(sums) >= threshold)
        return indices[starts[kept]], sums[kept], dims


@op(
    "SparseTensorDenseAdd", "a_indices: Tindices, a_values: T, a_shape: Tindices, b: T", "output: T"
)
class SparseTensorDenseAdd:
    """The dense sum of a sparse tensor and a dense one of the same shape."""

    T: DType = one_of(dtypes.NUMERIC)
    Tindices: DType = INDEX_TYPE

    def shape(self, indices: Known, values: Known, dims: Known, dense: Known) -> Shape:
        return sparse_shape(indices, values, dims).merge(dense.shape, "sparse and dense shapes")

    def evaluate(
        self, xp: ArrayModule, indices: Array, values: Array, dims: Array, dense: Array
    ) -> Array:
        return scatter_nd(xp, dense, indices, values, "add", "")


class _WithDense:
    how: ClassVar[str]
    T: DType = one_of(dtypes.NUMERIC)

    def shape(self, indices: Known, values: Known, dims: Known, dense: Known) -> Shape:
        shape = sparse_shape(indices, values, dims)
        shape.merge(shape.broadcast(dense.shape), "sparse shape and that of the result")
        return Shape(count_and_rank(indices, values, dims)[:1])

    def evaluate(
        self, xp: ArrayModule, indices: Array, values: Array, dims: Array, dense: Array
    ) -> Array:
        flat_rows(xp, indices, tuple(dims.tolist()))  # refuses those outside the shape
        own_axes = indices[:, len(dims) - dense.ndim :]
        picked = gather_nd(xp, dense, own_axes * (xp.asarray(dense.shape) != 1))
        if self.how == "divide" and self.T.is_integer and not picked.all():
            raise InvalidArgumentError("an integer is divided by 0.", "use divisors other than 0.")
        result = values.copy()
        combine_rows(xp, result, xp.arange(len(values)), picked, self.how)
        return result


for _suffix, _how, _words in (
    ("Add", "add", "plus"),
    ("Mul", "multiply", "times"),
    ("Div", "divide", "over"),
):
    declare_member(
        _WithDense,
        f"SparseDenseCwise{_suffix}",
        "sp_indices: int64, sp_values: T, sp_shape: int64, dense: T",
        "output: T",
        f"Each sparse value {_words} the element of `dense`, broadcast, at its place.",
        how=_how,
    )


_REDUCED = "input_indices: int64, input_values: T, input_shape: int64, reduction_axes: int32"


@op("SparseReduceSum", _REDUCED, "output: T")
class SparseReduceSum:
    """The dense sum of a sparse tensor over some axes."""

    keep_dims: bool = False
    T: DType = one_of(dtypes.NUMERIC)

    def shape(self, indices: Known, values: Known, dims: Known, axes: Known) -> Shape:
        shape, listed = sparse_shape(indices, values, dims), fully_known(axes.ints())
        return UNKNOWN if shape.rank is None or listed is None else self.reduced(shape, listed)

    def reduced(self, shape: Shape, axes: list[int]) -> Shape:
        gone = [normalize_axis(axis, len(shape)) for axis in axes]
        return reduced_shape(shape, gone, self.keep_dims)

    def evaluate(
        self, xp: ArrayModule, indices: Array, values: Array, dims: Array, axes: Array
    ) -> Array:
        is_kept = xp.ones(len(dims), bool)
        is_kept[axes] = False
        kept_dims = tuple(dims[is_kept].tolist())
        places, _ = flat_rows(xp, indices[:, is_kept], kept_dims)
        result = xp.zeros(math.prod(kept_dims), values.dtype)
        self.combine(xp, result, places, values)
        return result.reshape(self.reduced(Shape(dims.tolist()), axes.ravel().tolist()).concrete)

    def combine(self, xp: ArrayModule, zeros: Array, places: Array, values: Array) -> None:
        xp.add.at(zeros, places, values)


@op("SparseReduceMax", _REDUCED, "output: T")
class SparseReduceMax(SparseReduceSum):
    """The largest of a sparse tensor's entries over some axes, or 0 where there are none."""

    T: DType = one_of(dtypes.REAL)

    def combine(self, xp: ArrayModule, zeros: Array, places: Array, values: Array) -> None:
        zeros[places] = values
        xp.maximum.at(zeros, places, values)


@op("SparseConcat", "indices: N * int64, values: N * T, shapes: N * int64", _OUTPUT)
class SparseConcat:
    """Joins sparse tensors along an axis."""

    concat_dim: int
    N: int = at_least(2)
    T: DType

    def shape(self, *parts: list[Known]) -> tuple[Shape, ...]:
        common, total = UNKNOWN, sum_dims()
        for tensor in zip(*parts, strict=True):
            others = sparse_shape(*tensor).with_dim(self.concat_dim, None)
            common = common.merge(others, "dense shapes, but for the joined axis,")
            total = sum_dims(total, count_and_rank(*tensor)[0])
        return _parts(total, common.rank)

    def evaluate(
        self, xp: ArrayModule, indices: list[Array], values: list[Array], shapes: list[Array]
    ) -> tuple[Array, ...]:
        sizes = xp.stack(shapes)[:, self.concat_dim]
        joined, dims = xp.concatenate(indices), shapes[0].copy()
        joined[:, self.concat_dim] += xp.repeat(sizes.cumsum() - sizes, [*map(len, indices)])
        dims[self.concat_dim] = sizes.sum()
        return *in_row_major_order(xp, joined, xp.concatenate(values)), dims


@op("SparseSlice", "indices: int64, values: T, shape: int64, start: int64, size: int64", _OUTPUT)
class SparseSlice:
    """The entries in a box, which is cut off at the tensor's end."""

    T: DType

    def shape(
        self, indices: Known, values: Known, dims: Known, start: Known, size: Known
    ) -> tuple[Shape, ...]:
        rank = sparse_shape(indices, values, dims).rank
        start.shape.with_rank(1, "start")
        for length in (start.shape[0], size.as_shape("size").rank):
            rank = merge_dims(rank, length, "lengths of the shape, start and size")
        return _parts(None, rank)

    def evaluate(
        self, xp: ArrayModule, indices: Array, values: Array, dims: Array, start: Array, size: Array
    ) -> tuple[Array, ...]:
        moved = indices - start
        kept = ((moved >= 0) & (moved < size)).all(1)
        return moved[kept], values[kept], xp.clip(dims - start, 0, size)
