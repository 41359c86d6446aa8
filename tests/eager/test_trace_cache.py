"""What a traced function keeps, and what stays valid when it lets a trace go."""

import gc
import weakref

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.backends.cpu import selection
from graphrt.eager import trace_cache
from graphrt.ir.subgraph import all_operations

X = rt.constant(1.0)


@pytest.fixture
def three_traces(monkeypatch):
    monkeypatch.setattr(trace_cache, "MOST_TRACES", 3)


@pytest.fixture
def no_collections():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def large_constants(function):
    """The arrays in all of its plans."""
    plans = [trace._planner._latest for trace in function._traces.values()]
    ops = [op for latest in plans if latest for op in all_operations(latest[0].graph)]
    values = [op.attrs["value"] for op in ops if op.type == "Const"]
    return list({id(value): value for value in values if value.size > 1000}.values())


def test_the_least_recently_used_trace_goes(three_traces, no_collections):
    traced = []
    scale = rt.function(lambda x, n: traced.append(n) or x * n)
    scale(X, 0)
    first = weakref.ref(next(iter(scale._traces.values())))
    for n in 1, 2, 1, 3, 1, 4, 5, 1, 0:
        assert scale(X, n) == n
    assert traced == [0, 1, 2, 3, 4, 5, 0]
    assert scale.trace_count == 3 and first() is None


def test_what_came_of_a_trace_outlives_it(three_traces):
    made = []

    @rt.function
    def step(x, n):
        made.extend([] if made else [rt.Variable(2.0)])
        return made[0].assign_add(0.5) * x * n, ops.RandomUniform([], rt.float32, seed=1)

    concrete = step.get_concrete_function(X, 10)
    with rt.GradientTape() as tape:
        y, first = step(X, 10)
    for n in range(4):
        step(X, n)
    assert tape.gradient(y, made) == [10.0]
    assert concrete(X)[0] == 50.0
    again, second = step(X, 10)
    assert again == 55.0 and second != first


@pytest.mark.parametrize(
    "product",
    [
        lambda x, w, t: x @ w,
        lambda x, w, t: x @ t,
        lambda x, w, t: x @ rt.constant(w.T) * np.full(80, 2, "f"),
        lambda x, w, t: rt.cond(x[0, 0] > 0, lambda: x @ w, lambda: x),
    ],
)
def test_traces_share_their_weights_and_what_is_packed_of_them(product, no_collections):
    weights = np.random.default_rng(0).random((80, 80), "f")
    tensor = rt.constant(weights)
    function = rt.function(lambda x: product(x, weights, tensor))
    function(np.ones((8, 80), "f"))
    packed = len(selection._shared)
    for rows in range(9, 13):
        function(np.ones((rows, 80), "f"))
    assert len(large_constants(function)) == 1
    assert len(selection._shared) == packed > 0


def test_each_trace_has_an_array_as_it_was_then():
    weights = np.zeros(2000, "f")
    scale = rt.function(lambda x, n: x * weights)
    scale(X, 0)
    weights[1234] = -0.0
    assert [np.signbit(scale(X, n)).sum() for n in (0, 1, 0)] == [0, 1, 0]


def test_traces_with_arrays_of_their_own_are_bounded_in_bytes(monkeypatch, no_collections):
    monkeypatch.setattr(trace_cache, "ALLOWED_BYTES", 100_000)
    function, arrays = rt.function(lambda x, n: x + np.full(2500, n, "f")), []
    for n in range(30):
        function(X, n)
        arrays += map(weakref.ref, large_constants(function))
    assert function.trace_count == 10
    assert len({id(array()) for array in arrays if array() is not None}) <= 21


def test_idle_traces_hold_no_old_values_of_a_variable():
    v = rt.Variable(np.zeros((40, 40), "f"))
    function = rt.function(lambda x: x @ v)
    for step, rows in enumerate([1, 2, 3, 4] * 2, 1):
        v.assign_add(np.ones((40, 40), "f"))
        assert function(np.ones((rows, 40), "f"))[0, 0] == 40.0 * step
        assert len(large_constants(function)) == 1


def test_an_argument_whose_hash_changes(three_traces):
    class Rate:
        def __eq__(self, other):
            return self.values == other.values

        def __hash__(self):
            return hash(self.values)

    rate, scale = Rate(), rt.function(lambda x, rate: x * rate.values[0])
    for n in range(6):
        rate.values = (n,)
        assert scale(X, rate) == n
    assert scale.trace_count == 3
