import math
import sys
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import graphrt as rt
from graphrt import ops
from graphrt.errors import UnimplementedError
from tests.ops.direct import INF, NAN, assert_same, run

rng = np.random.default_rng(0)


def between(low, high):
    return rng.uniform(low, high, 300)


def decades(low, high):
    return 10 ** between(low, high)


@pytest.mark.parametrize(
    ("name", "expected", "inputs"),
    [
        ("Lgamma", special.gammaln, [between(-30, 30)]),
        ("Lgamma", special.gammaln, [decades(-200, 200)]),
        ("Digamma", special.digamma, [between(-30, 30)]),
        ("Polygamma", special.polygamma, [between(0, 20).round(), decades(-2, 3)]),
        ("Zeta", special.zeta, [1 + decades(-3, 1.5), decades(-2, 4)]),
        ("Zeta", special.zeta, [between(2, 9).round(), -decades(-8, 1)]),
        ("Igamma", special.gammainc, [decades(-2, 2), decades(-2, 2)]),
        ("Igammac", special.gammaincc, [decades(-2, 2), decades(-2, 2)]),
        ("Betainc", special.betainc, [decades(-2, 2), decades(-2, 2), between(0, 1)]),
        ("Erfinv", special.erfinv, [between(-1, 1)]),
        ("Erfinv", special.erfinv, [decades(-100, 0)]),
        ("Ndtri", special.ndtri, [between(0, 1)]),
        ("Ndtri", special.ndtri, [decades(-300, 0)]),
        ("BesselI0", special.i0, [between(-50, 50)]),
        ("BesselI0e", special.i0e, [between(-50, 50)]),
        ("BesselI1e", special.i1e, [between(-50, 50)]),
    ],
)
def test_our_own_functions_agree_with_scipy(name, expected, inputs):
    assert_allclose(run(name, *inputs), expected(*inputs), rtol=2e-11)


@pytest.mark.parametrize(
    ("name", "inputs", "expected"),
    [
        ("Lgamma", [[1, 2, 0, -3, INF, NAN]], [0, 0, INF, INF, INF, NAN]),
        ("Digamma", [[0, -3, INF]], [-INF, NAN, INF]),
        ("Zeta", [[1, 0.5, 2, 3, 2.5], [2, 2, -1, -1, -0.5]], [INF, NAN, INF, NAN, NAN]),
        ("Igamma", [[2.0, 2, -1, 2], [0, INF, 1, -1]], [0, 1, NAN, NAN]),
        ("Igammac", [2.0, [0, INF, -1]], [1, 0, NAN]),
        ("Betainc", [2.0, 3.0, [0, 1, 1.5]], [0, 1, NAN]),
        ("Betainc", [[0.0, 2, 0], [2.0, 0, 0], 0.3], [1, 0, NAN]),
        ("Erfinv", [[-1, -0.0, 1, 2]], [-INF, -0.0, INF, NAN]),
        ("Ndtri", [[0, 0.5, 1, -1]], [-INF, 0, INF, NAN]),
        ("BesselK0", [[-1.0, 0]], [INF, INF]),
    ],
)
def test_poles_and_ends(name, inputs, expected):
    assert_same(run(name, *inputs), expected)


def test_without_scipy_only_the_rarest_are_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.special", None)
    assert run("Lgamma", 1.0) == 0
    with pytest.raises(UnimplementedError, match=r"graphrt\[special\]"):
        run("BesselJ0", 1.0)


def within_spread(mean, spread):
    return mean + spread * np.float64([-4, -1, -0.01, 0, 0.3, 2, 4])


@pytest.mark.parametrize("a", [999.0, 1000.0, 3e4, 1e7, 1e12, 1e20])
def test_incomplete_gamma_of_large_parameters(a):
    x, a = within_spread(a, a**0.5), np.float64(a)
    assert_allclose(run("Igamma", a, x), special.gammainc(a, x), rtol=1e-10)
    assert_allclose(run("Igammac", a, x), special.gammaincc(a, x), rtol=1e-10)
    assert run("Igamma", a, np.float64([0, a / 1e3, a * 1e3, INF])).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("a", "b"), [(999, 2e3), (1e3, 1e3), (1e10, 1e10), (1e4, 1e15), (1e9, 1e4), (30, 1e18)]
)
def test_incomplete_beta_of_large_parameters(a, b):
    a, b = np.float64([a, b])
    x = within_spread(a / (a + b), (a * b / (a + b) ** 3) ** 0.5)
    assert_allclose(run("Betainc", a, b, x), special.betainc(a, b, x), rtol=1e-9)


def test_incomplete_beta_where_its_fraction_starts_at_zero():
    a, b, x = np.float64([3, 2.0**70, 2.0**-68])
    assert_allclose(run("Betainc", a, b, x), special.gammainc(3, 4), rtol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("a", [2.0**24, 2.0**50])
def test_gradients_of_large_parameters(dtype, a):
    """At its peak, each density is that of a normal distribution."""
    x, half = rt.constant(dtype(a)), rt.constant(dtype(0.5))
    with rt.GradientTape() as tape:
        tape.watch([x, half])
        total = ops.Igamma(dtype(a), x) + ops.Betainc(dtype(a), dtype(a), half)
    found = [float(grad) for grad in tape.gradient(total, [x, half])]
    assert_allclose(found, [(2 * np.pi * a) ** -0.5, (4 * a / np.pi) ** 0.5], rtol=1e-6)


def test_polygamma_of_an_order_whose_factorial_overflows():
    terms = sum(Fraction(math.factorial(200), k**201) for k in range(100, 140))
    assert_allclose(run("Polygamma", np.float64(200), np.float64(100)), -float(terms), rtol=1e-11)
