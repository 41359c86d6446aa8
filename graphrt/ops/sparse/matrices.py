"""Sparse matrices, and batches of them, as variants: TensorFlow's CSRSparseMatrix."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphrt import limits
from graphrt.errors import InvalidArgumentError
from graphrt.ir import deadline, dtypes
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, UNKNOWN, Shape, merge_dims
from graphrt.ir.values import Array
from graphrt.ops.common import blank, check_indices
from graphrt.ops.sparse.components import (
    Sparse,
    check_order,
    distinct_rows,
    part_shapes,
    rows_and_places,
    softmax_of_rows,
    sparse_shape,
    splits_of,
)

_TYPE = one_of(dtypes.float32, dtypes.float64, dtypes.COMPLEX)
_REAL_TYPE = one_of(dtypes.float32, dtypes.float64)
_ELEMENTS_AT_ONCE = 1 << 20


class _Matrix:
    """Its entries are distinct and in row-major order: it adds up those that are given twice."""

    def __init__(self, indices: Array, values: Array, dims: Any) -> None:
        self.dims = tuple(map(int, dims))
        Shape(self.dims).with_rank_at_least(2, "a matrix").with_rank_at_most(3, "a matrix")
        check_order(np, indices, np.array(self.dims), is_sorted=False)
        self.indices, places = distinct_rows(indices)
        self.values = np.zeros(len(self.indices), values.dtype)
        np.add.at(self.values, places, values)

    def turned(self, transposes: bool, conjugates: bool) -> _Matrix:
        values = self.values.conj() if conjugates else self.values
        if not transposes:
            return _Matrix(self.indices, values, self.dims) if conjugates else self
        axes = [0, 2, 1] if len(self.dims) == 3 else [1, 0]
        return _Matrix(self.indices[:, axes], values, np.take(self.dims, axes))

    def with_batch(self, axis: int) -> Array:
        """Each entry's row (-2) or column (-1), counted through the whole batch."""
        if math.prod(self.dims[:-2]) * self.dims[axis] >= 2**63:
            raise InvalidArgumentError(f"the shape is {list(self.dims)}.", "use smaller sizes.")
        return self.indices[:, :-2].sum(1) * self.dims[axis] + self.indices[:, axis]


def _matrix(value: Any, dtype: DType | None = None) -> _Matrix:
    if not isinstance(value, _Matrix) or (dtype and value.values.dtype != dtype.numpy):
        raise InvalidArgumentError(
            f"its input is not a sparse matrix of {dtype or 'numbers'}.",
            "make one with SparseTensorToCSRSparseMatrix.",
        )
    return value


