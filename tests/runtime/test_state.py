from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.formats.graphdef.messages import BINARY
from tests.support import assert_native

both_ways = pytest.mark.parametrize("optimize", [True, False])


@both_ways
def test_a_variable_must_be_initialized(optimize):
    with rt.Graph() as graph:
        weight = rt.Variable([1.0, 2.0], name="weight")
        doubled = weight * 2
    session = rt.Session(graph, optimize)
    with pytest.raises(errors.FailedPreconditionError, match="variable 'weight' has no value"):
        session.run(doubled)
    session.run(weight.initializer)
    assert session.run(doubled).tolist() == [2, 4]


def test_a_read_only_variable_is_folded_unless_it_keeps_changing():
    with rt.Graph() as graph:
        weight = rt.Variable(np.eye(16, dtype=np.float32))
        x = rt.placeholder(rt.float32, [1, 16])
        y, grow = x @ weight, weight.assign_add(np.eye(16), read_value=False)
    session = rt.Session(graph)
    session.run(weight.initializer)
    call = session.make_callable(y, [x])

    def reads_the_variable():
        return any(step.label == "ReadVariableOp" for step in session.plan(y, [x]).steps)

    assert not reads_the_variable()
    for times in range(1, 7):
        assert call(np.ones((1, 16))).max() == times
        session.run(grow)
    assert reads_the_variable()
    for _ in range(300):
        call(np.ones((1, 16)))
        session.run(grow)
    assert reads_the_variable()
    for runs, is_read in (300, False), (200, True), (600, False):  # it has learnt to wait
        session.run(grow)
        answers = {call(np.ones((1, 16))).max() for _ in range(runs)}
        assert answers == {session.run(weight).max()} and reads_the_variable() == is_read


@both_ways
def test_a_read_is_a_snapshot(optimize):
    with rt.Graph() as graph:
        v = rt.Variable(np.zeros(5000, np.float32))
        before = v.read_value()
        with rt.control_dependencies([before]):
            after = v.assign_add(np.ones(5000))
    session = rt.Session(graph, optimize)
    session.run(v.initializer)
    results = [session.run([before, after]) for _ in range(3)]
    assert [(b.max(), a.min()) for b, a in results] == [(0, 1), (1, 2), (2, 3)]
    assert_native(session, after, {})


@both_ways
def test_an_assigned_feed_is_copied(optimize):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None])
        v = rt.Variable(x)
    session, value = rt.Session(graph, optimize), np.ones(100, np.float32)
    session.run(v.initializer, {x: value})
    value[:] = 2
    assert session.run(v).sum() == 100


@both_ways
def test_an_assignment_may_contradict_the_declared_shape(optimize):
    with rt.Graph() as graph:
        handle = ops.VarHandleOp(dtype=rt.float32, shape=[2], shared_name="v")
        x = rt.placeholder(rt.float32)
        assign, size = (
            ops.AssignVariableOp(handle, x),
            ops.Size(ops.ReadVariableOp(handle, rt.float32)),
        )
    session = rt.Session(graph, optimize)
    for length in (2, 3, 2, 2, 2, 2, 5):
        session.run(assign, {x: np.ones(length)})
        assert session.run(size) == length


def test_concurrent_increments_are_not_lost():
    with rt.Graph() as graph:
        count = rt.Variable(np.zeros(1000, np.int64))
        add = count.assign_add(np.ones(1000, np.int64))
    session = rt.Session(graph)
    session.run(count.initializer)
    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(lambda _: session.run(add), range(1000)))
    assert all(value.min() == value.max() for value in seen)
    assert session.run(count).min() == 1000


@both_ways
def test_a_ref_variable_is_read_when_its_consumer_runs(optimize):
    with rt.Graph() as graph:
        ref = ops.VariableV2(shape=[], dtype=rt.int32)
        with rt.control_dependencies([ops.Assign(ref, 1)]):
            first = ops.Neg(ref)
        with rt.control_dependencies([ops.Assign(ref, first * -5)]):
            second = ops.Neg(ref)
    assert rt.Session(graph, optimize).run([first, second]) == [-1, -5]


@both_ways
def test_a_ref_variable_may_hold_the_indices_into_another(optimize):
    with rt.Graph() as graph:
        params = rt.Variable(np.array([10, 20, 30], np.int32))
        indices = ops.VariableV2(shape=[2], dtype=rt.int32)
        fills = [params.initializer, ops.Assign(indices, [2, 0])]
        with rt.control_dependencies([ops.AssignAddVariableOp(params.handle, [1, 1, 1])]):
            picked = ops.ResourceGather(params.handle, indices, dtype=rt.int32)
    session = rt.Session(graph, optimize)
    session.run(fills)
    assert session.run(picked).tolist() == [31, 11]


