"""Ops on sparse tensors, each held as coordinates, values and a dense shape."""

from __future__ import annotations

import math

from graphrt import limits, ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes, traits
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.decomposing import Decomposed
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape, merge_dims
from graphrt.ir.values import Array
from graphrt.ops.arrays.indexing import flat_rows
from graphrt.ops.arrays.shapes import reshaped
from graphrt.ops.common import (
    INDEX_TYPE,
    INDEX_TYPE_64,
    blank,
    check_indices,
    int_vector,
)
from graphrt.ops.sparse.components import count_and_rank, in_row_major_order


@op(
    "SparseToDense",
    inputs="sparse_indices: Tindices, output_shape: Tindices, sparse_values: T, default_value: T",
    outputs="dense: T",
)
class SparseToDense:
    """A tensor with values at the given coordinates, and a default elsewhere."""

    validate_indices: bool = True
    T: DType
    Tindices: DType = INDEX_TYPE

    def shape(self, indices: Known, sizes: Known, values: Known, default: Known) -> Shape:
        shape = sizes.as_shape("output_shape")
        default.shape.with_rank(0, "default_value")
        count, rank = (indices.shape.with_rank_at_most(2, "sparse_indices") + (1, 1))[:2].with_rank(
            2
        )
        merge_dims(rank, shape.rank, "lengths of an index and of output_shape")
        if values.shape.with_rank_at_most(1, "sparse_values").rank == 1:
            merge_dims(count, values.shape[0], "numbers of indices and of values")
        return shape

    def evaluate(
        self, xp: ArrayModule, indices: Array, sizes: Array, values: Array, default: Array
    ) -> Array:
        dims = tuple(sizes.tolist())
        places, _ = flat_rows(xp, indices if indices.ndim == 2 else indices.reshape(-1, 1), dims)
        if self.validate_indices and (misplaced := places[1:] <= places[:-1]).any():
            raise InvalidArgumentError(
                f"index number {int(misplaced.argmax()) + 1} is repeated or out of order.",
                "sort the indices with SparseReorder, or set validate_indices=False.",
            )
        dense = xp.full(math.prod(dims), default, values.dtype)
        dense[places] = values
        return dense.reshape(dims)

    def gradient(self, forward: Call, grad: Value) -> Value:
        indices, sizes, values, _ = forward.inputs
        picked = ops.GatherNd(grad, ops.Reshape(indices, [-1, ops.Size(sizes)]))
        by_default = forward.total(grad) - forward.total(picked) if forward.needs[3] else None
        return None, None, forward.unbroadcast(picked, values, [picked.shape]), by_default


@op(
    "SparseReorder",
    inputs="input_indices: int64, input_values: T, input_shape: int64",
    outputs="output_indices: int64, output_values: T",
)
class SparseReorder:
    """Sorts the entries into row-major order."""

    T: DType

    def shape(self, indices: Known, values: Known, dense_shape: Known) -> tuple[Shape, Shape]:
        count, rank = count_and_rank(indices, values, dense_shape)
        return Shape((count, rank)), Shape((count,))

    def evaluate(
        self, xp: ArrayModule, indices: Array, values: Array, dense_shape: Array
    ) -> tuple[Array, Array]:
        return in_row_major_order(xp, indices, values)

    def gradient(self, forward: Call, _: Value, grad: Value) -> Value:
        indices, values, dims = forward.inputs
        _, order = ops.SparseReorder(indices, ops.Range(0, ops.Size(values), 1), dims)
        return None, ops.GatherV2(grad, ops.InvertPermutation(order), 0), None


@op(
    "SparseReshape",
    inputs="input_indices: int64, input_shape: int64, new_shape: int64",
    outputs="output_indices: int64, output_shape: int64",
)
class SparseReshape:
    """The entries' coordinates in another dense shape, of which one size may be left as -1."""

    def shape(self, indices: Known, old: Known, new: Known) -> tuple[Shape, Known | Shape]:
        count, _ = count_and_rank(indices, None, old)
        wanted = int_vector(new, "new_shape")
        if wanted is None:
            return Shape((count, None)), Shape.of_rank(1)
        dims = list(reshaped(old.as_shape(), wanted))
        return Shape((count, len(dims))), Known.of_ints(dtypes.int64, dims)

    def evaluate(
        self, xp: ArrayModule, indices: Array, old: Array, new: Array
    ) -> tuple[Array, Array]:
        dims = reshaped(Shape(old.tolist()), new.tolist()).concrete or ()
        places, _ = flat_rows(xp, indices, tuple(old.tolist()))
        moved = xp.empty((len(indices), len(dims)), xp.int64)
        for axis in reversed(range(len(dims))):
            places, moved[:, axis] = xp.divmod(places, dims[axis])
        return moved, xp.asarray(dims)


