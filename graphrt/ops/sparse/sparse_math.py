"""Arithmetic on sparse tensors, and joining and slicing them."""

from __future__ import annotations

import math
from typing import ClassVar

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, at_least, one_of, op
from graphrt.ir.decomposing import Decomposed
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import UNKNOWN, Shape, merge_dims, normalize_axis
from graphrt.ir.values import Array
from graphrt.ops.arrays.indexing import combine_rows, flat_rows, gather_nd, scatter_nd
from graphrt.ops.common import INDEX_TYPE, declare_member, fully_known, reduced_shape, sum_dims
from graphrt.ops.sparse.components import (
    Sparse,
    count_and_rank,
    distinct_rows,
    in_row_major_order,
    part_shapes,
    softmax_of_rows,
    sparse_shape,
    values_at,
)

_OUTPUT = "output_indices: int64, output_values: T, output_shape: int64"
_TWO = ", ".join(f"{x}_indices: int64, {x}_values: T, {x}_shape: int64" for x in "ab")


@op(
    "SparseAdd",
    inputs=f"{_TWO}, thresh: Treal",
    outputs="sum_indices: int64, sum_values: T, sum_shape: int64",
)
class SparseAdd:
    """The sum of two sparse tensors. Where both have an entry, a sum below `thresh` is dropped."""

    T: DType = one_of(dtypes.NUMERIC)
    Treal: DType = one_of(dtypes.REAL)

    def shape(self, *inputs: Known) -> tuple[Shape, ...]:
        inputs[6].shape.with_rank(0, "thresh")
        shape = sparse_shape(*inputs[:3]).merge(sparse_shape(*inputs[3:6]), "dense shapes")
        return part_shapes(None, shape.with_rank_at_least(1, "the sparse tensors").rank)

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

    def gradient(self, forward: Call, _: Value, grad: Value, __: Value) -> Value:
        a, b = ops.SparseAddGrad(grad, forward.inputs[0], forward.inputs[3], forward.outputs[0])
        return None, a, None, None, b, None, None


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

    def gradient(self, forward: Call, grad: Value) -> Value:
        return None, ops.GatherNd(grad, forward.inputs[0]), None, grad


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

    def gradient(self, forward: Call, grad: Value) -> Value:
        indices, values, dims, dense = forward.inputs
        sizes = ops.Shape(dense, out_type=dtypes.int64)
        ones = ops.OnesLike(dims)[ops.Size(sizes) :]
        padded = ops.ConcatV2([ones, sizes], 0)
        places = ops.Minimum(indices, padded - 1)
        picked = forward.conj(ops.GatherNd(ops.Reshape(dense, padded), places))
        by_values = by_dense = grad
        if self.how == "multiply":
            by_values, by_dense = grad * picked, grad * forward.conj(values)
        elif self.how == "divide":
            by_values = grad / picked
            by_dense = -by_values * forward.conj(forward.output)
        return None, by_values, None, ops.Reshape(ops.ScatterNd(places, by_dense, padded), sizes)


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


class _Reduce:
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
        is_kept = self.kept(xp, dims, axes)
        kept_dims = tuple(dims[is_kept].tolist())
        places, _ = flat_rows(xp, indices[:, is_kept], kept_dims)
        result = xp.zeros(math.prod(kept_dims), values.dtype)
        self.combine(xp, result, places, values)
        return result.reshape(self.reduced(Shape(dims.tolist()), axes.ravel().tolist()).concrete)

    def kept(self, xp: ArrayModule, dims: Array, axes: Array) -> Array:
        is_kept = xp.ones(len(dims), bool)
        is_kept[axes] = False
        return is_kept

    def combine(self, xp: ArrayModule, zeros: Array, places: Array, values: Array) -> None:
        xp.add.at(zeros, places, values)


@op("SparseReduceSum", _REDUCED, "output: T")
class SparseReduceSum(_Reduce):
    """The dense sum of a sparse tensor over some axes."""

    def gradient(self, forward: Call, grad: Value) -> Value:
        indices, _, dims, axes = forward.inputs
        gone = ops.FloorMod(ops.Reshape(axes, [-1, 1]), ops.Size(dims))
        sizes = ops.TensorScatterUpdate(dims, gone, ops.OnesLike(ops.GatherNd(dims, gone)))
        picked = ops.GatherNd(ops.Reshape(grad, sizes), ops.Minimum(indices, sizes - 1))
        return None, picked, None, None


@op("SparseReduceMax", _REDUCED, "output: T")
class SparseReduceMax(_Reduce):
    """The largest of a sparse tensor's entries over some axes, or 0 where there are none."""

    T: DType = one_of(dtypes.REAL)

    def combine(self, xp: ArrayModule, zeros: Array, places: Array, values: Array) -> None:
        zeros[places] = values
        xp.maximum.at(zeros, places, values)


@op("SparseReduceSumSparse", _REDUCED, _OUTPUT)
class SparseReduceSumSparse(_Reduce):
    """The sparse sum of a sparse tensor over some axes."""

    def shape(self, *inputs: Known) -> tuple[Shape, ...]:  # type: ignore[override]
        return part_shapes(None, super().shape(*inputs).rank)

    def evaluate(  # type: ignore[override]
        self, xp: ArrayModule, indices: Array, values: Array, dims: Array, axes: Array
    ) -> Sparse:
        is_kept = self.kept(xp, dims, axes)
        kept, places = distinct_rows(indices * is_kept if self.keep_dims else indices[:, is_kept])
        result = xp.zeros(len(kept), values.dtype)
        self.combine(xp, result, places, values)
        return kept, result, xp.where(is_kept, dims, 1) if self.keep_dims else dims[is_kept]


