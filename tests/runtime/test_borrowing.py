"""Ops that run in NumPy read feeds and the arena in place, and leave nothing that points there."""

import gc
import tracemalloc

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops

ROWS = np.arange(1 << 18, dtype=np.float32).reshape(512, 512)


@pytest.mark.parametrize("source", [lambda x: x, lambda x: ops.Reshape(-x, [512, 512])])
def test_input_is_not_copied(source):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32)
        y = ops.DiagPart(source(x))
    call = rt.Session(graph).make_callable(y, [x])
    call(ROWS)
    tracemalloc.start()
    try:
        result, (_, peak) = call(ROWS), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert np.array_equal(abs(result), ROWS.diagonal())
    assert peak < ROWS.nbytes / 4


@pytest.mark.parametrize("source", [lambda x: x, ops.Neg])
def test_result_that_is_a_view_outlives_the_input(source):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [512, 512])
        variable = rt.Variable(ROWS)
        assign = variable.assign(ops.Roll(source(x), np.int32([]), np.int32([])))
        many_axes = ops.Reshape(source(x), [1] * 9 + [512, 512])
        other = rt.Variable(np.zeros(many_axes.shape, np.float32))
        assigns = [assign, other.assign(many_axes)]
    session, fed = rt.Session(graph, optimize=False), ROWS.copy()
    session.run(assigns, {x: fed})
    fed[:] = 0
    for value in session.run([variable, other]):
        assert np.array_equal(abs(value).reshape(ROWS.shape), ROWS)


@pytest.mark.parametrize("source", [lambda x: x, ops.Neg])
def test_traceback_keeps_the_inputs_readable(source):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32)
        y = ops.MatrixInverse(source(x))
    with pytest.raises(errors.InvalidArgumentError) as caught:
        rt.Session(graph).run(y, {x: np.ones((200, 300))})
    gc.collect()
    litter = [np.zeros((200, 300), np.float32) + 7 for _ in range(8)]
    (values,) = (entry.locals["values"] for entry in caught.traceback if entry.name == "_evaluate")
    assert (abs(values[0]) == 1).all()
    del litter
