"""Factorizations and solutions run natively, side by side in lanes and in panels."""

import numpy as np
import pytest

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from tests.support import check_kernel, run

TOLERANCES = {np.float32: 3e-5, np.float64: 1e-12}
SHAPES = [((), 1), ((), 2), ((), 3), ((37,), 3), ((3, 7), 5), ((19,), 17), ((), 23), ((3,), 70)]
SHAPES += [((), 261)]
each_dtype = pytest.mark.parametrize("dtype", TOLERANCES)


def positive(batch, size, dtype):
    noise = np.random.default_rng(size).normal(size=(*batch, size, size))
    return (np.eye(size) + 0.1 * noise @ noise.mT / size).astype(dtype)


def shuffled(batch, size, dtype):
    """Well conditioned, but only with pivots that differ from matrix to matrix."""
    rng = np.random.default_rng(size)
    matrices = np.eye(size) + 0.2 * rng.normal(size=(*batch, size, size)) / size**0.5
    order = rng.random((*batch, size, 1)).argsort(-2)
    return np.take_along_axis(matrices, order, -2).astype(dtype)


def sides(batch, size, columns, dtype):
    return np.random.default_rng(columns).normal(size=(*batch, size, columns)).astype(dtype)


@each_dtype
@pytest.mark.parametrize(("batch", "size"), SHAPES)
def test_cholesky_reads_only_the_lower_triangle(batch, size, dtype):
    matrices = positive(batch, size, dtype) + np.triu(np.full((size, size), np.nan, dtype), 1)
    check_kernel(ops.Cholesky, matrices, tolerance=TOLERANCES[dtype], threads=3)


@each_dtype
@pytest.mark.parametrize(("batch", "size"), SHAPES)
def test_what_follows_from_lu(batch, size, dtype):
    def build(a, few, many):
        factors = [*ops.Lu(a), ops.Lu(a, output_idx_type=np.int64)[1]]
        sign, logarithm = ops.LogMatrixDeterminant(a)
        inverses = [ops.MatrixInverse(a, adjoint=adjoint) for adjoint in (False, True)]
        solutions = [ops.MatrixSolve(a, few), ops.MatrixSolve(a, many, adjoint=True)]
        return [*factors, ops.MatrixDeterminant(a), sign, logarithm + 1, *inverses, *solutions]

    rhs = (sides(batch, size, columns, dtype) for columns in (2, 83))
    check_kernel(build, shuffled(batch, size, dtype), *rhs, tolerance=TOLERANCES[dtype], threads=3)


@each_dtype
@pytest.mark.parametrize(
    ("batch", "rhs_batch", "size", "columns"),
    [((), (), 3, 1), ((5, 1), (7,), 4, 3), ((), (3,), 50, 70), ((2,), (), 253, 35)],
)
def test_triangular_solve(batch, rhs_batch, size, columns, dtype):
    def build(a, rhs):
        return [
            ops.MatrixTriangularSolve(a, rhs, lower=lower, adjoint=adjoint)
            for lower in (False, True)
            for adjoint in (False, True)
        ]

    matrices = positive(batch, size, dtype) + sides(batch, size, size, dtype) / dtype(4 * size)
    rhs = sides(rhs_batch, size, columns, dtype)
    check_kernel(build, matrices, rhs, tolerance=TOLERANCES[dtype], threads=3)


def test_answers_do_not_depend_on_threads():
    def build(a, b):
        return [ops.Cholesky(a), ops.MatrixInverse(b)]

    matrices = positive((2,), 300, np.float64), sides((2,), 300, 300, np.float64)
    alone = run(build, *matrices, threads=1)
    for threads in 2, 5:
        np.testing.assert_array_equal(run(build, *matrices, threads=threads), alone)


@pytest.mark.parametrize("size", [3, 200])
@pytest.mark.parametrize("flaw", [0, np.nan])
def test_a_singular_matrix_is_refused(size, flaw):
    matrix = shuffled((), size, np.float64)
    matrix[size // 2] *= flaw
    with pytest.raises(InvalidArgumentError, match="not invertible"):
        run(ops.MatrixInverse, matrix, threads=3)
    np.testing.assert_array_equal(run(ops.MatrixDeterminant, matrix), flaw)


@pytest.mark.parametrize("size", [3, 200])
def test_only_the_matrix_that_is_not_positive_gives_nan(size):
    matrices = positive((2,), size, np.float64)
    matrices[1, size // 2, size // 2] = -1
    factors = run(ops.Cholesky, matrices, threads=3)
    assert np.isnan(factors).any(axis=(1, 2)).tolist() == [False, True]


def test_a_determinant_may_pass_out_of_range_on_the_way():
    matrix = np.diag([1e300, 1e300, -1e-300, 1e-300, 2])
    check_kernel(lambda a: [ops.MatrixDeterminant(a)], matrix, tolerance=1e-12)
    check_kernel(lambda a: list(ops.LogMatrixDeterminant(a)), matrix[:2, :2], tolerance=1e-12)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3), (2, 0, 0)])
def test_empty_matrices(shape):
    assert run(ops.MatrixInverse, np.zeros(shape)).shape == shape
