"""Products, Einsum, decompositions and Fourier transforms."""

import numpy as np
import pytest

from graphrt.errors import InvalidArgumentError
from graphrt.ir.dtypes import complex128, float64, int32
from graphrt.ir.equations import parse_equation
from tests.ops.direct import NAN, assert_same, infer, run, unknown


def sample(*shape):
    real, imaginary = np.random.default_rng(shape).normal(size=(2, *shape))
    return real + 1j * imaginary


def adjoint(matrices, wanted=True):
    return matrices.conj().mT if wanted else matrices


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, atol=1e-10)


def test_products():
    a, b = sample(3, 2), sample(4, 3)
    assert_close(run("MatMul", a, b, transpose_a=True, transpose_b=True), a.T @ b.T)
    x, y = sample(2, 1, 3, 2), sample(5, 3, 4)
    assert_close(run("BatchMatMulV2", x, y, adj_x=True), adjoint(x) @ y)
    assert_same(run("MatMul", np.ones((1, 0)), np.ones((0, 2))), [[0, 0]])
    assert_same(run("BatchMatMulV3", np.int8([[100]]), np.int8([[100]]), Tout=int32), [[10000]])
    assert_same(run("Cross", [1, 0, 0], [0, 1, 0]), [0, 0, 1])
    assert infer("BatchMatMulV2", unknown([None, 1, 2, 3]), unknown([5, None, 4])).shape == [
        None,
        5,
        2,
        4,
    ]


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk->ki", [(2, 3), (3, 4)]),
        ("...ij,j...->i...", [(5, 1, 2, 3), (3, 4)]),
        ("iij->j", [(3, 3, 2)]),
        (",a->a", [(), (2,)]),
        ("ab,bc->", [(2, 0), (0, 3)]),
    ],
)
def test_einsum_agrees_with_numpy(equation, shapes):
    inputs = tuple(np.asarray(sample(*shape)) for shape in shapes)
    assert_close(run("Einsum", inputs, equation=equation), np.einsum(equation, *inputs))


def test_einsum_repeats_an_output_label_as_a_diagonal():
    assert_same(run("Einsum", ([1, 2],), equation="i->ii"), [[1, 0], [0, 2]])


def test_an_equation_expands_to_one_label_an_axis():
    equation = parse_equation("...i,i...->...")
    assert equation.expand([3, 2]) == (((-2, -1, "i"), ("i", -1)), (-2, -1))
    assert equation.expand([None, 2]) is None
    assert infer("Einsum", (unknown(), unknown([3, 4])), equation="ij,jk->ik").shape == [None, 4]


