import contextlib
import copy
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphrt as rt
from graphrt import errors, ops
from tests.autodiff.gradient_cases import all_cases, assert_matches_differences, weighted_sum

CASES = all_cases()


@pytest.mark.parametrize("name", CASES)
def test_rule(name):
    case = CASES[name]

    def total_and_sources(arrays, tape=None):
        sources = [(rt.Variable if case.on_variables else rt.constant)(a) for a in arrays]
        with tape or contextlib.nullcontext():
            if tape:
                tape.watch(sources)
            return weighted_sum(case.build(*sources)), sources

    tape = rt.GradientTape()
    found = tape.gradient(*total_and_sources(case.arrays, tape))
    dense = [None if grad is None else ops.Identity(grad) for grad in found]
    assert_matches_differences(case, lambda arrays: total_and_sources(arrays)[0].numpy(), dense)


@pytest.fixture(params=["eager", "traced"])
def run(request):
    """Calls a function as it is, or under `rt.function`."""
    return lambda f, *args: (f if request.param == "eager" else rt.function(f))(*args)


def test_what_is_watched(run):
    trained, fixed = rt.Variable(2.0), rt.Variable(3.0, trainable=False)
    outside = rt.constant(7.0)

    def gradients(x, unwatched):
        with rt.GradientTape() as tape:
            early = x * x
            tape.watch([x, outside])
            with tape.stop_recording():
                hidden = x * 100
            middle = x * trained
            y = middle * fixed * outside + early + hidden + unwatched
        assert tape.watched_variables() == (trained,)
        return tape.gradient(y, {"yes": [x, trained, middle, outside], "no": [fixed, unwatched]})

    found = run(gradients, rt.constant(5.0), rt.constant(1.0))
    assert found == {"yes": [42.0, 105.0, 21.0, 30.0], "no": [None, None]}


def test_variables_can_be_left_unwatched(run):
    a, b = rt.Variable(2.0), rt.Variable([3.0])

    def gradients():
        with rt.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(a)
            y = a * b
        return tape.gradient(y, (a, b), unconnected_gradients="zero")

    assert [grad.numpy().tolist() for grad in run(gradients)] == [3, [0]]


def test_targets_and_their_weights(run):
    v = rt.Variable([1.0, 2])

    def gradients():
        with rt.GradientTape(persistent=True) as tape:
            y, z = v * v, v * 3
        with pytest.raises(errors.InvalidArgumentError, match="output_gradients"):
            tape.gradient(y, v, [1.0, 2, 3])
        return [
            tape.gradient(y, v, [10, 1]),
            tape.gradient(y, v, [rt.constant([10.0, 1])]),
            tape.gradient([y, z], v, [None, [1, 2]]),
            tape.gradient(v, v),
        ]

    assert_array_equal(run(gradients), [[20, 4], [20, 4], [5, 10], [1, 1]])


def test_a_used_tape_frees_what_it_held():
    v = rt.Variable(1.0)
    with rt.GradientTape() as tape:
        inner = ops.Exp(v)
        y = inner * inner
    held = weakref.ref(inner)
    del inner
    assert held() is not None
    tape.gradient(y, v)
    assert held() is None
    with pytest.raises(errors.FailedPreconditionError, match="persistent=True"):
        tape.gradient(y, v)


def test_reset_and_reentry():
    v, tape = rt.Variable(3.0), rt.GradientTape(persistent=True)
    with tape:
        forgotten = v * 5
        tape.reset()
        y = v * v
    with tape:
        z = y * v + forgotten
    assert tape.gradient(z, v).numpy() == 27


def cube_by_loop(x):
    return rt.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y * x), (0, x))[1]


def cube_by_branch(x):
    return rt.cond(x > 0, lambda: x * x * x, lambda: x)


