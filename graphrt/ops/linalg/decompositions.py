"""Linear algebra on the last two axes; the axes before them are a batch."""

from __future__ import annotations

import contextlib
import math
from typing import ClassVar

import numpy as np

from graphrt import ops
from graphrt.errors import InvalidArgumentError, NotFoundError
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import INDEX, INEXACT, DType, int32
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, Dim, Shape, merge_dims
from graphrt.ir.values import Array
from graphrt.ops.linalg.matrices import adjoint, lu_factor, not_invertible, solve_lower, square_root

_ROOT_NOISE = 1e-3  # the root of a singular matrix has only half the digits of its input


def _split(matrices: Known, what: str = "the input") -> tuple[Shape, Dim, Dim]:
    shape = matrices.shape.with_rank_at_least(2, what)
    return shape[:-2], shape[-2], shape[-1]


def _split_square(matrices: Known, what: str = "the input") -> tuple[Shape, Dim]:
    batch, rows, columns = _split(matrices, what)
    return batch, merge_dims(rows, columns, f"numbers of rows and columns of {what}")


def _smaller(rows: Dim, columns: Dim) -> Dim:
    return None if rows is None or columns is None else min(rows, columns)


def _set_aside_nonfinite(xp: ArrayModule, matrices: Array) -> tuple[Array, Array]:
    """`matrices` with zeros for those that LAPACK would refuse, and NaN or 1 for each matrix."""
    finite = xp.isfinite(matrices).all(axis=(-2, -1), keepdims=True)
    return xp.where(finite, matrices, 0), xp.where(finite, 1, xp.nan)


def _solve(xp: ArrayModule, matrices: Array, rhs: Array) -> Array:
    if rhs.size == 0:
        return rhs
    if xp.isnan(matrices).any():
        raise not_invertible()
    try:
        return xp.linalg.solve(matrices, rhs)
    except np.linalg.LinAlgError:
        raise not_invertible() from None


def _times(a: Value, b: Value, adjoints: str = "") -> Value:
    """The product of two batches; `adjoints` names those of "a" and "b" that are adjoined first."""
    return ops.BatchMatMulV2(a, b, "a" in adjoints, "b" in adjoints)


def _adjoint_of(matrices: Value) -> Value:
    return Call.conj(ops.Einsum([matrices], "...ij->...ji"))


def _lower_with_half_diagonal(matrices: Value) -> Value:
    return ops.MatrixBandPart(matrices, -1, 0) - ops.MatrixBandPart(matrices, 0, 0) * 0.5


def _inverse_gaps(values: Value) -> Value:
    """1 / (values[j] - values[i]) at [i, j], and 0 where they are equal."""
    return ops.DivNoNan(1, values[..., None, :] - values[..., None])


def _by_matrix(forward: Call, by_rhs: Value, adjoint: bool) -> Value:
    """The gradient of the matrix of a system of equations, from that of its right-hand side."""
    return -_times(*((forward.output, by_rhs) if adjoint else (by_rhs, forward.output)), "b")


class _OnMatrices:
    accumulates = True

    widen_half: ClassVar[bool] = True

    T: DType = one_of(INEXACT)


class _SquareToSquare(_OnMatrices):
    def shape(self, matrices: Known) -> Shape:
        batch, size = _split_square(matrices)
        return batch + (size, size)


@op("Cholesky", inputs="input: T", outputs="output: T")
class Cholesky(_SquareToSquare):
    """The lower triangular L for which L L* is the input; NaN unless that is positive definite."""

    def evaluate(self, xp: ArrayModule, matrices: Array) -> Array:
        with contextlib.suppress(np.linalg.LinAlgError):
            return xp.linalg.cholesky(matrices)
        factors = xp.tril(xp.full_like(matrices, xp.nan))
        for index in np.ndindex(matrices.shape[:-2]):
            with contextlib.suppress(np.linalg.LinAlgError):
                factors[index] = xp.linalg.cholesky(matrices[index])
        return factors

    def gradient(self, forward: Call, grad: Value) -> Value:
        return cholesky_gradient(forward.output, grad)


def cholesky_gradient(factor: Value, grad: Value) -> Value:
    middle = _lower_with_half_diagonal(_times(factor, grad, "a"))
    half = ops.MatrixTriangularSolve(factor, middle, adjoint=True)
    whole = ops.MatrixTriangularSolve(factor, _adjoint_of(half), adjoint=True)
    return (whole + _adjoint_of(whole)) * 0.5


