"""What a loop sees of assignments: another thread's, and its own to TF1's ref variables."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.embedding.helpers import eventually

both_ways = pytest.mark.parametrize("optimize", [True, False])
ONES = np.ones((8, 8), np.float32)


def total(weights):
    return ops.Sum(ONES @ weights, [0, 1])


def count(iterations):
    return ops.AssignAddVariableOp(iterations, 1)


def waits_in_condition(weights, iterations):
    def body(_):
        with rt.control_dependencies([count(iterations)]):
            return [rt.constant(512.0) + 0 * total(weights)]

    return rt.while_loop(lambda _: total(weights) < 1.0, body, [0.0])[0]


def waits_in_body(weights, iterations):
    def body(_):
        with rt.control_dependencies([count(iterations)]):
            return [total(weights)]

    return rt.while_loop(lambda seen: seen < 1.0, body, [0.0])[0]


def waits_in_branch(weights, iterations):
    def body(seen):
        with rt.control_dependencies([count(iterations)]):
            return [rt.cond(seen < 1.0, lambda: total(weights), lambda: seen)]

    return rt.while_loop(lambda seen: seen < 1.0, body, [0.0])[0]


def waits_in_inner_loop(weights, iterations):
    def body(_):
        with rt.control_dependencies([waits_in_body(weights, iterations)]):
            return [total(weights)]

    return rt.while_loop(lambda seen: seen < 0.0, body, [-1.0])[0]


def counts_in_condition(weights, iterations):
    def cond(seen):
        with rt.control_dependencies([count(iterations)]):
            return seen < 1.0

    return rt.while_loop(cond, lambda _: [total(weights)], [0.0])[0]


def reads_after_waiting(weights, iterations):
    with rt.control_dependencies([waits_in_body(weights, iterations)]):
        return total(weights)


def tf1_loop(goes_on, step, start):
    entered = ops.Enter(start, frame_name="loop")
    merged, _ = ops.Merge([entered, entered])
    with rt.control_dependencies([merged]):
        condition = ops.LoopCond(goes_on(merged))
    leaving, staying = ops.Switch(merged, condition)
    current = ops.Identity(staying)
    with rt.control_dependencies([current]):
        merged.op.set_input(1, ops.NextIteration(step(current)))
    return ops.Exit(leaving)


def constant_in_loop(tensor):
    enter = ops.RefEnter if tensor.is_ref else ops.Enter
    return enter(tensor, frame_name="loop", is_constant=True)


def waits_in_frame(weights, iterations):
    handle, iterations = constant_in_loop(weights.handle), constant_in_loop(iterations)

    def step(_):
        with rt.control_dependencies([count(iterations)]):
            return total(ops.ReadVariableOp(handle, dtype=rt.float32))

    return tf1_loop(lambda seen: seen < 1.0, step, 0.0)


def result_after_assignment(session, end, iterations, assignment):
    with ThreadPoolExecutor(1) as pool:
        loop = pool.submit(session.run, end, timeout=60)
        assert eventually(lambda: session.run(iterations) > 0 or loop.done())
        session.run(assignment)
        return loop.result()


@pytest.mark.parametrize(
    "build",
    [
        waits_in_condition,
        waits_in_body,
        waits_in_branch,
        waits_in_inner_loop,
        counts_in_condition,
        reads_after_waiting,
        waits_in_frame,
    ],
)
def test_a_running_loop_sees_another_threads_assignment(build):
    with rt.Graph() as graph:
        weights, iterations = rt.Variable(0 * ONES), rt.Variable(0)
        end = build(weights, iterations.handle)
        assignment = weights.assign(ONES)
    session = rt.Session(graph)
    session.run([weights.initializer, iterations.initializer])
    assert result_after_assignment(session, end, iterations, assignment) == 512


def test_no_iteration_is_lost_or_repeated_when_the_weights_change():
    with rt.Graph() as graph:
        weights, iterations = rt.Variable(0 * ONES), rt.Variable(0)

        def body(n, _):
            with rt.control_dependencies([count(iterations.handle)]):
                return [n + 1, total(weights)]

        end, _ = rt.while_loop(lambda _, seen: seen < 1.0, body, [0, 0.0])
        assignment = weights.assign(ONES)
    session = rt.Session(graph)
    session.run([weights.initializer, iterations.initializer])
    assert result_after_assignment(session, end, iterations, assignment) == session.run(iterations)


def test_a_loop_runs_on_folded_weights_until_they_change():
    with rt.Graph() as graph:
        weights, x = rt.Variable(np.eye(8, dtype=np.float32)), rt.placeholder(rt.float32, [1, 8])
        (y,) = rt.while_loop(lambda v: v[0, 0] < 9.0, lambda v: [v @ weights + 1.0], [x])
        other = rt.Variable(0.0)
    session = rt.Session(graph)
    session.run(weights.initializer)
    session.plan(y, [x])
    session.run(other.initializer)
    ran = {timed.step.label: timed.calls for timed in session.profile(y, {x: ONES[:1]}).steps}
    assert ran["product(MatMul+AddV2)"] == 8
    assert "ReadVariableOp" not in ran


def test_a_tf1_loop_runs_on_folded_weights_until_they_change():
    with rt.Graph() as graph:
        weights, x = rt.Variable(np.eye(8, dtype=np.float32)), rt.placeholder(rt.float32, [1, 8])
        handle = constant_in_loop(weights.handle)

        def step(v):
            return v @ ops.ReadVariableOp(handle, dtype=rt.float32) + 1.0

        y = tf1_loop(lambda v: v[0, 0] < 9.0, step, x)
    session = rt.Session(graph)
    session.run(weights.initializer)
    assert session.run(y, {x: ONES[:1]}).tolist() == [[9] * 8]
    ran = [timed.step.label for timed in session.profile(y, {x: ONES[:1]}).steps]
    assert "IsOutdated" in ran
    assert "ReadVariableOp" not in ran


def test_a_tf1_loop_loses_no_iteration_when_the_weights_change():
    with rt.Graph() as graph:
        weights, iterations = rt.Variable(0 * ONES), rt.Variable(0)
        handle, counter = constant_in_loop(weights.handle), constant_in_loop(iterations.handle)

        def step(pair):
            with rt.control_dependencies([count(counter)]):
                return ops.Pack([pair[0] + 1.0, total(ops.ReadVariableOp(handle, rt.float32))])

        end, assignment = (
            tf1_loop(lambda pair: pair[1] < 1.0, step, [0.0, 0.0]),
            weights.assign(ONES),
        )
    session = rt.Session(graph)
    session.run([weights.initializer, iterations.initializer])
    assert result_after_assignment(session, end, iterations, assignment)[0] == session.run(
        iterations
    )


def test_a_tf1_loop_on_folded_weights_names_the_users_nodes():
    with rt.Graph() as graph:
        weights = rt.Variable(ONES)
        handle = constant_in_loop(weights.handle)

        def step(i):
            row = ops.GatherV2(ops.ReadVariableOp(handle, rt.float32), i, 0, name="row")
            return i + ops.Cast(row[0], rt.int32)

        end = tf1_loop(lambda i: i < 20, step, 0)
    session = rt.Session(graph)
    session.run(weights.initializer)
    with pytest.raises(rt.errors.InvalidArgumentError, match="node 'row'"):
        session.run(end)


def ref_variable(value):
    """As TF1 makes one: the reference, its initializer, and the Identity that stands for it."""
    value = rt.constant(value)
    ref = ops.VariableV2(shape=value.shape, dtype=value.dtype)
    return ref, ops.Assign(ref, value).op, ops.Identity(ref)


@both_ways
def test_a_ref_variable_updated_in_a_tf1_loop(optimize):
    with rt.Graph() as graph:
        ref, initializer, read = ref_variable(1.0)
        target, value = constant_in_loop(ref), constant_in_loop(read)

        def step(i):
            with rt.control_dependencies([ops.Assign(target, value * 3.0)]):
                return i + 1

        with rt.control_dependencies([tf1_loop(lambda i: i < 3, step, 0)]):
            after = read + 0.5
    session = rt.Session(graph, optimize)
    session.run(initializer)
    assert session.run(after) == 27.5
    assert session.run(ref) == 27


@both_ways
@pytest.mark.parametrize("in_branch", [True, False])
@pytest.mark.parametrize("through_read", [True, False])
def test_a_ref_variable_updated_in_a_while(optimize, in_branch, through_read):
    with rt.Graph() as graph:
        ref, initializer, read = ref_variable(1.0)
        value = read if through_read else ref

        def update():
            return ops.Identity(ops.Assign(ref, value * 3.0))

        def body(i):
            with rt.control_dependencies(
                [rt.cond(i >= 0, update, update) if in_branch else update()]
            ):
                return [i + 1]

        with rt.control_dependencies(rt.while_loop(lambda i: i < 3, body, [0])):
            after = value + 0.5
    session = rt.Session(graph, optimize)
    session.run(initializer)
    assert session.run(after) == 27.5


def test_a_while_sees_another_thread_assign_to_a_ref_variable():
    with rt.Graph() as graph:
        (ref, initializer, _), iterations = ref_variable(0 * ONES), rt.Variable(0)
        end, assignment = waits_in_body(ref, iterations.handle), ops.Assign(ref, ONES)
    session = rt.Session(graph)
    session.run([initializer, iterations.initializer])
    assert result_after_assignment(session, end, iterations, assignment) == 512


@both_ways
def test_the_read_of_a_ref_variable_shows_the_updates_before_its_user(optimize):
    with rt.Graph() as graph:
        ref, initializer, read = ref_variable([1.0, 2.0])
        unordered = read * 10.0
        update = ops.AssignAdd(ref, read + 1.0)
        with rt.control_dependencies([update]):
            product, copy = read * 10.0, ops.Identity(read)
    session = rt.Session(graph, optimize)
    session.run(initializer)
    results = session.run([unordered, product, copy, read])
    assert [result.tolist() for result in results] == [[10, 20], [30, 50], [3, 5], [3, 5]]


@both_ways
def test_a_read_keeps_its_value_when_the_ref_variable_changes_size(optimize):
    with rt.Graph() as graph:
        ref, initializer, read = ref_variable([1.0, 2.0])
        with rt.control_dependencies([read]):
            grow = ops.Assign(ref, [5.0, 6.0, 7.0], validate_shape=False)
        with rt.control_dependencies([grow]):
            doubled = read * 2.0
    session = rt.Session(graph, optimize)
    session.run(initializer)
    assert session.run(doubled).tolist() == [2, 4]


def test_a_tf1_loop_sees_another_thread_assign_to_a_ref_variable():
    with rt.Graph() as graph:
        (ref, initializer, read), iterations = ref_variable(0 * ONES), rt.Variable(0)
        weights, counter = constant_in_loop(read), constant_in_loop(iterations.handle)

        def step(_):
            with rt.control_dependencies([count(counter)]):
                return total(weights)

        end, assignment = tf1_loop(lambda seen: seen < 1.0, step, 0.0), ops.Assign(ref, ONES)
    session = rt.Session(graph)
    session.run([initializer, iterations.initializer])
    assert result_after_assignment(session, end, iterations, assignment) == 512
