"""Gradients through loops, branches and calls."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.autodiff.gradient_cases import Case, real
from tests.autodiff.graph_support import Built

DOUBLE = {"element_dtype": rt.float64}


def repeat(count, step, start):
    """`step(iteration, *values)` applied `count` times."""
    return rt.while_loop(
        lambda i, *_: i < count, lambda i, *values: [i + 1, *step(i, *values)], [0, *start]
    )[1:]


def function_of(name, build, count):
    with rt.Graph() as graph:
        inputs = [rt.placeholder(rt.float64) for _ in range(count)]
        return rt.GraphToFunction(graph, name, inputs, build(*inputs))


def captures(x, w):
    return repeat(3, lambda _, v: [ops.Tanh(v * w + x)], [x])


def zero_iterations(x, w):
    return repeat(0, lambda _, v: [v * w], [x])


def nested(x, w):
    return repeat(3, lambda i, v: repeat(i, lambda _, u: [ops.Sin(u * w) + v], [v * x]), [x])


def growing(x, w):
    return repeat(2, lambda _, v: [ops.ConcatV2([ops.Sin(v), v[:3] * w], 0)], [x])


def scalar_becomes_vector(x, w):
    return repeat(3, lambda _, v: [ops.Sin(v) * w], [x[0]])


def swapping(x, w):
    return repeat(3, lambda _, a, b, c: [b, ops.Sin(a) * b, ops.Cos(a)], [x, w, x])[::2]


def made_with_new_while(x, w):
    loop = rt.NewWhile(x.graph, [x * 0.25])
    with loop.cond_graph:
        loop.cond_output = ops.Sum(abs(loop.cond_inputs[0]), 0) < 4.0
    with loop.body_graph:
        loop.body_outputs = [loop.body_inputs[0] * (w * w + 1.5)]
    return rt.FinishWhile(loop)


def over_lists(x, w):
    rows = ops.TensorListFromTensor(x, np.zeros(0, np.int32))

    def step(i, state, results):
        state = ops.Tanh(state * ops.TensorListGetItem(rows, i, -1, **DOUBLE) + w)
        return state, ops.TensorListSetItem(results, i, state)

    _, results = repeat(3, step, [w, ops.TensorListReserve([3], 3, **DOUBLE)])
    return ops.TensorListStack(results, -1, **DOUBLE)


def gathering(x, w):
    return repeat(3, lambda i, v: [ops.Sin(v * ops.GatherV2(w, i, 0))], [x])


def branch_in_loop(x, w):
    return repeat(
        4, lambda i, v: [rt.cond(i % 3 > 0, lambda: ops.Sin(v * w), lambda: v * ops.Exp(x))], [x]
    )


def loop_in_branch(x, w):
    return [
        rt.cond(ops.Size(x) > size, lambda: nested(x, w)[0], lambda: ops.Log(w * w))
        for size in (2, 3)
    ]


def cases(x, w):
    branches = [
        function_of("first", lambda a, b: [ops.Sin(a * b), b], 2),
        function_of("second", lambda a, b: [a, ops.Exp(ops.Cos(a))], 2),
    ]
    return [ops.Case(index, [x, w], [rt.float64] * 2, branches) for index in (0, 1, 7)]


def calls(x, w):
    function = function_of("looping", lambda a, b: [*captures(a, b), ops.Sin(a * a)], 2)
    first, _ = ops.PartitionedCall([x, w], [rt.float64] * 2, function)
    description = rt.NewOperation(x.graph, "looping", "by_name")
    rt.AddInput(description, first)
    rt.AddInput(description, x)
    return rt.FinishOperation(description).outputs[:]


def gradient_in_body(x, w):
    outside = ops.Sin(w)

    def descend(_, v):
        by_v, by_w = rt.gradients(ops.Cos(v * outside), [v, w])
        return [v - by_v * 0.5 + by_w * 0.1]

    return repeat(2, descend, [x[:1]])  # the first iteration broadcasts, and the second does not


def custom_in_loop(x, w):
    @rt.custom_gradient
    def softplus(v):
        power = ops.Exp(v)
        return ops.Log(power + 1), lambda grad: grad * (1 - 1 / (power + 1))

    return repeat(2, lambda _, v: [softplus(v * w)], [x])


PROGRAMS = [
    captures, zero_iterations, nested, growing, scalar_becomes_vector, swapping,
    made_with_new_while, over_lists, gathering, branch_in_loop, loop_in_branch, cases, calls,
    gradient_in_body,
    custom_in_loop,
]  # fmt: skip
ARRAYS = real(3), real(3)


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize(
    ("shapes", "second_order", "optimize"),
    [("static", False, True), ("unknown", False, False), ("static", True, False)],
)
def test_against_differences(program, shapes, second_order, optimize):
    Built(Case("While", program, ARRAYS), shapes, second_order, optimize).check()


@pytest.mark.parametrize("program", [nested, gathering, branch_in_loop])
@pytest.mark.parametrize("second_order", [False, True])
def test_captured_variables(program, second_order):
    Built(Case("While", program, ARRAYS, on_variables=True), "static", second_order).check()


def test_a_saved_graph_keeps_its_gradients_and_takes_more(tmp_path):
    built = Built(Case("While", custom_in_loop, ARRAYS), "static")
    rt.save_graph(built.graph, tmp_path / "graph.pb")
    loaded = rt.load_graph(tmp_path / "graph.pb")
    again = rt.gradients(
        loaded.tensor(built.total.name), [loaded.tensor(x.name) for x in built.feeds]
    )
    feeds = {x.name: array for x, array in zip(built.feeds, ARRAYS, strict=True)}
    for found in rt.Session(loaded).run([[grad.name for grad in built.grads], again], feeds):
        np.testing.assert_allclose(found, built.run(built.grads, ARRAYS))


def in_loop(step, x):
    return repeat(3, lambda _, v: [step(v)], [x])[0]


def in_branch(step, x):
    return rt.cond(x > 0, lambda: step(step(step(x))), lambda: x)


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("holder", [in_loop, in_branch])
def test_effects_and_random_numbers_happen_once(holder, optimize):
    with rt.Graph() as graph:
        x, count = rt.placeholder(rt.float32, []), rt.Variable(0)

        def step(v):
            with rt.control_dependencies([count.assign_add(1)]):
                return v * ops.RandomUniform([], rt.float32)

        y = holder(step, x)
        session = rt.Session(graph, optimize=optimize)
        session.run(count.initializer)
        session.run(y, {x: 1.0})  # a plan made before the gradients, which must keep working
        (first,), (second,) = rt.gradients(y, x), rt.gradients(y * y, x)
    value, by_first, by_second = session.run([y, first, second], {x: 1.0})
    np.testing.assert_allclose([by_first, by_second], [value, 2 * value**2], rtol=1e-5)
    session.run(y, {x: 1.0})
    assert session.run(count) == 9


def test_a_variable_that_changes_in_a_loop_counts_as_it_was_read():
    with rt.Graph() as graph:
        x, factor = rt.placeholder(rt.float32, []), rt.Variable(1.0)
        grads = rt.gradients(in_loop(lambda v: v * factor.assign_add(1.0), x), [x, factor])
    session = rt.Session(graph)
    session.run(factor.initializer)
    assert session.run(grads, {x: 1.0}) == [2 * 3 * 4, 3 * 4 + 2 * 4 + 2 * 3]


def test_what_a_loop_or_branch_does_not_use_is_unconnected():
    with rt.Graph():
        a, b = rt.constant(1.0), rt.constant(2.0)
        looped, _ = repeat(2, lambda _, u, v: [u * u, u * v], [a, b])
        chosen, _ = rt.cond(a > b, lambda: (a, b), lambda: (-a, a * b))
        assert rt.gradients([looped, chosen], [b]) == [None]


def test_a_call_keeps_a_gradient_sparse():
    lookup = function_of("lookup", lambda table: [ops.GatherV2(table, [2], 0)], 1)
    with rt.Graph() as graph:
        table = rt.constant(np.zeros(4))
        (grad,) = rt.gradients(ops.PartitionedCall([table], [rt.float64], lookup), table)
    assert rt.Session(graph).run(grad.indices).tolist() == [2]


def test_an_error_takes_back_the_changes_to_loops_and_calls(tmp_path):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float64, [3])
        y = calls(nested(ops.PreventGradient(x), x)[0], x)
    rt.save_graph(graph, tmp_path / "before.pbtxt")
    with pytest.raises(rt.errors.NotFoundError, match="PreventGradient"):
        rt.gradients(y, x)
    rt.save_graph(graph, tmp_path / "after.pbtxt")
    assert (tmp_path / "before.pbtxt").read_text() == (tmp_path / "after.pbtxt").read_text()
    assert np.isfinite(rt.Session(graph).run(y, {x: ARRAYS[0]})).all()


def test_a_ref_variable_that_a_loop_writes_is_refused_rather_than_called_unconnected():
    with rt.Graph():
        x, ref = rt.constant(1.0), ops.VariableV2(shape=[], dtype=rt.float32)

        def after_update(compute):
            with rt.control_dependencies([ops.AssignAdd(ref, 1.0).op]):
                return compute()

        reading = in_loop(lambda v: after_update(lambda: v * ref), x)
        with pytest.raises(rt.errors.UnimplementedError, match="reads and writes"):
            rt.gradients(reading, ref)
        counting = in_loop(lambda v: after_update(lambda: v * 2.0), x)
        assert rt.gradients(counting, ref) == [None]


def test_a_loop_adds_sparse_gradients_natively():
    with rt.Graph() as graph:
        table, count = rt.Variable(np.ones((4, 2))), rt.placeholder(rt.int32, [])

        def step(i, total):
            return i + 1, total + ops.ResourceGather(table, [i, 1, 1], rt.float64)

        _, y = rt.while_loop(lambda i, _: i < count, step, [0, np.zeros((3, 2))])
        fetches = [*rt.gradients(y, table), ops.VariableShape(table, rt.int64)]
    session = rt.Session(graph, optimize=False)
    session.run(table.initializer)
    grad, shape = session.run(fetches, {count: 3})
    assert (grad[:, 0].tolist(), shape.tolist()) == ([1, 7, 1, 0], [4, 2])
    steps = session.profile(fetches, {count: 3}, runs=1).steps
    assert all(time.is_native for time in steps)
    assert not any("SegmentSum" in str(time.step) for time in steps)
