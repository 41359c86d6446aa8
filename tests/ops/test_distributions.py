"""Distributions with parameters, and the rarer mathematics, against values from TensorFlow."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.ops.direct import normal, run

SEED = [3, 4]
CASES = [
    (
        "StatelessRandomGammaV2",
        [[2, 3], SEED, np.float32([0.5, 1, 30])],
        {},
        [[0.0436, 0.07936, 48.39664], [0.25567, 0.79344, 33.22035]],
    ),
    (
        "StatelessRandomPoisson",
        [[2, 3], SEED, np.float32([0, 4, 77])],
        {"dtype": "int32"},
        [[0, 5, 65], [0, 3, 93]],
    ),
    (
        "StatelessRandomBinomial",
        [[2, 3], SEED, np.float64([9, 100, 400]), np.float64([0.3, 0.5, 0.9])],
        {},
        [[4, 58, 368], [5, 51, 358]],
    ),
    (
        "StatelessParameterizedTruncatedNormal",
        [[2, 3], SEED, 0.0, 1.0, [-2, 0.5, 2.0], [2, 0.9, 9.0]],
        {},
        [[-0.17393, 0.80954, 2.79293], [1.67235, 0.89237, 2.5683]],
    ),
    ("RandomGamma", [[3], 2.0], {"seed": 1, "seed2": 2}, [0.35619, 1.04417, 1.80448]),
    ("RandomPoissonV2", [[4], 20.0], {"seed": 1, "seed2": 2}, [19, 22, 16, 17]),
    (
        "ParameterizedTruncatedNormal",
        [[3], 0.0, 1.0, -1.0, 3.0],
        {"seed": 1, "seed2": 2},
        [0.8397, 1.23584, 2.06379],
    ),
    ("RandomIndexShuffle", [[0, 1, 2, 3], [1, 2, 3], 3], {}, [2, 0, 3, 1]),
    ("RandomIndexShuffle", [[0, 1], [1, 2, 3], 999_999], {}, [27350, 97223]),
    ("SobolSample", [3, 2, 4], {}, [[0.875, 0.875, 0.125], [0.625, 0.125, 0.875]]),
    ("IgammaGradA", [[0.5, 2, 40.0], [0.1, 9, 41.0]], {}, [-0.82294, -0.00233, -0.06167]),
    ("RandomGammaGrad", [[0.5, 2, 40.0], [0.1, 9, 41.0]], {}, [0.50977, 2.09392, 1.01662]),
    ("Expint", [[0.5, 3.0]], {}, [0.45422, 9.93383]),
    (
        "TridiagonalSolve",
        [[[1, 2, 9.0], [0, 1, 3.0], [9, 4, 1.0]], [[1.0], [2.0], [3.0]]],
        {},
        [[-0.08333], [1.0], [0.66667]],
    ),
    (
        "TridiagonalMatMul",
        [[[1, 9.0]], [[2, 3.0]], [[9, 4.0]], [[1.0], [2.0]]],
        {},
        [[4.0], [10.0]],
    ),
    (
        "BandedTriangularSolve",
        [[[2, 4, 1.0], [9, 1, 3.0]], [[1.0], [2.0], [3.0]]],
        {},
        [[0.5], [0.375], [1.875]],
    ),
    ("MatrixLogarithm", [np.complex64([[2, 1], [0, 2]])], {}, [[0.69315, 0.5], [0.0, 0.69315]]),
    (
        "CholeskyGrad",
        [[[2, 0.0], [1, 3.0]], [[1, 0.0], [2, 3.0]]],
        {},
        [[0.125, 0.25], [0.25, 0.5]],
    ),
]


@pytest.mark.parametrize(("op_type", "inputs", "attrs", "expected"), CASES)
def test_values_are_tensorflows(op_type, inputs, attrs, expected):
    found = run(op_type, *inputs, exact=False, **attrs)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def test_the_exponential_undoes_the_logarithm_and_eigenvectors_are_scaled():
    x = normal(2, 4, 4) + 1j * normal(2, 4, 4, seed=1)
    np.testing.assert_allclose(run("MatrixExponential", run("MatrixLogarithm", x)), x)
    values, vectors = run("Eig", x, Tout=rt.complex128)
    np.testing.assert_allclose(x @ vectors, vectors * values[:, None])
    np.testing.assert_allclose(ops.BatchMatrixInverse(x.real), np.linalg.inv(x.real))


def test_a_generator_moves_on():
    with rt.Graph() as graph:
        state = ops.VarHandleOp(rt.int64, [3])
        start = ops.AssignVariableOp(state, np.int64([5, 6, 7]))
        drawn, skip = ops.StatefulUniform(state, 1, [3]), ops.RngSkip(state, 1, 2)
        same = ops.StatelessRandomUniformV2([3], np.uint64([7]), np.uint64([5 + 512, 6]), 1)
    session = rt.Session(graph)
    session.run(start)
    session.run(skip)
    np.testing.assert_array_equal(*session.run([drawn, same]))


def test_gradients_of_samples_are_those_of_their_means():
    with rt.Graph() as graph:
        alpha, mean = rt.constant(np.float64([0.5, 3])), rt.constant(np.float64([0]))
        gammas = ops.StatelessRandomGammaV2([4000, 2], SEED, alpha)
        halves = ops.StatelessParameterizedTruncatedNormal([4000, 1], SEED, mean, 1, 0, np.inf)
        grads = rt.gradients([gammas / 4000, halves / 4000], [alpha, mean])
    found = np.concatenate(rt.Session(graph).run(grads))
    np.testing.assert_allclose(found, [1, 1, 1 - 2 / np.pi], atol=0.04)
