"""Optimizes a small graph, and checks that its answers stay."""

from collections import Counter

import numpy as np

import graphrt as rt
from graphrt.ir import nest
from tests.support import assert_same

SPECIALS = np.array([np.nan, np.inf, -np.inf, -0.0, 0.0, 1.0, -2.5, 7.0], np.float32)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def types_in(graph):
    """How many nodes there are of each type that does work."""
    idle = ("Const", "Identity", "IdentityN", "Placeholder")
    return dict(Counter(op.type for op in graph if op.type not in idle))


def only(graph, op_type):
    (found,) = (op for op in graph if op.type.removeprefix("Stateless") == op_type)
    return found


def run_plainly(graph, fetches, feeds):
    return rt.Session(graph, optimize=False).run(fetches, feeds)


def optimized(build, *arrays, shapes=None, passes=None, tolerance=0.0):
    """The optimized graph of `build(*placeholders)`, which gives the same on `arrays`."""
    arrays = [np.asarray(array) for array in arrays]
    shapes = shapes or [array.shape for array in arrays]
    with rt.Graph() as graph:
        inputs = [rt.placeholder(a.dtype, shape) for a, shape in zip(arrays, shapes, strict=True)]
        fetches = [tensor.name for tensor in nest.flatten(build(*inputs))]
    feeds = {tensor.name: array for tensor, array in zip(inputs, arrays, strict=True)}
    result = rt.optimize(graph, fetches, list(feeds), passes)
    actual, expected = run_plainly(result, fetches, feeds), run_plainly(graph, fetches, feeds)
    assert_same(actual, expected, tolerance)
    for got, wanted in zip(actual, expected, strict=True):
        if not tolerance and np.asarray(wanted).dtype.kind == "f":
            assert (np.signbit(got) == np.signbit(wanted))[wanted == 0].all()
    return result
