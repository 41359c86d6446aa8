"""Ops that users declare with a formula."""

import math

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.optimizers import at_least, op
from tests.lowering.fusing import check_lowered, normal, weights

_erf = np.vectorize(math.erf)


@op("TestFormula", inputs="x: T, y: T", outputs="z: T")
class Chosen:
    T: rt.DType
    which: str

    def formula(self, xp, x, y):
        return {**COMPILED, **LEFT_TO_NUMPY}[self.which][1](xp, x, y)


@op("TestMean", inputs="values: N * T", outputs="mean: T")
class MeanOf:
    T: rt.DType
    N: int = at_least(1)

    def formula(self, xp, values):
        return sum(values) / self.N


@op("TestBent", inputs="x: T", outputs="y: T")
class Bent:
    T: rt.DType
    slope: float = 0.25

    def formula(self, xp, x):
        return xp.where(x < 0, x * self.slope, x)


@op("TestLookalike", inputs="x: T", outputs="y: T")
class Lookalike:
    """Its members have the names of traits."""

    T: rt.DType
    normalization: str = "softmax"
    passes_on = True

    def evaluate(self, xp, x):
        return x + 1


COMPILED = {
    "powers": ("float32", lambda xp, x, y: x**2 - 2**y + abs(x) ** 0.5 + (x * x + 1) ** -1),
    "error function": ("float64", lambda xp, x, y: xp.erf(x) * xp.pi),
    "choice of numbers": ("float32", lambda xp, x, y: x * xp.where((x > y) & ~(y == 0), 1.5, -2)),
    "bool as a number": ("float64", lambda xp, x, y: (x <= y) * y + np.float64(3) * x),
    "clip": ("int32", lambda xp, x, y: xp.clip(x ^ y, -1, 1) - xp.maximum(0, ~y)),
    "casts": ("float32", lambda xp, x, y: (x.astype(np.int32) & 1).astype(x.dtype) + y),
    "one input": ("float32", lambda xp, x, y: y),
    "compared": ("float32", lambda xp, x, y: x > y),
    "complex": ("complex64", lambda xp, x, y: xp.conj(x) * y / 3j),
}
LEFT_TO_NUMPY = {
    "unknown function": ("float32", lambda xp, x, y: xp.sinc(x) + y),
    "NumPy itself": ("float32", lambda xp, x, y: np.tanh(x) + y),
    "true division of integers": ("int32", lambda xp, x, y: x / 2 * 2 + y),
    "a fraction of an integer": ("int32", lambda xp, x, y: x * 0.5 * 2 + y),
    "complex sine": ("complex64", lambda xp, x, y: xp.sin(x) * y),
    "an array": ("float32", lambda xp, x, y: x + y * np.arange(5, dtype=np.float32)),
}


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("which", [*COMPILED, *LEFT_TO_NUMPY])
def test_a_formula_gives_numpys_answer(which, optimize):
    dtype, formula = {**COMPILED, **LEFT_TO_NUMPY}[which]
    a, b = (normal(4, 1) * 3).astype(dtype), (normal(5) * 3).astype(dtype)
    with rt.Graph() as graph:
        x, y = rt.placeholder(dtype, [None, 1]), rt.placeholder(dtype, [5])
        z = ops.TestFormula(x, y, which=which)
    assert z.shape == [None, 5]
    session = rt.Session(graph, optimize=optimize)
    expected = _erf(a) * np.pi if which == "error function" else formula(np, a, b)
    found = session.run(z, {x: a, y: b})
    assert found.dtype == dtype and found.shape == (4, 5)
    np.testing.assert_allclose(found, np.broadcast_to(expected, (4, 5)).astype(dtype), 1e-5, 1e-6)
    kinds = {step.kind for step in session.plan(z, [x, y]).steps} - {"control"}
    assert kinds == {"native" if which in COMPILED else "reference"}


def test_it_is_fused_with_its_neighbours():
    check_lowered(lambda a, b: ops.Exp(ops.TestMean([-a, b, a])), normal(9, 4), normal(4), steps=1)


def test_it_is_a_products_epilogue_if_it_computes_one():
    check_lowered(lambda x: ops.TestBent(x @ weights(7, 5), slope=0.5), normal(9, 7), steps=1)


def test_its_shape_error_names_the_node():
    with rt.Graph() as graph:
        x, y = rt.placeholder(rt.float32, None), rt.placeholder(rt.float32, None)
        z = -ops.TestMean([x, y], name="mine")
    with pytest.raises(rt.errors.InvalidArgumentError, match=r"'mine' \(TestMean\)"):
        rt.Session(graph).run(z, {x: normal(3), y: normal(4)})


def test_a_users_members_are_not_taken_for_traits():
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [2])
        y = ops.TestLookalike(x)
    assert rt.Session(graph).run(y, {x: [1, 2]}).tolist() == [2, 3]
