"""An extreme moves ahead of an increasing function only where that keeps the answer."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.lowering.fusing import check_lowered, normal


@pytest.mark.parametrize("function", [ops.Sigmoid, ops.Tanh, ops.Exp])
@pytest.mark.parametrize("extreme", [ops.Max, ops.Min])
def test_the_function_is_applied_to_the_extremes(function, extreme):
    x = normal(9, 20)
    x[:3, 4] = np.nan, np.inf, -np.inf
    check_lowered(lambda x: extreme(function(x), 1, keep_dims=True), x, steps=2)


def test_an_extreme_of_nothing_stays_infinite():
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [2, None])
        y = ops.Max(ops.Sigmoid(x), 1)
    assert rt.Session(graph).run(y, {x: np.zeros((2, 0), np.float32)}).tolist() == [-np.inf] * 2