@op("SparseReduceMaxSparse", _REDUCED, _OUTPUT)
class SparseReduceMaxSparse(SparseReduceSumSparse, SparseReduceMax):  # type: ignore[misc]
    """The largest of a sparse tensor's entries over some axes, as a sparse tensor."""

    T: DType = one_of(dtypes.REAL)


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
        return part_shapes(total, common.rank)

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
        return part_shapes(None, rank)

    def evaluate(
        self, xp: ArrayModule, indices: Array, values: Array, dims: Array, start: Array, size: Array
    ) -> tuple[Array, ...]:
        moved = indices - start
        kept = ((moved >= 0) & (moved < size)).all(1)
        return moved[kept], values[kept], xp.clip(dims - start, 0, size)

    def gradient(self, forward: Call, _: Value, grad: Value, __: Value) -> Value:
        indices, _, _, start, _ = forward.inputs
        return None, ops.SparseSliceGrad(grad, indices, start, forward.outputs[0]), None, None, None


@op(
    "SparseSliceGrad",
    "backprop_val_grad: T, input_indices: int64, input_start: int64, output_indices: int64",
    "val_grad: T",
)
class SparseSliceGrad:
    """The gradient of SparseSlice's values."""

    T: DType = one_of(dtypes.NUMERIC)

    def shape(self, grad: Known, indices: Known, start: Known, kept: Known) -> Shape:
        count_and_rank(kept, grad, start)
        return Shape(count_and_rank(indices, None, start)[:1])

    def evaluate(
        self, xp: ArrayModule, grad: Array, indices: Array, start: Array, kept: Array
    ) -> Array:
        return values_at(indices, kept + start, grad)


@op(
    "SparseAddGrad",
    "backprop_val_grad: T, a_indices: int64, b_indices: int64, sum_indices: int64",
    "a_val_grad: T, b_val_grad: T",
)
class SparseAddGrad:
    """The gradients of SparseAdd's values."""

    T: DType = one_of(dtypes.NUMERIC)

    def shape(self, grad: Known, a: Known, b: Known, total: Known) -> list[Shape]:
        rank = Known(dtypes.int64, total.shape.with_rank(2, "sum_indices")[1:])
        count_and_rank(total, grad, rank)
        return [Shape(count_and_rank(indices, None, rank)[:1]) for indices in (a, b)]

    def evaluate(
        self, xp: ArrayModule, grad: Array, a: Array, b: Array, total: Array
    ) -> list[Array]:
        return [values_at(indices, total, grad) for indices in (a, b)]


@op("SparseSoftmax", "sp_indices: int64, sp_values: T, sp_shape: int64", "output: T")
class SparseSoftmax:
    """The softmax of the entries along the last axis, in row-major order."""

    T: DType = one_of(dtypes.float16, dtypes.float32, dtypes.float64)

    widen_half = True

    def shape(self, indices: Known, values: Known, dims: Known) -> Shape:
        sparse_shape(indices, values, dims).with_rank_at_least(2, "the sparse tensor")
        return Shape(count_and_rank(indices, values, dims)[:1])

    def evaluate(self, xp: ArrayModule, indices: Array, values: Array, dims: Array) -> Array:
        return softmax_of_rows(*in_row_major_order(xp, indices, values))

    def gradient(self, forward: Call, grad: Value) -> Value:
        indices, _, dims = forward.inputs
        sums = ops.SparseReduceSum(indices, grad * forward.output, dims, [-1])
        return None, (grad - ops.GatherNd(sums, indices[:, :-1])) * forward.output, None


class _OfTwo:
    how: ClassVar[str]
    T: DType = one_of(dtypes.REAL)

    def shape(self, *inputs: Known) -> tuple[Shape, ...]:
        shape = sparse_shape(*inputs[:3]).merge(sparse_shape(*inputs[3:]), "dense shapes")
        return part_shapes(None, shape.with_rank_at_least(1, "the sparse tensors").rank)[:2]

    def evaluate(self, xp: ArrayModule, *inputs: Array) -> tuple[Array, Array]:
        indices, _ = distinct_rows(xp.concatenate(inputs[::3]))
        both = values_at(indices, *inputs[:2]), values_at(indices, *inputs[3:5])
        return indices, getattr(xp, self.how)(*both)


for _suffix in "Maximum", "Minimum":
    declare_member(
        _OfTwo,
        f"SparseSparse{_suffix}",
        _TWO,
        "output_indices: int64, output_values: T",
        f"The {_suffix.lower()} wherever either tensor has an entry. A missing one counts as 0.",
        how=_suffix.lower(),
    )


@op("SparseMatMul", "a: Ta, b: Tb", "product: float32")
class SparseMatMul(Decomposed):
    """The product of two dense matrices, which are said to have many zeros."""

    transpose_a: bool = False
    transpose_b: bool = False
    a_is_sparse: bool = False
    b_is_sparse: bool = False
    Ta: DType = one_of(dtypes.float32, dtypes.bfloat16, default=dtypes.float32)
    Tb: DType = one_of(dtypes.float32, dtypes.bfloat16, default=dtypes.float32)

    def decompose(self, a: Value, b: Value) -> Value:
        a, b = (Call.cast(x, dtypes.float32) for x in (a, b))
        return ops.MatMul(a, b, transpose_a=self.transpose_a, transpose_b=self.transpose_b)