@pytest.mark.parametrize(
    ("equation", "cause"),
    [
        ("ij,jk", "cannot be read"),
        ("i.j,jk->i", "cannot be read"),
        ("ij->i", "has 1 inputs"),
        ("ij,jk->z", "no input has"),
        ("ijk,jk->i", "rank 3"),
        ("ij,ik->j", "labelled 'i'"),
        ("...j,jk->k", "the output has no"),
    ],
)
def test_bad_equations(equation, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        run("Einsum", (np.ones((1, 3)), np.ones((3, 4))), equation=equation)


@pytest.fixture(params=[(2, 4, 4), (1, 1), (0, 3, 3), (2, 0, 0)], ids=str)
def square(request):
    return sample(*request.param)


def test_factors_multiply_back(square):
    identity = np.eye(square.shape[-1])
    factors, order = run("Lu", square)
    shuffled = np.take_along_axis(square, order[..., None], -2)
    assert_close((np.tril(factors, -1) + identity) @ np.triu(factors), shuffled)
    root = run("MatrixSquareRoot", square)
    assert_close(root @ root, square)
    positive = square @ adjoint(square) + identity
    lower = run("Cholesky", np.tril(positive))
    assert_close(lower @ adjoint(lower), positive)
    values, vectors = run("SelfAdjointEigV2", np.tril(positive))
    assert_close(vectors * values[..., None, :] @ adjoint(vectors), positive)
    sign, logarithm = run("LogMatrixDeterminant", square)
    assert_close(run("MatrixDeterminant", square), sign * np.exp(logarithm))


@pytest.mark.parametrize("flip", [False, True])
def test_solutions_solve(square, flip):
    rhs = sample(*square.shape[:-1], 2)
    assert_close(adjoint(square, flip) @ run("MatrixSolve", square, rhs, adjoint=flip), rhs)
    assert_close(adjoint(square, flip) @ run("MatrixInverse", square, adjoint=flip) @ rhs, rhs)
    for lower, triangle in ((True, np.tril), (False, np.triu)):
        solution = run("MatrixTriangularSolve", square, rhs, lower=lower, adjoint=flip)
        assert_close(adjoint(triangle(square), flip) @ solution, rhs)


@pytest.mark.parametrize("shape", [(5, 3), (3, 5)])
@pytest.mark.parametrize("flag", [False, True])
def test_rectangular_matrices(shape, flag):
    a, rhs = sample(*shape), sample(shape[0], 2)
    q, r = run("Qr", a, full_matrices=flag)
    assert_close(q @ np.triu(r), a)
    s, u, v = run("Svd", a, full_matrices=flag)
    assert_close(u[:, :3] * s @ adjoint(v[:, :3]), a)
    assert_close(run("Svd", a, compute_uv=False)[0], s)
    assert_close(run("MatrixSolveLs", a, rhs, np.float64(0), fast=flag), np.linalg.pinv(a) @ rhs)


def test_awkward_matrices():
    for defective in (np.array([[3.0, 1], [-1, 5]]), 4 * np.eye(4) + np.eye(4, k=-1)):
        root = run("MatrixSquareRoot", defective)
        assert_close(root @ root, defective)
    assert_same(run("MatrixSquareRoot", [[-1.0]]), [[NAN]])
    assert_same(run("Cholesky", [[[4.0]], [[-1.0]]]), [[[2]], [[NAN]]])
    assert_same(run("Svd", [[[NAN]], [[-2.0]]])[0], [[NAN], [2]])


@pytest.mark.parametrize(("rank", "suffix"), [(1, ""), (2, "2D"), (3, "3D")])
def test_fourier_transforms(rank, suffix):
    signal = sample(2, 3, 4, 5)
    expected = signal
    for axis in range(-rank, 0):
        k = np.arange(signal.shape[axis])
        waves = np.exp(-2j * np.pi * np.outer(k, k) / len(k))
        expected = np.moveaxis(np.moveaxis(expected, axis, -1) @ waves, -1, axis)
    assert_close(run(f"FFT{suffix}", signal), expected)
    assert_close(run(f"IFFT{suffix}", expected), signal)
    lengths = [3, 4, 3][-rank:]
    half = run(f"RFFT{suffix}", signal.real, lengths, Tcomplex=complex128)
    assert_close(half, run(f"FFT{suffix}", signal.real[..., :3] + 0j)[..., :2])
    assert_close(run(f"IRFFT{suffix}", half, lengths, Treal=float64), signal.real[..., :3])
    assert run(f"RFFT{suffix}", signal.real, [0] * rank).size == 0


@pytest.mark.parametrize(
    ("name", "inputs", "cause"),
    [
        ("MatMul", [np.ones((2, 3)), np.ones((2, 3))], "3 columns, but the right one has 2"),
        ("BatchMatMul", [np.ones((1, 2, 2)), np.ones((3, 2, 2))], "batch shapes"),
        ("Cholesky", [np.ones((2, 3))], "rows and columns"),
        ("MatrixInverse", [np.ones((2, 2))], "not invertible"),
        ("Lu", [np.ones((2, 2))], "not invertible"),
        ("MatrixSolve", [np.eye(2), np.ones((3, 1))], "numbers of rows"),
        ("MatrixSolveLs", [np.ones((3, 2)), np.ones((3, 1)), np.float64(0)], "full rank"),
        ("RFFT", [[1.0, 2.0], [4]], "needs 4"),
        ("RFFT", [[1.0, 2.0], [-1]], "negative"),
    ],
)
def test_bad_input(name, inputs, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        run(name, *inputs)