@op("MatrixInverse", inputs="input: T", outputs="output: T")
class MatrixInverse(_SquareToSquare):
    """The inverse of a matrix, or of its adjoint."""

    adjoint: bool = False

    def evaluate(self, xp: ArrayModule, matrices: Array) -> Array:
        identity = xp.broadcast_to(xp.eye(matrices.shape[-1], dtype=matrices.dtype), matrices.shape)
        return _solve(xp, adjoint(matrices) if self.adjoint else matrices, identity)

    def gradient(self, forward: Call, grad: Value) -> Value:
        inverse = forward.output
        found = -_times(inverse, _times(grad, inverse, "b"), "a")
        return _adjoint_of(found) if self.adjoint else found


@op("MatrixSquareRoot", inputs="input: T", outputs="output: T")
class MatrixSquareRoot(_SquareToSquare):
    """The principal square root of a matrix; NaN for a real matrix that has no real one."""

    def evaluate(self, xp: ArrayModule, matrices: Array) -> Array:
        if matrices.size == 0:
            return matrices
        matrices, factor = _set_aside_nonfinite(xp, matrices)
        root = square_root(xp, matrices) * factor
        if self.T.is_complex:
            return root
        stray, size = (xp.abs(part).max(axis=(-2, -1), keepdims=True) for part in (root.imag, root))
        return xp.where(stray > _ROOT_NOISE * size, xp.nan, root.real)


@op("MatrixDeterminant", inputs="input: T", outputs="output: T")
class MatrixDeterminant(_OnMatrices):
    """The determinant."""

    def shape(self, matrices: Known) -> Shape:
        return _split_square(matrices)[0]

    def evaluate(self, xp: ArrayModule, matrices: Array) -> Array:
        return xp.linalg.det(matrices)

    def gradient(self, forward: Call, grad: Value) -> Value:
        scale = grad * forward.conj(forward.output)
        return scale[..., None, None] * ops.MatrixInverse(forward.inputs[0], adjoint=True)


@op("LogMatrixDeterminant", inputs="input: T", outputs="sign: T, log_abs_determinant: T")
class LogMatrixDeterminant(_OnMatrices):
    """The sign of the determinant, and the logarithm of its magnitude."""

    def shape(self, matrices: Known) -> tuple[Shape, Shape]:
        batch, _ = _split_square(matrices)
        return batch, batch

    def evaluate(self, xp: ArrayModule, matrices: Array) -> tuple[Array, Array]:
        return xp.linalg.slogdet(matrices)

    def gradient(self, forward: Call, _: Value, grad: Value) -> Value:
        return grad[..., None, None] * ops.MatrixInverse(forward.inputs[0], adjoint=True)


@op("Lu", inputs="input: T", outputs="lu: T, p: output_idx_type")
class Lu(_OnMatrices):
    """Triangular factors, in one matrix, whose product is the input's rows in the order p."""

    output_idx_type: DType = one_of(INDEX, default=int32)

    def shape(self, matrices: Known) -> tuple[Shape, Shape]:
        batch, size = _split_square(matrices)
        return batch + (size, size), batch + (size,)

    def evaluate(self, xp: ArrayModule, matrices: Array) -> tuple[Array, Array]:
        shape = matrices.shape
        factors, order = lu_factor(xp, matrices.reshape(math.prod(shape[:-2]), *shape[-2:]))
        return factors.reshape(shape), order.reshape(shape[:-1])


@op("Qr", inputs="input: T", outputs="q: T, r: T")
class Qr(_OnMatrices):
    """A matrix with orthonormal columns and an upper triangular one, whose product is the input."""

    full_matrices: bool = False

    def shape(self, matrices: Known) -> tuple[Shape, Shape]:
        batch, rows, columns = _split(matrices)
        inner = rows if self.full_matrices else _smaller(rows, columns)
        return batch + (rows, inner), batch + (inner, columns)

    def evaluate(self, xp: ArrayModule, matrices: Array) -> tuple[Array, Array]:
        return xp.linalg.qr(matrices, "complete" if self.full_matrices else "reduced")