@pytest.mark.parametrize("cube", [lambda x: x * x * x, cube_by_loop, cube_by_branch])
@pytest.mark.parametrize("wrap", [lambda f: f, rt.function])
def test_nested_tapes(run, cube, wrap):
    v, cube = rt.Variable(2.0), wrap(cube)

    def derivatives():
        with rt.GradientTape() as outer:
            with rt.GradientTape() as inner:
                y = cube(v + 0)
            first = inner.gradient(y, v)
        return y, first, outer.gradient(first, v)

    assert run(derivatives) == (8.0, 12.0, 12.0)


def test_a_persistent_tape_records_its_own_gradient(run):
    v = rt.Variable(2.0)

    def second():
        with rt.GradientTape(persistent=True) as tape:
            first = tape.gradient(v**3, v)
        return tape.gradient(first, v)

    assert run(second).numpy() == pytest.approx(12)


@pytest.mark.parametrize("wrap", [lambda f: f, rt.function])
def test_a_lookup_has_a_sparse_gradient(run, wrap):
    table = rt.Variable(np.ones((5, 2), np.float32))
    look_up = wrap(lambda rows: ops.ResourceGather(table, rows, rt.float32))

    def gradient(rows):
        with rt.GradientTape() as tape:
            y = look_up(rows) * 2
        return tape.gradient(y, table)

    grad = run(gradient, rt.constant([3, 3, 0]))
    assert isinstance(grad, rt.IndexedSlices) and grad.indices.numpy().tolist() == [3, 3, 0]
    assert table.assign_sub(grad).numpy()[:, 0].tolist() == [-1, 1, 1, -3, 1]


@pytest.mark.parametrize("wrap", [lambda f: f, rt.function])
def test_custom_gradient(run, wrap):
    v = rt.Variable(3.0)

    @wrap
    @rt.custom_gradient
    def scaled(x):
        return x * v, lambda grad, variables: (grad * 10, [grad * x * 100])

    def gradients(x):
        with rt.GradientTape() as tape:
            tape.watch(x)
            y = scaled(x) * 2
        return y, *tape.gradient(y, [x, v])

    assert run(gradients, rt.constant(5.0)) == (30.0, 20.0, 1000.0)


def test_a_recorded_call_runs_once():
    calls, w, captured = rt.Variable(0), rt.Variable(np.ones(100, "f")), rt.constant(2.0)

    @rt.function
    def noisy():
        y = w * ops.RandomUniform([100], rt.float32) * captured
        calls.assign_add(1)
        w.assign(w * 3)
        return y, calls + 0

    with rt.GradientTape() as tape:
        tape.watch(captured)
        y, _ = noisy()
    by_w, by_captured = tape.gradient(y, [w, captured])
    assert_allclose(by_w, y, rtol=1e-6)
    assert_allclose(by_captured, y.numpy().sum() / 2, rtol=1e-5)
    assert calls.numpy() == 1


def test_a_missing_gradient_is_an_error_only_when_it_is_needed():
    both = rt.function(lambda x: (x * x, ops.PreventGradient(x)))
    x = rt.constant(3.0)
    with rt.GradientTape(persistent=True) as tape:
        tape.watch(x)
        square, prevented = both(x)
    assert tape.gradient(square, x).numpy() == 6
    with pytest.raises(errors.Error, match="PreventGradient"):
        tape.gradient(prevented, x)


def test_a_tape_in_a_loop_body_trains(run):
    w = rt.Variable(0.0)

    def step(i):
        with rt.GradientTape() as tape:
            loss = (w - 4) ** 2
        w.assign_sub(tape.gradient(loss, w) * 0.25)
        return [i + 1]

    run(lambda: rt.while_loop(lambda i: i < 3, step, [0]))
    assert w.numpy() == 3.5


def test_a_tape_under_an_asynchronous_executor():
    w = rt.Variable([1.0, 2])
    square = rt.function(lambda x: x * x)
    with rt.eager.Executor(asynchronous=True):
        with rt.GradientTape() as tape:
            y = ops.Sum(square(w * 2), 0)
        assert_array_equal(tape.gradient(y, w), [8, 16])


