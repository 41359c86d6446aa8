"""Eigenvalues of any square matrix, and its logarithm and exponential."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from graphrt import ops
from graphrt.ir import dtypes
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import COMPLEX, DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, Shape
from graphrt.ir.values import Array
from graphrt.ops.linalg.decompositions import (
    _inverse_gaps,
    _OnMatrices,
    _set_aside_nonfinite,
    _split_square,
    _SquareToSquare,
    _times,
)
from graphrt.ops.linalg.matrices import square_root
from graphrt.ops.linalg.pieces import check_interruptions

_SMALL_NORM = 0.25  # within which the series and the quadrature reach double precision
_TERMS, _NODES = 13, 8
_MOST_ROOTS = 64


def _norms(matrices: Array) -> Array:
    return abs(matrices).sum(-1, keepdims=True).max(-2, keepdims=True, initial=0)


@op("Eig", inputs="input: T", outputs="e: Tout, v: Tout")
class Eig(_OnMatrices):
    """The eigenvalues, by rising magnitude if the matrix is complex, and unit eigenvectors."""

    optional_gradients: ClassVar[bool] = True

    compute_v: bool = True
    T: DType = one_of(dtypes.float32, dtypes.float64, COMPLEX)
    Tout: DType = one_of(COMPLEX)

    def shape(self, matrices: Known) -> tuple[Shape, Shape]:
        batch, size = _split_square(matrices)
        return batch + (size,), batch + (size, size) if self.compute_v else SCALAR

    def evaluate(self, xp: ArrayModule, matrices: Array) -> tuple[Array, Array]:
        matrices, factor = _set_aside_nonfinite(xp, matrices)
        values, vectors = xp.linalg.eig(matrices)
        if self.T.is_complex:
            order = xp.argsort(abs(values), axis=-1, stable=True)
            values = xp.take_along_axis(values, order, -1)
            vectors = xp.take_along_axis(vectors, order[..., None, :], -1)
        return values * factor[..., 0], vectors * factor if self.compute_v else xp.zeros(())

    def gradient(self, forward: Call, of_e: Value, of_v: Value) -> Value:
        e, v = forward.outputs if self.compute_v else ops.Eig(forward.inputs[0], Tout=self.Tout)
        middle = ops.MatrixDiag(forward.filled_like(e, 0) if of_e is None else of_e)
        if self.compute_v and of_v is not None:
            turn = _times(v, of_v, "a")
            stretch = ops.MatrixDiagPart(turn + ops.Conj(turn))[..., None, :] / 2
            middle += ops.Conj(_inverse_gaps(e)) * (turn - _times(v, v, "a") * stretch)
        return forward.cast(ops.MatrixSolve(v, _times(middle, v, "b"), adjoint=True), self.T)


@op("MatrixLogarithm", inputs="input: T", outputs="output: T")
class MatrixLogarithm(_SquareToSquare):
    """The principal logarithm of a matrix; NaN for a singular one."""

    T: DType = one_of(COMPLEX)

    def evaluate(self, xp: ArrayModule, matrices: Array) -> Array:
        """Takes roots until the matrix is 1 + x for a small x, and integrates x / (1 + t x)."""
        roots, factor = _set_aside_nonfinite(xp, matrices.astype(xp.complex128))
        one, is_singular = xp.eye(roots.shape[-1]), xp.linalg.slogdet(roots)[0] == 0
        roots[is_singular], factor[is_singular] = one, xp.nan
        for _ in range(_MOST_ROOTS):
            if not (is_far := _norms(roots - one)[..., 0, 0] > _SMALL_NORM).any():
                break
            check_interruptions()
            roots[is_far], kept = _set_aside_nonfinite(xp, square_root(xp, roots[is_far]))
            factor[is_far] *= 2 * kept
        nodes, weights = np.polynomial.legendre.leggauss(_NODES)
        x = roots - one
        terms = (xp.linalg.solve(one + (t + 1) / 2 * x, x) for t in nodes)
        return sum(weight / 2 * term for weight, term in zip(weights, terms, strict=True)) * factor


@op("MatrixExponential", inputs="input: T", outputs="output: T")
class MatrixExponential(_SquareToSquare):
    """The exponential of a matrix."""

    def evaluate(self, xp: ArrayModule, matrices: Array) -> Array:
        x, factor = _set_aside_nonfinite(xp, matrices.astype(xp.result_type(matrices, xp.float64)))
        halvings = xp.maximum(xp.frexp(_norms(x) / _SMALL_NORM)[1], 0)
        x, result = x * 0.5**halvings, (one := xp.eye(x.shape[-1]))
        for n in range(_TERMS, 0, -1):
            check_interruptions()
            result = one + x @ result / n
        for done in range(halvings.max(initial=0)):
            check_interruptions()
            result = xp.where(done < halvings, result @ result, result)
        return result * factor
