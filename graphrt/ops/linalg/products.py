"""Matrix products, Einsum and the cross product."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes, traits
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, Op, at_least, one_of, op
from graphrt.ir.dtypes import NUMERIC, REAL, DType
from graphrt.ir.equations import Labels, parse_equation
from graphrt.ir.known import Known
from graphrt.ir.shape import UNKNOWN, Dim, Shape
from graphrt.ir.values import Array
from graphrt.ops.elementwise.broadcasting import common_shape
from graphrt.ops.linalg.pieces import contract, matmul


def _product_dims(a: Shape, flip_a: bool, b: Shape, flip_b: bool) -> tuple[Dim, Dim]:
    """The rows and columns of the product of the last two axes of `a` and `b`."""
    rows, a_inner = (a[-1], a[-2]) if flip_a else (a[-2], a[-1])
    b_inner, columns = (b[-1], b[-2]) if flip_b else (b[-2], b[-1])
    if None not in (a_inner, b_inner) and a_inner != b_inner:
        raise InvalidArgumentError(
            f"the left matrix has {a_inner} columns, but the right one has {b_inner} rows.",
            "make them equal; check the order of the inputs, and which are transposed.",
        )
    return rows, columns


def _product_gradients(
    multiply: Callable[..., Value],
    a: Value,
    b: Value,
    flip_a: bool,
    flip_b: bool,
    grad: Value,
    needs: Sequence[bool],
) -> list[Value]:
    """`multiply` takes two matrices, and for each whether to flip it."""
    by_a = (b, grad, flip_b, True) if flip_a else (grad, b, False, not flip_b)
    by_b = (grad, a, True, flip_a) if flip_b else (a, grad, not flip_a, False)
    return [
        multiply(*by) if needed else None for by, needed in zip((by_a, by_b), needs, strict=True)
    ]


@op("MatMul", inputs="a: T, b: T", outputs="product: T")
class MatMul:
    """The product of two matrices, either of which may be transposed first."""

    accumulates = True
    fails_on = traits.UNEQUAL_SIZES
    is_contraction = True
    widen_half: ClassVar[bool] = True

    transpose_a: bool = False
    transpose_b: bool = False
    T: DType = one_of(NUMERIC)
    grad_a: bool = False
    grad_b: bool = False

    def subscripts(self, right_rank: int | None) -> str:
        return f"{'ki' if self.transpose_a else 'ik'},{'jk' if self.transpose_b else 'kj'}->ij"

    def shape(self, a: Known, b: Known) -> Shape:
        left, right = a.shape.with_rank(2, "a"), b.shape.with_rank(2, "b")
        return Shape(_product_dims(left, self.transpose_a, right, self.transpose_b))

    def evaluate(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return matmul(xp, a.T if self.transpose_a else a, b.T if self.transpose_b else b)

    def gradient(self, forward: Call, grad: Value) -> Value:
        a, b = map(forward.conj, forward.inputs)
        return _product_gradients(
            ops.MatMul, a, b, self.transpose_a, self.transpose_b, grad, forward.needs
        )


class _BatchProduct(Op):
    family = "BatchMatMul"
    accumulates = True
    fails_on = traits.UNEQUAL_SIZES
    is_contraction = True
    widen_half: ClassVar[bool] = True

    adj_x: bool = False
    adj_y: bool = False
    grad_x: bool = False
    grad_y: bool = False

    def subscripts(self, right_rank: int | None) -> str:
        batch = "" if right_rank == 2 and self.broadcasts_batch else "..."
        return f"...{'ki' if self.adj_x else 'ik'},{batch}{'jk' if self.adj_y else 'kj'}->...ij"

    def shape(self, x: Known, y: Known) -> Shape:
        left, right = x.shape.with_rank_at_least(2, "x"), y.shape.with_rank_at_least(2, "y")
        batch = self.batch_shape(left[:-2], right[:-2])
        return batch + _product_dims(left, self.adj_x, right, self.adj_y)

    def batch_shape(self, left: Shape, right: Shape) -> Shape:
        return left.broadcast(right) if self.broadcasts_batch else left.merge(right, "batch shapes")

    def evaluate(self, xp: ArrayModule, x: Array, y: Array) -> Array:
        return matmul(xp, x.conj().mT if self.adj_x else x, y.conj().mT if self.adj_y else y)

    def gradient(self, forward: Call, grad: Value) -> Value:
        x, y = (forward.cast(value, grad.dtype) for value in forward.inputs)
        # For one matrix that serves a whole batch, one long product does the sum over the batch.
        is_shared = y.shape.rank == 2 and bool(y.shape.size) and not (self.adj_x or self.adj_y)
        needs = forward.needs[0], forward.needs[1] and not is_shared
        by_x, by_y = _product_gradients(
            ops.BatchMatMulV2, x, y, self.adj_x, self.adj_y, grad, needs
        )
        if needs[0]:
            by_x = forward.unbroadcast(by_x, x, [y.shape[:-2] + (1, 1)])
        if needs[1]:
            by_y = forward.unbroadcast(by_y, y, [x.shape[:-2] + (1, 1)])
        elif forward.needs[1]:
            rows, grad = ops.Reshape(x, [-1, y.shape[0]]), ops.Reshape(grad, [-1, y.shape[1]])
            by_y = ops.MatMul(forward.conj(rows), grad, transpose_a=True)
        pairs = zip((by_x, by_y), forward.inputs, strict=True)
        return [None if by is None else forward.cast(by, value.dtype) for by, value in pairs]


@op("BatchMatMul", inputs="x: T, y: T", outputs="output: T")
class BatchMatMul(_BatchProduct):
    """The products of two batches of matrices, of equal batch shape."""

    broadcasts_batch = False

    T: DType = one_of(NUMERIC)


@op("BatchMatMulV2", inputs="x: T, y: T", outputs="output: T")
class BatchMatMulV2(_BatchProduct):
    """The products of two batches of matrices, whose batch axes are broadcast."""

    T: DType = one_of(NUMERIC)


@op("BatchMatMulV3", inputs="x: Ta, y: Tb", outputs="output: Tout")
class BatchMatMulV3(_BatchProduct):
    """BatchMatMulV2, with the inputs first cast to the dtype of the result."""

    Ta: DType = one_of(NUMERIC)
    Tb: DType = one_of(NUMERIC)
    Tout: DType = one_of(NUMERIC)

    def evaluate(self, xp: ArrayModule, x: Array, y: Array) -> Array:
        x, y = (value if self.Tout.is_complex else value.real for value in (x, y))
        dtype = np.dtype(np.float32) if self.Tout in dtypes.HALF else self.Tout.numpy
        return super().evaluate(xp, x.astype(dtype, copy=False), y.astype(dtype, copy=False))


@op("Einsum", inputs="inputs: N * T", outputs="output: T")
class Einsum:
    """Products and sums of one or two tensors, as an equation such as "ij,jk->ik" spells them."""

    accumulates = True
    is_contraction = True
    widen_half: ClassVar[bool] = True

    equation: str
    N: int = at_least(1)
    T: DType = one_of(NUMERIC)

    def subscripts(self, right_rank: int | None) -> str:
        return self.equation

    def shape(self, inputs: list[Known]) -> Shape:
        equation = parse_equation(self.equation).expand([known.shape.rank for known in inputs])
        if equation is None:
            return UNKNOWN
        sizes = equation.sizes([known.shape for known in inputs])
        return Shape(sizes[label] for label in equation.output)

    def evaluate(self, xp: ArrayModule, inputs: list[Array]) -> Array:
        equation = parse_equation(self.equation).expand([array.ndim for array in inputs])
        assert equation is not None
        sizes = equation.sizes([Shape(array.shape) for array in inputs])
        numbers = {label: number for number, label in enumerate(sizes)}
        distinct = tuple(dict.fromkeys(equation.output))

        def einsum(*arrays: Array, **out: Array) -> Array:
            operands: list[Any] = []
            for array, labels in zip(arrays, equation.inputs, strict=True):
                operands += [array, [numbers[label] for label in labels]]
            kept = [numbers[label] for label in distinct]
            return xp.einsum(*operands, kept, optimize=True, **out)

        result = contract(xp, einsum, inputs, equation.inputs, distinct)
        if distinct == equation.output:
            return result
        return _on_diagonals(xp, result, distinct, equation.output)

    def gradient(self, forward: Call, grad: Value) -> Value:
        from graphrt.ops.linalg.einsum import input_gradient

        equation, (inputs,), (needs,) = parse_equation(self.equation), forward.inputs, forward.needs
        return [
            input_gradient(forward, equation, inputs, position, grad) if needed else None
            for position, needed in enumerate(needs)
        ]


def _on_diagonals(xp: ArrayModule, values: Array, labels: Labels, repeated: Labels) -> Array:
    """Zeros, with `values` wherever the axes that share a label have equal indexes."""
    axes = [labels.index(label) for label in repeated]
    grids = xp.indices(values.shape, sparse=True)
    result = xp.zeros([values.shape[axis] for axis in axes], values.dtype)
    result[tuple(grids[axis] for axis in axes)] = values
    return result


@op("Cross", inputs="a: T, b: T", outputs="product: T")
class Cross:
    """The cross products of vectors of three elements, along the last axis."""

    widen_half: ClassVar[bool] = True

    T: DType = one_of(REAL)

    def shape(self, a: Known, b: Known) -> Shape:
        shape = common_shape([a, b]).with_rank_at_least(1)
        return shape.merge_dim(-1, 3, "last dimension and the size of a vector in space")

    def evaluate(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return xp.cross(a, b)

    def gradient(self, forward: Call, grad: Value) -> Value:
        a, b = forward.inputs
        return ops.Cross(b, grad), ops.Cross(grad, a)