def test_freezing_makes_constants_of_variables_and_tables(tmp_path):
    with rt.Graph() as graph:
        scale = rt.Variable(3.0, name="scale")
        table = ops.HashTableV2(rt.string, rt.float32)
        fill = ops.LookupTableImportV2(table, ["a", "b"], [1.0, 2.0])
        found = ops.LookupTableFindV2(table, rt.placeholder(rt.string, [], name="key"), 0.0)
        (y,) = rt.while_loop(lambda v: v < 10.0, lambda v: [v * scale], [found])
        step = scale.assign_add(1.0)
    session = rt.Session(graph)
    with pytest.raises(errors.FailedPreconditionError, match=r"'scale'.*no value"):
        rt.freeze(session, y)
    session.run([scale.initializer, fill])
    rt.save_graph(rt.freeze(session, y), tmp_path / "frozen.pb")
    frozen = rt.Session(rt.load_graph(tmp_path / "frozen.pb"))
    assert [frozen.run(y.name, {"key:0": key}) for key in "ab"] == [27, 18]
    with pytest.raises(errors.FailedPreconditionError, match="changes this variable"):
        rt.freeze(session, step)


@both_ways
def test_assert_shows_its_data(optimize):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.int32, [])
        with rt.control_dependencies([ops.Assert(x > 0, ["\x1b[2J", x], name="check")]):
            y = -x
    session = rt.Session(graph, optimize)
    with pytest.raises(errors.InvalidArgumentError, match=r"'check'.*\[\\x1b\[2J\] \[-4\]"):
        session.run(y, {x: -4})
    assert session.run(y, {x: 4}) == -4


@both_ways
@pytest.mark.parametrize("is_lowered", [True, False])
def test_loose_effects_in_a_branch_run_as_in_tensorflow(optimize, is_lowered, tmp_path):
    with rt.Graph() as graph:
        count, p = rt.Variable(0), rt.placeholder(rt.bool, [], name="p")
        y = rt.cond(p, lambda: [count.assign_add(1), p][1], lambda: p)
    y.op.set_attr("_lower_using_switch_merge", is_lowered)
    path = tmp_path / "g.pb"
    rt.save_graph(graph, path)
    message = BINARY.Graph.FromString(path.read_bytes())
    for function in message.library.function:
        function.ClearField("control_ret")
        function.signature.ClearField("control_output")
    path.write_bytes(message.SerializeToString())
    rt.save_graph(rt.load_graph(path), path)
    session = rt.Session(rt.load_graph(path), optimize)
    session.run(count.initializer.name)
    session.run(y.name, {"p:0": True})
    assert session.run(count.as_fetch().name) == (0 if is_lowered else 1)


def test_a_variable_stands_wherever_a_fetch_does():
    with rt.Graph() as graph:
        v = rt.Variable(2.0, False)
        double = rt.GraphToFunction(graph, "double", v, v * 2.0)
        (called,) = ops.StatefulPartitionedCall([v.handle], [rt.float32], double)
    session = rt.Session(graph)
    session.run(v.initializer)
    session.run(v.assign(3.0, use_locking=True))
    assert session.run(called) == 6
    assert session.make_callable(v, v)(7) == 7
    assert rt.Session(rt.freeze(session, v)).run(v.as_fetch().name) == 3


def test_a_frozen_signature_keeps_the_defaults_of_its_inputs():
    with rt.Graph() as graph:
        v = rt.Variable(2.0)
        scale = ops.PlaceholderWithDefault(10.0, [], name="scale")
        hidden = ops.PlaceholderWithDefault(1.0, [], name="hidden")
        y = ops.Identity(v * scale + hidden, name="y")
    session = rt.Session(graph)
    session.run(v.initializer)
    frozen = rt.freeze(SimpleNamespace(session=session, inputs={"s": scale}, outputs={"y": y}))
    assert "hidden" not in frozen
    assert rt.Session(frozen).run("y:0") == 21
    assert rt.Session(frozen).run("y:0", {"scale:0": 3}) == 7


def test_a_loop_of_updates_soon_looks_at_the_clock():
    """An update may take long, and does not say so beforehand."""
    with rt.Graph() as graph:
        iterations = rt.Variable(0)
        (end,) = rt.while_loop(lambda n: n >= 0, lambda _: [iterations.assign_add(1)], [0])
    session = rt.Session(graph)
    session.run(iterations.initializer)
    call = session.make_callable(end)
    with pytest.raises(errors.DeadlineExceededError):
        call(timeout=1e-9)
    assert session.run(iterations) <= 4