def test_a_tape_in_a_graph():
    with rt.Graph() as graph:
        v = rt.Variable(3.0)
        with rt.GradientTape() as tape:
            y = v * v
        grad = tape.gradient(y, v)
    session = rt.Session(graph)
    session.run(v.initializer)
    assert session.run(grad) == 6


def test_misuse():
    with rt.GradientTape() as tape:
        with pytest.raises(errors.InvalidArgumentError, match=r"graphrt\.constant"):
            tape.watch(np.ones(2))
        with pytest.raises(errors.FailedPreconditionError, match="wholly inside"):
            rt.function(tape.watch)(rt.constant(1.0))


def test_a_tape_cannot_leave_the_function_that_it_recorded_in():
    x, tape = rt.constant(3.0), rt.GradientTape()

    @rt.function
    def square():
        with tape:
            tape.watch(x)
            return x * x

    with pytest.raises(errors.FailedPreconditionError, match="wholly inside"):
        tape.gradient(square(), x)
    with rt.GradientTape() as outer:
        for misuse in outer.reset, lambda: outer.stop_recording().__enter__():
            with pytest.raises(errors.FailedPreconditionError, match="wholly inside"):
                rt.function(misuse)()


@pytest.mark.parametrize("twin", [rt.constant, copy.copy, copy.deepcopy])
def test_a_copy_passes_the_gradient_on(twin):
    x = rt.constant(2.0)
    with rt.GradientTape() as tape:
        tape.watch(x)
        y = twin(x) * x
    assert tape.gradient(y, x) == 4.0


@pytest.fixture(params=["run", "callable", "constant"])
def doubled(request):
    """Doubles the second column of a matrix, in a Session."""

    def in_new_graph(value):
        with rt.Graph() as graph:
            y = ops.Mul(value, [1.0, 2.0])
        return rt.Session(graph).run(y)

    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, 2])
        y = x * [1.0, 2.0]
    session = rt.Session(graph)
    ways = {"run": lambda v: session.run(y, {x: v}), "callable": session.make_callable(y, [x])}
    return ways.get(request.param, in_new_graph)


@pytest.mark.parametrize("given", [lambda v: v, lambda v: v * 2, lambda v: [v[0]]])
def test_a_gradient_through_a_session_is_refused(doubled, given):
    v = rt.Variable([[1.0, 1.0]])
    with rt.GradientTape(persistent=True) as tape:
        result = doubled(given(v))
        targets = [result, rt.constant(result) * 2, v + result]
    for target in targets:
        with pytest.raises(errors.UnimplementedError, match="stop_recording"):
            tape.gradient(target, v)


def test_a_session_may_run_on_a_tape_where_no_gradient_needs_it(doubled):
    x, head = rt.constant([[1.0, 1.0]]), rt.Variable([[1.0, 1.0]])
    known = rt.custom_gradient(lambda v: (doubled(v), lambda grad: grad * [1.0, 2.0]))
    with rt.GradientTape() as tape:
        tape.watch(x)
        with tape.stop_recording():
            paused = doubled(head)
        loss = head * doubled(x) + paused + doubled(ops.StopGradient(head)) + known(head)
        doubled(loss)
    assert_array_equal(tape.gradient(loss, head), [[2, 4]])


@pytest.mark.parametrize("in_loop", [False, True])
def test_a_tape_can_be_stopped_in_a_body(run, in_loop):
    def gradients(x):
        def step(v):
            with tape.stop_recording():
                hidden = v * 10
            return [hidden + v]

        with rt.GradientTape() as outer, rt.GradientTape() as tape:
            outer.watch(x), tape.watch(x)
            if in_loop:
                y = rt.while_loop(lambda v: v < 2, step, [x])
            else:
                y = rt.cond(x < 2, lambda: step(x), lambda: [x])
        return tape.gradient(y, x), outer.gradient(y, x)

    assert run(gradients, rt.constant(1.0)) == (1.0, 11.0)