@op("SelfAdjointEigV2", inputs="input: T", outputs="e: T, v: T")
class SelfAdjointEigV2(_OnMatrices):
    """The rising eigenvalues, and the eigenvectors, of a self-adjoint matrix's lower triangle."""

    optional_gradients: ClassVar[bool] = True

    compute_v: bool = True

    def shape(self, matrices: Known) -> tuple[Shape, Shape]:
        batch, size = _split_square(matrices)
        return batch + (size,), batch + (size, size) if self.compute_v else SCALAR

    def evaluate(self, xp: ArrayModule, matrices: Array) -> tuple[Array, Array]:
        matrices, factor = _set_aside_nonfinite(xp, xp.tril(matrices))
        if not self.compute_v:
            return xp.linalg.eigvalsh(matrices) * factor[..., 0], xp.zeros(())
        values, vectors = xp.linalg.eigh(matrices)
        return values * factor[..., 0], vectors * factor

    def gradient(self, forward: Call, of_e: Value, of_v: Value) -> Value:
        e, v = forward.outputs if self.compute_v else ops.SelfAdjointEigV2(forward.inputs[0])
        middle = ops.MatrixDiag(forward.filled_like(e, 0) if of_e is None else of_e)
        if self.compute_v and of_v is not None:
            middle += _inverse_gaps(e) * _times(v, of_v, "a")
        whole = _times(v, _times(middle, v, "b"))
        return _lower_with_half_diagonal(whole + _adjoint_of(whole))


@op("Svd", inputs="input: T", outputs="s: T, u: T, v: T")
class Svd(_OnMatrices):
    """The falling singular values s, and u and v for which u diag(s) v* is the input."""

    optional_gradients: ClassVar[bool] = True

    compute_uv: bool = True
    full_matrices: bool = False

    def shape(self, matrices: Known) -> tuple[Shape, Shape, Shape]:
        batch, rows, columns = _split(matrices)
        count = _smaller(rows, columns)
        if not self.compute_uv:
            return batch + (count,), SCALAR, SCALAR
        u, v = (batch + (size, size if self.full_matrices else count) for size in (rows, columns))
        return batch + (count,), u, v

    def evaluate(self, xp: ArrayModule, matrices: Array) -> tuple[Array, Array, Array]:
        matrices, factor = _set_aside_nonfinite(xp, matrices)
        if not self.compute_uv:
            values = xp.linalg.svd(matrices, compute_uv=False)
            return values * factor[..., 0], xp.zeros(()), xp.zeros(())
        u, values, v_adjoint = xp.linalg.svd(matrices, self.full_matrices)
        return values * factor[..., 0], u * factor, adjoint(v_adjoint) * factor

    def gradient(self, forward: Call, of_s: Value, of_u: Value, of_v: Value) -> Value:
        has_vectors = self.compute_uv and not self.full_matrices
        s, u, v = forward.outputs if has_vectors else ops.Svd(forward.inputs[0])
        found = _times(
            u * (forward.filled_like(s, 0) if of_s is None else of_s)[..., None, :], v, "b"
        )
        if not self.compute_uv or (of_u is None and of_v is None):
            return found
        if self.full_matrices or self.T.is_complex:
            raise NotFoundError(
                "its singular vectors have a gradient only if they are real and not full.",
                "set full_matrices=False, or pass them through ops.StopGradient.",
            )

        def through(mine: Value, grad: Value, other: Value) -> Value:
            """The part that comes through one side's vectors, as if those were the left ones."""
            turn = _times(mine, grad, "a")
            within = _inverse_gaps(ops.Square(s)) * (turn - _adjoint_of(turn)) * s[..., None, :]
            beyond = (grad - _times(mine, turn)) / s[..., None, :]
            return _times(_times(mine, within) + beyond, other, "b")

        if of_u is not None:
            found += through(u, of_u, v)
        return found if of_v is None else found + _adjoint_of(through(v, of_v, u))


def _split_rhs(rhs: Known, rows: Dim) -> tuple[Shape, Dim, Dim]:
    batch, rhs_rows, count = _split(rhs, "rhs")
    return batch, merge_dims(rows, rhs_rows, "numbers of rows of the matrix and of rhs"), count


