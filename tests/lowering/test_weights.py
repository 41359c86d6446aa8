"""Large weights that a graph widens or dequantizes are taken in by their products."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from tests.lowering.fusing import check_lowered, normal

DEPTH, COLUMNS = 600, 512


def codes():
    return rt.constant(np.random.default_rng(0).integers(-128, 128, (DEPTH, COLUMNS), np.int8))


def by_blocks(blocks):
    scales = ops.GatherV2(rt.constant(normal(5, COLUMNS) / 5000), blocks, 0)
    return (ops.Cast(codes() // np.int8(16), DstT=rt.float32) - 3) * scales


WEIGHTS = {
    "float16": lambda: ops.Cast(
        rt.constant(normal(DEPTH, COLUMNS).astype("e") / 99), DstT=rt.float32
    ),
    "by column": lambda: ops.Cast(codes(), DstT=rt.float32) * (normal(COLUMNS) / 5000),
    "by block": lambda: by_blocks(np.arange(DEPTH) // 128),
}


@pytest.mark.parametrize("kind", WEIGHTS)
def test_a_run_only_multiplies(kind):
    check_lowered(lambda x: x @ WEIGHTS[kind](), normal(3, DEPTH), steps=1)


@pytest.mark.parametrize("is_inside", [False, True])
def test_a_loop_takes_them_in_too(is_inside):
    with rt.Graph() as graph:
        x, outside = rt.placeholder(rt.float32, [1, DEPTH]), WEIGHTS["by column"]()

        def body(i, total):
            weights = WEIGHTS["by column"]() if is_inside else outside
            return i + 1, total + (x * ops.Cast(i, DstT=rt.float32)) @ weights

        y = rt.while_loop(lambda i, _: i < 3, body, [0, np.zeros((1, COLUMNS), "f")])[1]
    primitives = [step.primitive for step in rt.Session(graph).plan(y, [x]).steps]
    assert [p.weights.shape for p in primitives if hasattr(p, "weights")] == [(DEPTH, COLUMNS)]


def test_a_node_that_fails_is_left_to_the_run():
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [1, DEPTH])
        y = x @ by_blocks(np.arange(DEPTH) // 100)
    call = rt.Session(graph).make_callable(y, [x])
    with pytest.raises(errors.InvalidArgumentError, match="GatherV2"):
        call(normal(1, DEPTH))
