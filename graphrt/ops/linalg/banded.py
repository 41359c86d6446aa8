"""Products and systems of equations whose matrices are given as a few diagonals."""

from __future__ import annotations

import math

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.decomposing import Decomposed
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Tensor
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.ops.linalg.pieces import check_interruptions

_WIDE = (dtypes.float32, dtypes.float64, dtypes.complex64, dtypes.complex128)


def _check_diagonals(diagonals: Shape, count: int, rhs: Shape) -> Shape:
    rhs = rhs.with_rank_at_least(2, "rhs")
    diagonals = diagonals.merge(rhs[:-2] + (count, rhs[-2]), "shapes of the diagonals and rhs")
    return rhs.merge(diagonals[:-2] + (diagonals[-1], None), "shapes of the diagonals and rhs")


def _next_rows(x: Value) -> Value:
    return ops.ConcatV2([x[..., 1:, :], ops.ZerosLike(x[..., :1, :])], -2)


def _previous_rows(x: Value) -> Value:
    return ops.ConcatV2([ops.ZerosLike(x[..., :1, :]), x[..., :-1, :]], -2)


@op("TridiagonalMatMul", "superdiag: T, maindiag: T, subdiag: T, rhs: T", "output: T")
class TridiagonalMatMul:
    """The product of a tridiagonal matrix and rhs."""

    accumulates = True

    T: DType = one_of(_WIDE)

    def shape(self, *inputs: Known) -> Shape:
        shape = inputs[-1].shape
        for diagonal in inputs[:-1]:
            shape = _check_diagonals(diagonal.shape, 1, shape)
        return shape

    def evaluate(
        self, xp: ArrayModule, above: Array, main: Array, below: Array, rhs: Array
    ) -> Array:
        result = main.mT * rhs
        result[..., :-1, :] += above.mT[..., :-1, :] * rhs[..., 1:, :]
        result[..., 1:, :] += below.mT[..., 1:, :] * rhs[..., :-1, :]
        return result

    def gradient(self, forward: Call, grad: Value) -> Value:
        *diagonals, rhs = map(forward.conj, forward.inputs)
        above, main, below = (diagonal[..., 0, :, None] for diagonal in diagonals)
        by_rhs = _previous_rows(above * grad) + main * grad + _next_rows(below * grad)
        shifted = _next_rows(rhs), rhs, _previous_rows(rhs)
        return *(ops.Sum(rows * grad, -1)[..., None, :] for rows in shifted), by_rhs


@op("TridiagonalSolve", "diagonals: T, rhs: T", "output: T")
class TridiagonalSolve:
    """The x for which a tridiagonal matrix times x is rhs; NaN if the matrix is singular."""

    accumulates = True

    partial_pivoting: bool = True
    perturb_singular: bool = False
    T: DType = one_of(_WIDE)

    def shape(self, diagonals: Known, rhs: Known) -> Shape:
        if self.perturb_singular and not self.partial_pivoting:
            raise InvalidArgumentError(
                "perturb_singular needs partial_pivoting.", "set both, or neither."
            )
        return _check_diagonals(diagonals.shape, 3, rhs.shape)

    def evaluate(self, xp: ArrayModule, diagonals: Array, rhs: Array) -> Array:
        if not rhs.size:
            return rhs
        count, (size, width) = math.prod(rhs.shape[:-2]), rhs.shape[-2:]
        # Each row holds three elements from its first nonzero one on, and then its part of rhs.
        bands = diagonals.reshape(count, 3, size)[:, ::-1].transpose(2, 1, 0)
        rows = xp.concatenate([bands, rhs.reshape(count, size, width).transpose(1, 2, 0)], 1)
        rows[-1, 2] = 0
        rows[0, :2], rows[0, 2] = rows[0, 1:3].copy(), 0
        for i in range(size - 1):
            check_interruptions()
            pair = rows[i : i + 2]
            if self.partial_pivoting:
                pair[...] = xp.where(abs(pair[0, 0]) >= abs(pair[1, 0]), pair, pair[::-1])
            pair[1] -= xp.where(pair[1, 0] == 0, 0, pair[1, 0] / pair[0, 0]) * pair[0]
            pair[1, :2], pair[1, 2] = pair[1, 1:3].copy(), 0
        if self.perturb_singular:
            least = abs(rows[:, :3]).max((0, 1)) * xp.finfo(rows.dtype).eps
            rows[:, 0] = xp.where(abs(rows[:, 0]) < least, least, rows[:, 0])
        x = xp.zeros((size + 2, width, count), rhs.dtype)
        for i in reversed(range(size)):
            check_interruptions()
            row = rows[i]
            x[i] = (row[3:] - row[1] * x[i + 1] - row[2] * x[i + 2]) / row[0]
        x[..., (rows[:, 0] == 0).any(0)] = xp.nan
        return x[:size].transpose(2, 0, 1).reshape(rhs.shape)

    def gradient(self, forward: Call, grad: Value) -> Value:
        diagonals, x = forward.conj(forward.inputs[0]), forward.conj(forward.output)
        above, main, below = (diagonals[..., i, :, None] for i in range(3))
        turned = [part[..., 0] for part in (_next_rows(below), main, _previous_rows(above))]
        by_rhs = ops.TridiagonalSolve(
            ops.Pack(turned, axis=-2), grad, self.partial_pivoting, self.perturb_singular
        )
        sums = [ops.Sum(rows * by_rhs, -1) for rows in (_next_rows(x), x, _previous_rows(x))]
        return -ops.Pack(sums, axis=-2), by_rhs


@op("BandedTriangularSolve", "matrix: T, rhs: T", "output: T")
class BandedTriangularSolve(Decomposed):
    """MatrixTriangularSolve, given the diagonals of the triangle that are not zero."""

    lower: bool = True
    adjoint: bool = False
    T: DType = one_of(dtypes.float16, _WIDE)

    def decompose(self, bands: Tensor, rhs: Tensor) -> Tensor:
        bands.shape.with_rank_at_least(2, "the matrix")
        dims = ops.Shape(bands)
        count, size = dims[-2], dims[-1]
        rows = ops.Range(0, size, 1)[:, None]
        band = rows - ops.Transpose(rows, [1, 0]) + (0 if self.lower else count - 1)
        flat = ops.Reshape(bands, ops.ConcatV2([dims[:-2], [count * size]], 0))
        found = ops.GatherV2(flat, ops.ClipByValue(band, 0, count - 1) * size + rows, -1)
        matrix = ops.SelectV2((band >= 0) & (band < count), found, 0)
        return ops.MatrixTriangularSolve(matrix, rhs, self.lower, self.adjoint)
