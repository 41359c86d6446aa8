"""Random nodes of the random ops."""

import numpy as np

import graphrt as rt
from tools.fuzz.kernels.draws import ints, number, pick, shape
from tools.fuzz.kernels.nodes import Case, Node


def _seed(rng):
    return ints(rng, rng.integers(-9, 9, 2))


def _drawn(rng, stateful, stateless, first, rest=(), **attrs):
    """A node with any of the sources of a stream that it has a version for."""
    key, counter = (rng.choice(np.uint64([0, 5, 2**32 - 1, 2**64 - 2]), n) for n in (1, 2))
    source = number(rng, 0, 1 if stateful == "Multinomial" else 2)
    if source == 0:
        return Node(stateful, *first, *rest, seed=number(rng, 1, 99), seed2=7, **attrs)
    seeds = [_seed(rng)] if source == 1 else [key, counter, np.int32(pick(rng, 1, 3))]
    return Node(stateless + "V2" * (source == 2), *first, *seeds, *rest, **attrs)


def uniform(rng):
    dims, dtype = ints(rng, shape(rng, 0, 3)), pick(rng, *rt.ir.dtypes.FLOAT)
    return Case(_drawn(rng, "RandomUniform", "StatelessRandomUniform", [dims], dtype=dtype))


def normal(rng):
    dims, dtype = ints(rng, shape(rng, 0, 3)), pick(rng, rt.float32, rt.float64)
    node = _drawn(rng, "RandomStandardNormal", "StatelessRandomNormal", [dims], dtype=dtype)
    return Case(node, tolerance=1e-6)


def integers(rng):
    dims, bounds = ints(rng, shape(rng, 0, 3)), ints(rng, np.sort(rng.integers(-99, 2**31, 2)))
    return Case(_drawn(rng, "RandomUniformInt", "StatelessRandomUniformInt", [dims], bounds))


def categories(rng):
    logits = rng.normal(size=shape(rng, 2, 2, 1)).astype(pick(rng, "f", "d"))
    arguments = [logits, np.int32(pick(rng, 0, 1, 3, 200))]
    return Case(_drawn(rng, "Multinomial", "StatelessMultinomial", arguments))


def key_and_counter(rng):
    return Case(Node("StatelessRandomGetKeyCounter" + pick(rng, "", "Alg"), _seed(rng)))


DRAWS = [uniform, normal, integers, categories, key_and_counter]