def _product_dims(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    merge_dims(len(a), len(b), "ranks of the two matrices")
    merge_dims(a[-1], b[-2], "inner sizes of the two matrices")
    return *(Shape(a[:-2]).broadcast(Shape(b[:-2])).concrete or ()), a[-2], b[-1]


def _spread(matrix: _Matrix, batch: tuple[int, ...]) -> _Matrix:
    """A batch of one, repeated."""
    if matrix.dims[:-2] == batch:
        return matrix
    limits.check_tensor([*batch, len(matrix.values) or 1, 3], 8)
    indices = np.tile(matrix.indices, (*batch, 1))
    indices[:, 0] = np.arange(*batch).repeat(len(matrix.values))
    return _Matrix(indices, np.tile(matrix.values, batch), batch + matrix.dims[1:])


class _GivesMatrix:
    def shape(self, *_: Known) -> Shape:
        return SCALAR


@op(
    "SparseTensorToCSRSparseMatrix",
    "indices: int64, values: T, dense_shape: int64",
    "sparse_matrix: variant",
)
class SparseTensorToCSRSparseMatrix:
    """A sparse tensor of rank 2 or 3 as a sparse matrix."""

    T: DType = _TYPE

    def shape(self, *parts: Known) -> Shape:
        sparse_shape(*parts)
        return SCALAR

    def evaluate(self, xp: ArrayModule, *parts: Array) -> _Matrix:
        return _Matrix(*parts)


@op("DenseToCSRSparseMatrix", "dense_input: T, indices: int64", "sparse_output: variant")
class DenseToCSRSparseMatrix:
    """The elements at `indices`, as a sparse matrix."""

    T: DType = _TYPE

    def shape(self, dense: Known, indices: Known) -> Shape:
        length = indices.shape.with_rank(2, "indices")[1]
        merge_dims(length, dense.shape.rank, "length of an index and the rank")
        return SCALAR

    def evaluate(self, xp: ArrayModule, dense: Array, indices: Array) -> _Matrix:
        matrix = _Matrix(indices, np.zeros(len(indices), dense.dtype), dense.shape)
        matrix.values = dense[tuple(matrix.indices.T)]
        return matrix


@op("SparseMatrixZeros", "dense_shape: int64", "sparse_matrix: variant")
class SparseMatrixZeros:
    """A sparse matrix without entries."""

    type: DType = _TYPE

    def shape(self, dims: Known) -> Shape:
        dims.shape.with_rank(1, "dense_shape")
        dims.as_shape()
        return SCALAR

    def evaluate(self, xp: ArrayModule, dims: Array) -> _Matrix:
        return _Matrix(np.empty((0, len(dims)), np.int64), np.empty(0, self.type.numpy), dims)


@op("CSRSparseMatrixToDense", "sparse_input: variant", "dense_output: type")
class CSRSparseMatrixToDense:
    """A sparse matrix as a dense one."""

    type: DType = _TYPE

    def evaluate(self, xp: ArrayModule, value: Any) -> Array:
        matrix = _matrix(value, self.type)
        dense = blank(np, matrix.dims, matrix.values.dtype)
        dense[tuple(matrix.indices.T)] = matrix.values
        return dense


@op(
    "CSRSparseMatrixToSparseTensor",
    "sparse_matrix: variant",
    "indices: int64, values: type, dense_shape: int64",
)
class CSRSparseMatrixToSparseTensor:
    """A sparse matrix as a sparse tensor."""

    type: DType = _TYPE

    def shape(self, matrix: Known) -> tuple[Shape, ...]:
        return part_shapes(None, None)

    def evaluate(self, xp: ArrayModule, value: Any) -> Sparse:
        matrix = _matrix(value, self.type)
        return matrix.indices.copy(), matrix.values.copy(), np.array(matrix.dims)


@op(
    "CSRSparseMatrixComponents",
    "csr_sparse_matrix: variant, index: int32",
    "row_ptrs: int32, col_inds: int32, values: type",
)
class CSRSparseMatrixComponents:
    """The row splits, columns and values of one matrix of a batch."""

    type: DType = _TYPE

    def shape(self, matrix: Known, index: Known) -> list[Shape]:
        index.shape.with_rank(0, "index")
        return [Shape.of_rank(1)] * 3

    def evaluate(self, xp: ArrayModule, value: Any, index: Array) -> tuple[Array, ...]:
        matrix = _matrix(value, self.type)
        check_indices(np, index, math.prod(matrix.dims[:-2]), "index")
        limits.check_tensor([matrix.dims[-2]], 8)
        chosen = matrix.indices[:, :-2].sum(1) == index
        rows, columns = matrix.indices[chosen, -2:].T
        splits = splits_of(np, np.bincount(rows, minlength=matrix.dims[-2]))
        return splits, columns, matrix.values[chosen]


@op("SparseMatrixNNZ", "sparse_matrix: variant", "nnz: int32")
class SparseMatrixNNZ:
    """The number of entries of each matrix."""

    def evaluate(self, xp: ArrayModule, value: Any) -> Array:
        batch, owners = _matrix(value).dims[:-2], value.indices[:, :-2].sum(1)
        limits.check_tensor(batch, 8)
        return np.bincount(owners, minlength=math.prod(batch)).reshape(batch)


@op("SparseMatrixTranspose", "input: variant", "output: variant")
class SparseMatrixTranspose(_GivesMatrix):
    """Swaps rows and columns."""

    conjugate: bool = False
    type: DType = _TYPE

    def evaluate(self, xp: ArrayModule, value: Any) -> _Matrix:
        return _matrix(value, self.type).turned(True, self.conjugate)


@op("SparseMatrixAdd", "a: variant, b: variant, alpha: T, beta: T", "c: variant")
class SparseMatrixAdd:
    """alpha * a + beta * b."""

    T: DType = _TYPE

    def shape(self, a: Known, b: Known, alpha: Known, beta: Known) -> Shape:
        return alpha.shape.merge(beta.shape).with_rank(0, "alpha and beta")

    def evaluate(self, xp: ArrayModule, a: Any, b: Any, alpha: Array, beta: Array) -> _Matrix:
        Shape(_matrix(a, self.T).dims).merge(Shape(_matrix(b, self.T).dims))
        values = np.concatenate([alpha * a.values, beta * b.values])
        return _Matrix(np.concatenate([a.indices, b.indices]), values, a.dims)


@op("SparseMatrixMul", "a: variant, b: T", "output: variant")
class SparseMatrixMul(_GivesMatrix):
    """Each entry times the element of `b`, broadcast, at its place."""

    T: DType

    def evaluate(self, xp: ArrayModule, a: Any, b: Array) -> _Matrix:
        shape = Shape(_matrix(a, self.T).dims)
        shape.merge(shape.broadcast(Shape(b.shape)), "sparse shape and that of the result")
        places = a.indices[:, len(a.dims) - b.ndim :] * (np.array(b.shape) != 1)
        return _Matrix(a.indices, a.values * b[tuple(places.T)], a.dims)


@op("SparseMatrixSoftmax", "logits: variant", "softmax: variant")
class SparseMatrixSoftmax(_GivesMatrix):
    """The softmax of each row's entries."""

    type: DType = _REAL_TYPE

    def evaluate(self, xp: ArrayModule, value: Any) -> _Matrix:
        matrix = _matrix(value, self.type)
        return _Matrix(matrix.indices, softmax_of_rows(matrix.indices, matrix.values), matrix.dims)


class _Product:
    transpose_a: bool = False
    transpose_b: bool = False
    adjoint_a: bool = False
    adjoint_b: bool = False

    def check(self) -> None:
        if (self.transpose_a and self.adjoint_a) or (self.transpose_b and self.adjoint_b):
            raise InvalidArgumentError("a matrix is both transposed and adjoint.", "choose one.")


class _OfAnyType:
    T: DType


@op("SparseMatrixMatMul", "a: variant, b: T", "output: T")
class SparseMatrixMatMul(_Product, _OfAnyType):
    """The product of a sparse matrix and a dense one."""

    transpose_output: bool = False
    conjugate_output: bool = False

    def shape(self, a: Known, b: Known) -> Shape:
        self.check()
        rank = b.shape.with_rank_at_least(2, "b").rank
        return UNKNOWN if rank is None else Shape.of_rank(rank)

    def evaluate(self, xp: ArrayModule, value: Any, b: Array) -> Array:
        a = _matrix(value, self.T).turned(self.transpose_a or self.adjoint_a, self.adjoint_a)
        b = b.conj().mT if self.adjoint_b else b.mT if self.transpose_b else b
        dims = _product_dims(a.dims, b.shape)
        result, a = blank(np, dims, b.dtype), _spread(a, dims[:-2])
        b, step = (
            np.broadcast_to(b, dims[:-2] + b.shape[-2:]),
            1 + _ELEMENTS_AT_ONCE // (dims[-1] or 1),
        )
        for start in deadline.checking(range(0, len(a.values), step)):
            *batch, rows, columns = a.indices[start : start + step].T
            terms = a.values[start : start + step, None] * b[(*batch, columns)]
            firsts = np.flatnonzero(np.diff([*batch, rows], prepend=-1).any(0))
            result[tuple(axis[firsts] for axis in (*batch, rows))] += np.add.reduceat(terms, firsts)
        result = result.conj() if self.conjugate_output else result
        return result.mT if self.transpose_output else result


class _OfMatrixType:
    type: DType = _TYPE


@op("SparseMatrixSparseMatMul", "a: variant, b: variant", "c: variant")
class SparseMatrixSparseMatMul(_Product, _OfMatrixType):
    """The product of two sparse matrices."""

    def shape(self, a: Known, b: Known) -> Shape:
        self.check()
        return SCALAR

    def evaluate(self, xp: ArrayModule, left: Any, right: Any) -> _Matrix:
        a = _matrix(left, self.type).turned(self.transpose_a or self.adjoint_a, self.adjoint_a)
        b = _matrix(right, self.type).turned(self.transpose_b or self.adjoint_b, self.adjoint_b)
        dims = _product_dims(a.dims, b.dims)
        a, b = _spread(a, dims[:-2]), _spread(b, dims[:-2])
        inner, rows = a.with_batch(-1), b.with_batch(-2)
        starts = rows.searchsorted(inner)
        of_a, places = rows_and_places(np, rows.searchsorted(inner, "right") - starts)
        of_b = starts[of_a] + places
        indices = np.hstack([a.indices[of_a, :-1], b.indices[of_b, -1:]])
        return _Matrix(indices, a.values[of_a] * b.values[of_b], dims)
