"""The bounds of docs/accuracy.md, on a sample; benchmarks/accuracy.py tries every float."""

import itertools

import numpy as np
import pytest

from benchmarks.accuracy import (
    FUNCTIONS,
    errors_in_ulp,
    every_float,
    random_doubles,
    widened,
    worst_error,
)
from graphrt import ops
from tests.support import run

pytestmark = pytest.mark.parametrize("dtype", ["float32", "float64"])

# Where a function changes its method, overflows or underflows.
LANDMARKS = {
    "float32": [3.873, 9.194, 87.33654, 88.72284, 2**24],
    "float64": [5.92, 26.543258454250978, 708.3964185322641, 709.782712893384, 710.4758600739439],
}


def neighbours(values, dtype, reach=40):
    bits = np.asarray(values, dtype).view(dtype.replace("float", "int"))
    near = (bits[:, None] + np.arange(-reach, reach, dtype=bits.dtype)).reshape(-1).view(dtype)
    return np.concatenate([near, -near])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_bound_holds(name, dtype):
    if dtype == "float32":
        usual = np.random.default_rng(0).normal(0, 3, 30_001).astype(dtype)
        samples, step = [*every_float(40_009), usual], 13
    else:
        samples, step = [*random_doubles(16_000)], 130
    info = np.finfo(dtype)
    landmarks = [0, info.tiny, 0.5, 1, 2, 3, 65536, info.max, np.inf, *LANDMARKS[dtype]]
    quarter_turns = neighbours(np.arange(1, 40_000, step) * np.pi / 2, dtype, reach=1)
    samples += [neighbours(landmarks, dtype), quarter_turns]
    error, at = worst_error(FUNCTIONS[name], dtype, samples)
    assert error <= getattr(FUNCTIONS[name], dtype), at


def test_pow_of_two_tensors(dtype):
    rng, info = np.random.default_rng(1), np.finfo(dtype)
    special = [0, 0.5, 1, 2, 3, 2.5, 0.5 / info.eps + 1, 2 / info.eps, 1e30, np.inf, np.nan]
    pairs = np.array(
        list(itertools.product([*special, *np.negative(special, dtype=float)], repeat=2))
    )
    x = np.exp(rng.normal(0, 1, 50_000) * 10.0 ** rng.uniform(-6, 1, 50_000))
    y = rng.uniform(-1.07, 1.07, x.size) * np.log(info.max) / np.log(x)
    x, y = np.array([*pairs[:, 0], *x], dtype), np.array([*pairs[:, 1], *y], dtype)
    with np.errstate(all="ignore"):
        exact = np.power(widened(x), widened(y))
    assert errors_in_ulp(run(ops.Pow, x, y), exact).max() <= getattr(FUNCTIONS["Pow(x,2.7)"], dtype)


@pytest.mark.parametrize("function", [ops.Tanh, ops.Erf, ops.Sigmoid, ops.Sin, ops.Cos])
def test_bounded_functions_stay_within_one(function, dtype):
    near_peaks = neighbours(np.arange(99) * np.pi / 2 + 1e-9, dtype)
    x = np.concatenate([np.linspace(-40, 40, 200_001, dtype=dtype), near_peaks])
    assert np.abs(run(function, x)).max() == 1


def test_exact_points(dtype):
    zero, one = np.zeros(3, dtype), np.ones(3, dtype)
    assert (run(ops.Exp, zero) == 1).all() and (run(ops.Cos, zero) == 1).all()
    assert (run(ops.Sigmoid, zero) == 0.5).all() and (run(ops.Erfc, zero) == 1).all()
    assert (run(ops.Log, one) == 0).all() and (run(ops.Pow, 7 * one, zero) == 1).all()


def test_whole_powers_that_a_float_holds_are_exact(dtype):
    x, y = np.meshgrid(np.arange(-10, 11), np.arange(8 if dtype == "float32" else 17))
    np.testing.assert_array_equal(run(ops.Pow, x.astype(dtype), y.astype(dtype)), x**y * 1.0)