@op("MatrixSolve", inputs="matrix: T, rhs: T", outputs="output: T")
class MatrixSolve(_OnMatrices):
    """The x for which the matrix, or its adjoint, times x is rhs."""

    adjoint: bool = False

    def shape(self, matrices: Known, rhs: Known) -> Shape:
        batch, size = _split_square(matrices, "the matrix")
        rhs_batch, size, count = _split_rhs(rhs, size)
        return batch.merge(rhs_batch, "batch shapes") + (size, count)

    def evaluate(self, xp: ArrayModule, matrices: Array, rhs: Array) -> Array:
        return _solve(xp, adjoint(matrices) if self.adjoint else matrices, rhs)

    def gradient(self, forward: Call, grad: Value) -> Value:
        by_rhs = ops.MatrixSolve(forward.inputs[0], grad, not self.adjoint)
        return _by_matrix(forward, by_rhs, self.adjoint), by_rhs


@op("MatrixTriangularSolve", inputs="matrix: T, rhs: T", outputs="output: T")
class MatrixTriangularSolve(_OnMatrices):
    """MatrixSolve with only one triangle of the matrix. Batch axes are broadcast."""

    lower: bool = True
    adjoint: bool = False

    def shape(self, matrices: Known, rhs: Known) -> Shape:
        batch, size = _split_square(matrices, "the matrix")
        rhs_batch, size, count = _split_rhs(rhs, size)
        return batch.broadcast(rhs_batch) + (size, count)

    def evaluate(self, xp: ArrayModule, matrices: Array, rhs: Array) -> Array:
        if self.adjoint:
            matrices = adjoint(matrices)
        if self.lower != self.adjoint:
            return solve_lower(xp, matrices, rhs)
        return solve_lower(xp, matrices[..., ::-1, ::-1], rhs[..., ::-1, :])[..., ::-1, :]

    def gradient(self, forward: Call, grad: Value) -> Value:
        matrix, rhs = forward.inputs
        by_rhs = ops.MatrixTriangularSolve(matrix, grad, self.lower, not self.adjoint)
        band = (-1, 0) if self.lower else (0, -1)
        by_matrix = ops.MatrixBandPart(_by_matrix(forward, by_rhs, self.adjoint), *band)
        batch = [forward.output.shape[:-2] + (1, 1)]
        return forward.unbroadcast(by_matrix, matrix, batch), forward.unbroadcast(
            by_rhs, rhs, batch
        )


@op("MatrixSolveLs", inputs="matrix: T, rhs: T, l2_regularizer: float64", outputs="output: T")
class MatrixSolveLs(_OnMatrices):
    """The least-squares solution. Only the `fast` way is regularized, and needs full rank."""

    fast: bool = True

    def shape(self, matrices: Known, rhs: Known, regularizer: Known) -> Shape:
        regularizer.shape.with_rank(0, "l2_regularizer")
        if (weight := regularizer.value) is not None and not weight >= 0:
            raise InvalidArgumentError(f"l2_regularizer is {weight}.", "make it 0 or more.")
        batch, rows, columns = _split(matrices, "the matrix")
        rhs_batch, _, count = _split_rhs(rhs, rows)
        return batch.merge(rhs_batch, "batch shapes") + (columns, count)

    def evaluate(self, xp: ArrayModule, matrices: Array, rhs: Array, regularizer: Array) -> Array:
        rows, columns = matrices.shape[-2:]
        if matrices.size == 0 or rhs.size == 0:
            return xp.zeros(matrices.shape[:-2] + (columns, rhs.shape[-1]))
        if not self.fast:
            matrices, factor = _set_aside_nonfinite(xp, matrices)
            cutoff = min(rows, columns) * np.finfo(matrices.dtype).eps
            return xp.linalg.pinv(matrices, cutoff) @ rhs * factor
        a = matrices.astype(xp.result_type(matrices.dtype, xp.float64))
        ridge = regularizer * xp.eye(min(rows, columns))
        try:
            if rows >= columns:
                return xp.linalg.solve(adjoint(a) @ a + ridge, adjoint(a) @ rhs)
            return adjoint(a) @ xp.linalg.solve(a @ adjoint(a) + ridge, rhs)
        except np.linalg.LinAlgError:
            raise InvalidArgumentError(
                "a matrix does not have full rank.", "raise l2_regularizer, or set fast=False."
            ) from None
