"""Cases for factorizations, systems of equations and diagonals."""

import numpy as np

from graphrt import ops
from tools.fuzz.kernels.draws import chance, data, ints, number, pick, small
from tools.fuzz.kernels.nodes import Case, Node

_ALIGNMENTS = "LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT"


def _batch(rng):
    return [pick(rng, 1, 2, 3, 7) for _ in range(number(rng, 0, 2))]


def _dominant(noise, diagonal):
    """A matrix that stays well conditioned, however its finite elements are spoiled."""
    return ops.MatrixSetDiag(ops.Tanh(noise) * 0.004, ops.Tanh(diagonal) * 0.01 + 1.0)


def systems(rng):
    batch, dtype = _batch(rng), pick(rng, "float32", "float64")
    size = number(rng, 1, pick(rng, 4, 12, 40, 140))
    matrix = Node(
        _dominant, small(rng, [*batch, size, size], dtype), small(rng, [*batch, size], dtype)
    )
    rhs = small(rng, [*batch, size, number(rng, 1, pick(rng, 3, 80))], dtype)
    swapped = Node("ReverseV2", matrix, np.int32([-2]))
    lower, adjoint = chance(rng), chance(rng)
    node = pick(
        rng,
        Node("Cholesky", matrix),
        Node(pick(rng, "Lu", "MatrixDeterminant", "LogMatrixDeterminant"), swapped),
        Node("MatrixInverse", swapped, adjoint=adjoint),
        Node("MatrixSolve", swapped, rhs, adjoint=adjoint),
        Node("MatrixTriangularSolve", matrix, rhs, lower=lower, adjoint=adjoint),
    )
    return Case(node, tolerance=1e-4)


def diagonals(rng):
    rows, columns = (number(rng, 1, pick(rng, 4, 90)) for _ in "yx")
    matrices = data(rng, [*_batch(rng), rows, columns])
    lower, upper = sorted(number(rng, 1 - rows, columns - 1) for _ in "lu")
    k, align = np.int32(pick(rng, lower, [lower, upper])), pick(rng, *_ALIGNMENTS)
    padding, other = (
        data(rng, [], matrices.dtype.name),
        data(rng, matrices.shape, matrices.dtype.name),
    )
    band = Node("MatrixDiagPartV3", matrices, k, padding, align=align)
    sizes = (np.int32(pick(rng, size, -1)) for size in (rows, columns))
    counts = ints(rng, [number(rng, -1, rows), number(rng, -1, columns)])
    return Case(
        band,
        Node("MatrixDiagV3", band, k, *sizes, padding, align=align),
        Node("MatrixSetDiagV3", other, band, k, align=align),
        Node("MatrixBandPart", matrices, *counts),
    )


DRAWS = [*[systems] * 3, *[diagonals] * 2]
