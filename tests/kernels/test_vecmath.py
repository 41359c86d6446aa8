"""The bounds of docs/accuracy.md, on a sample; benchmarks/accuracy.py tries every float."""

import itertools

import numpy as np
import pytest

from benchmarks.accuracy import FUNCTIONS, SMALLEST, errors_in_ulp, every_float, worst_error
from graphrt import ops
from tests.support import run

LANDMARKS = np.float32(
    [
        0,
        SMALLEST,
        0.5,
        1,
        2,
        3,
        3.873,
        9.194,
        87.33654,
        88.72284,
        65536,
        2**24,
        3.4028235e38,
        np.inf,
    ]
)


def neighbours(values, reach=40):
    bits = np.float32(values).view(np.int32)[:, None] + np.arange(-reach, reach, dtype=np.int32)
    near = bits.reshape(-1).view(np.float32)
    return np.concatenate([near, -near])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_bound_holds(name):
    usual = np.random.default_rng(0).normal(0, 3, 30_001).astype(np.float32)
    quarter_turns = neighbours(np.arange(1, 40_000, 13) * np.pi / 2, reach=1)
    samples = [*every_float(40_009), usual, neighbours(LANDMARKS), quarter_turns]
    error, at = worst_error(FUNCTIONS[name], samples)
    assert error <= FUNCTIONS[name].bound, at


def test_pow_of_two_tensors():
    rng = np.random.default_rng(1)
    special = [0, 0.5, 1, 2, 3, 2.5, 2**22 + 1, 2**24, 1e30, np.inf, np.nan]
    pairs = np.array(
        list(itertools.product([*special, *np.negative(special, dtype=float)], repeat=2))
    )
    x = np.exp(rng.normal(0, 1, 50_000) * 10.0 ** rng.uniform(-6, 1, 50_000))
    y = rng.uniform(-95, 95, x.size) / np.log(x)
    x, y = np.float32([*pairs[:, 0], *x]), np.float32([*pairs[:, 1], *y])
    with np.errstate(all="ignore"):
        exact = np.power(x.astype(np.float64), y.astype(np.float64))
    assert errors_in_ulp(run(ops.Pow, x, y), exact).max() <= 2.5


@pytest.mark.parametrize("function", [ops.Tanh, ops.Erf, ops.Sigmoid, ops.Sin, ops.Cos])
def test_bounded_functions_stay_within_one(function):
    x = np.concatenate(
        [np.linspace(-30, 30, 200_001), neighbours(np.arange(99) * np.pi / 2 + 1e-9)]
    )
    assert np.abs(run(function, x.astype(np.float32))).max() == 1


def test_exact_points():
    zero, one = np.zeros(3, np.float32), np.ones(3, np.float32)
    assert (run(ops.Exp, zero) == 1).all() and (run(ops.Cos, zero) == 1).all()
    assert (run(ops.Sigmoid, zero) == 0.5).all() and (run(ops.Erfc, zero) == 1).all()
    assert (run(ops.Log, one) == 0).all() and (run(ops.Pow, 7 * one, zero) == 1).all()


def test_whole_powers_that_a_float_holds_are_exact():
    x, y = (grid.astype(np.float32) for grid in np.meshgrid(np.arange(-10, 11), np.arange(8)))
    np.testing.assert_array_equal(run(ops.Pow, x, y), x.astype(np.float64) ** y)


@pytest.mark.parametrize(
    ("function", "exact", "bound"),
    [
        (ops.Exp, np.exp, 1.5),
        (ops.Log, np.log, 1.5),
        (ops.Tanh, np.tanh, 3.5),
        (ops.Sigmoid, lambda x: 1 / (1 + np.exp(-x)), 3),
    ],
)
def test_float64(function, exact, bound):
    if np.finfo(np.longdouble).nmant <= 52:
        pytest.skip("this machine has no wider float to compare with")
    rng = np.random.default_rng(0)
    anywhere = rng.integers(0, 2**64, 20_000, np.uint64).view(np.float64)
    parts = [
        anywhere,
        rng.normal(0, 2, 50_000),
        rng.uniform(-720, 720, 20_000),
        [0, np.inf, -np.inf],
    ]
    x, smallest = np.concatenate(parts), np.finfo(np.float64).smallest_normal
    with np.errstate(all="ignore"):
        x = x[~((np.abs(x) < smallest) & (x != 0))]
        found, wanted = run(function, x), exact(x.astype(np.longdouble))
        rounded = wanted.astype(np.float64)
        is_usual = np.isfinite(rounded) & (np.abs(rounded) >= smallest)
        errors = np.abs(found - wanted) / np.spacing(np.abs(rounded))
    assert errors[is_usual].max() <= bound
    np.testing.assert_allclose(found[~is_usual], rounded[~is_usual], rtol=0, atol=smallest)