@op(
    "SparseFillEmptyRows",
    inputs="indices: int64, values: T, dense_shape: int64, default_value: T",
    outputs="output_indices: int64, output_values: T, "
    "empty_row_indicator: bool, reverse_index_map: int64",
)
class SparseFillEmptyRows:
    """Gives each empty row one default entry, and says where the other entries went."""

    T: DType

    def shape(
        self, indices: Known, values: Known, dense_shape: Known, default: Known
    ) -> tuple[Shape, ...]:
        count, rank = count_and_rank(indices, values, dense_shape)
        default.shape.with_rank(0, "default_value")
        rows = dense_shape.as_shape().with_rank_at_least(1, "the sparse tensor")[0]
        return Shape((None, rank)), Shape.of_rank(1), Shape((rows,)), Shape((count,))

    def evaluate(
        self, xp: ArrayModule, indices: Array, values: Array, dense_shape: Array, default: Array
    ) -> tuple[Array, ...]:
        row_count = int(dense_shape[0])
        check_indices(xp, indices[:, 0], row_count, "the row of indices")
        is_empty = xp.ones(row_count, bool)
        is_empty[indices[:, 0]] = False
        added = blank(xp, (int(is_empty.sum()), indices.shape[1]), indices.dtype)
        added[:, 0] = xp.flatnonzero(is_empty)
        all_indices = xp.concatenate([indices, added])
        all_values = xp.concatenate([values, xp.broadcast_to(default, len(added))])
        order = xp.argsort(all_indices[:, 0], kind="stable")
        return all_indices[order], all_values[order], is_empty, xp.argsort(order)[: len(indices)]

    def gradient(self, forward: Call, _: Value, grad: Value, *__: Value) -> Value:
        by_values, by_default = ops.SparseFillEmptyRowsGrad(forward.outputs[3], grad)
        return None, by_values, None, by_default


@op(
    "RaggedFillEmptyRows",
    inputs="value_rowids: int64, values: T, nrows: int64, default_value: T",
    outputs="output_value_rowids: int64, output_values: T, "
    "empty_row_indicator: bool, reverse_index_map: int64",
)
class RaggedFillEmptyRows(Decomposed):
    """SparseFillEmptyRows, for values that each have the number of their row."""

    T: DType

    def decompose(self, rows: Value, values: Value, count: Value, default: Value) -> Value:
        rows.shape.with_rank(1, "value_rowids")
        dims = ops.Reshape(count, [1])
        indices, *rest = ops.SparseFillEmptyRows(ops.ExpandDims(rows, 1), values, dims, default)
        return ops.Reshape(indices, [-1]), *rest


_FILLING_GRADIENT = "reverse_index_map: int64, grad_values: T", "d_values: T, d_default_value: T"


@op("RaggedFillEmptyRowsGrad", *_FILLING_GRADIENT)
@op("SparseFillEmptyRowsGrad", *_FILLING_GRADIENT)
class FillEmptyRowsGrad(Decomposed):
    """The gradients of the values and of the default with which empty rows were filled."""

    T: DType

    def decompose(self, places: Value, grad: Value) -> Value:
        places.shape.with_rank(1, "reverse_index_map").merge(grad.shape.with_dim(0, None), "ranks")
        picked = ops.GatherV2(grad, places, 0)
        rest = ops.TensorScatterUpdate(grad, ops.ExpandDims(places, 1), ops.ZerosLike(picked))
        return picked, ops.Sum(rest, 0)


@op(
    "SparseTensorDenseMatMul",
    inputs="a_indices: Tindices, a_values: T, a_shape: int64, b: T",
    outputs="product: T",
)
class SparseTensorDenseMatMul:
    """The product of a sparse matrix and a dense one."""

    segment_operation, grouping = "sum", traits.MATRIX

    T: DType = one_of(dtypes.NUMERIC)
    Tindices: DType = INDEX_TYPE_64
    adjoint_a: bool = False
    adjoint_b: bool = False

    widen_half = True

    def shape(self, indices: Known, values: Known, a_shape: Known, b: Known) -> Shape:
        count_and_rank(indices, values, a_shape)
        rows, inner = a_shape.as_shape().with_rank(2, "a")[:: -1 if self.adjoint_a else 1]
        depth, columns = b.shape.with_rank(2, "b")[:: -1 if self.adjoint_b else 1]
        merge_dims(inner, depth, "inner sizes of the two matrices")
        return Shape((rows, columns))

    def evaluate(
        self, xp: ArrayModule, indices: Array, values: Array, a_shape: Array, b: Array
    ) -> Array:
        if self.adjoint_a:
            indices, values, a_shape = indices[:, ::-1], values.conj(), a_shape[::-1]
        b = b.T.conj() if self.adjoint_b else b
        result = xp.zeros((int(a_shape[0]), b.shape[1]), b.dtype)
        if result.size and b.size:
            check_indices(xp, indices[:, 0], len(result), "the row of a_indices")
            check_indices(xp, indices[:, 1], len(b), "the column of a_indices")
            limits.check_tensor([len(values), b.shape[1]], b.itemsize)
            xp.add.at(result, indices[:, 0], values[:, None] * b[indices[:, 1]])
        return result

    def gradient(self, forward: Call, grad: Value) -> Value:
        indices, values, sizes, b = forward.inputs
        by_b = ops.SparseTensorDenseMatMul(indices, values, sizes, grad, not self.adjoint_a)
        rows, inner = indices[:, int(self.adjoint_a)], indices[:, int(not self.adjoint_a)]
        if self.adjoint_b:
            b, by_b = ops.ConjugateTranspose(b, [1, 0]), ops.ConjugateTranspose(by_b, [1, 0])
        if not forward.needs[1]:
            return None, None, None, by_b
        by_values = ops.Sum(
            ops.GatherV2(grad, rows, 0) * forward.conj(ops.GatherV2(b, inner, 0)), 1
        )
        return None, forward.conj(by_values) if self.adjoint_a else by_values, None, by_b
