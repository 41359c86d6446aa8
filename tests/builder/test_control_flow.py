import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from tests.support import assert_same, run

pytestmark = pytest.mark.parametrize("optimize", [True, False])


def test_a_loop_captures_outer_tensors(optimize, tmp_path):
    with rt.Graph() as graph:
        x, limit = (rt.placeholder(rt.float32, [], name=name) for name in ("x", "limit"))
    w = rt.NewWhile(graph, [x])
    w.cond_output = w.cond_inputs[0] < limit
    w.body_outputs = [w.body_inputs[0] * x]
    (z,) = rt.FinishWhile(w)
    rt.save_graph(graph, tmp_path / "g.pb")
    for each in (graph, rt.load_graph(tmp_path / "g.pb")):
        call = rt.Session(each, optimize).make_callable(z.name, ["x:0", "limit:0"])
        assert (call(3, 100), call(3, 0)) == (243, 3)


def test_a_faulty_loop_can_be_mended_or_aborted(optimize):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.int32, [])
    w = rt.NewWhile(graph, [x, 1.0])
    with pytest.raises(errors.InvalidArgumentError, match="no condition"):
        rt.FinishWhile(w)
    w.cond_output = w.cond_inputs[0]
    with pytest.raises(errors.InvalidArgumentError, match="must be a bool scalar"):
        rt.FinishWhile(w)
    w.cond_output = w.cond_inputs[0] < 3
    w.body_outputs = [w.body_inputs[0] + 1]
    with pytest.raises(errors.InvalidArgumentError, match="2 inputs, but its body gives 1"):
        rt.FinishWhile(w)
    w.body_outputs = [w.body_inputs[0] + 1, x]
    with pytest.raises(errors.InvalidArgumentError, match="starts as float32, but becomes int32"):
        rt.FinishWhile(w)
    other = rt.NewWhile(graph, [x])
    rt.AbortWhile(other)
    assert (graph.node_count, graph.functions) == (1, {})
    with pytest.raises(errors.FailedPreconditionError):
        rt.FinishWhile(other)
    w.body_outputs[1] = w.body_inputs[1] * 2.0
    assert rt.Session(graph, optimize).run(rt.FinishWhile(w), {x: 0}) == [3, 8.0]


def test_a_tensor_cannot_leave_its_loop(optimize):
    inside = []
    with rt.Graph() as graph:
        (n,) = rt.while_loop(lambda i: i < 2, lambda i: inside.append(i) or [i + 1], [0])
        with pytest.raises(errors.InvalidArgumentError, match="belongs to another graph"):
            n + inside[0]
    assert rt.Session(graph, optimize).run(n) == 2


def test_values_may_swap_grow_and_nest(optimize):
    def build(a, b, n):
        def body(i, state):
            grown = ops.ConcatV2([state["a"], b], 0)
            return i + 1, {"a": state["b"], "b": grown}

        return rt.while_loop(lambda i, _: i < n, body, (0, {"a": a, "b": b}))[1]

    a, b = np.arange(20.0), np.ones(20)
    expected = {"a": np.r_[b, b], "b": np.r_[a, b, b]}
    assert_same(run(build, a, b, np.int32(3), optimize=optimize), expected)


def test_maximum_iterations(optimize):
    def build(x):
        return rt.while_loop(lambda _: True, lambda v: v * 2, x, maximum_iterations=4)

    assert run(build, np.int64(1), optimize=optimize) == 16


def test_only_the_chosen_branch_runs(optimize):
    def build(n):
        return rt.cond(ops.Equal(n, 0), lambda: (-1, n), lambda: (12 // n, 5))

    assert [run(build, np.int32(n), optimize=optimize) for n in (0, 4)] == [(-1, 0), (3, 5)]


def test_branches_must_agree(optimize):
    with rt.Graph() as graph:
        p = rt.placeholder(rt.bool, [])
        with pytest.raises(errors.InvalidArgumentError, match=r"\[bool\] and the other \[int32\]"):
            rt.cond(p, lambda: p, lambda: ops.Cast(p, rt.int32))
    assert (graph.node_count, graph.functions) == (1, {})


def test_variables_in_loops(optimize):
    with rt.Graph() as graph:
        start, total = rt.Variable(2), rt.Variable(0)

        def body(i):
            total.assign_add(i)
            return i + 1

        (end,) = rt.while_loop(lambda i: i < 5, body, [start])
    session = rt.Session(graph, optimize)
    session.run([start.initializer, total.initializer])
    assert [session.run(end), session.run(total), session.run(start)] == [5, 9, 2]


def test_functions_are_called_by_name_and_by_attribute(optimize, tmp_path):
    with rt.Graph() as source:
        x = rt.placeholder(rt.float32, [], name="x")
        (y,) = rt.while_loop(lambda v: v < 10.0, lambda v: [v * x], [x])
    function = rt.GraphToFunction(source, "power_above_ten", inputs=[x], outputs=[y, x])
    with rt.Graph() as graph:
        graph.add_function(function)
        graph.add_function(function)
        d = rt.NewOperation(graph, "power_above_ten", "by_name")
        rt.AddInput(d, rt.constant(2.0))
        rt.FinishOperation(d)
        ops.PartitionedCall([3.0], [rt.float32] * 2, function, name="call")
    rt.save_graph(graph, tmp_path / "g.pbtxt")
    for each in (graph, rt.load_graph(tmp_path / "g.pbtxt")):
        assert rt.Session(each, optimize).run(["by_name:0", "by_name:1", "call:0"]) == [16, 2, 27]
    with pytest.raises(errors.AlreadyExistsError):
        graph.add_function(rt.GraphToFunction(source, "power_above_ten", [x], [x]))
    with pytest.raises(errors.InvalidArgumentError, match="needs the placeholder 'x'"):
        rt.GraphToFunction(source, "f", [], [y])


def test_a_node_may_have_the_name_of_an_outer_one_that_it_reads(optimize):
    def build(x):
        outer = ops.Neg(x)
        add_directly = lambda: rt.constant(0).graph.add("Neg", [outer], {"T": x.dtype}).outputs[0]  # noqa: E731
        return rt.cond(x > 0.0, add_directly, lambda: outer)

    assert run(build, np.float32(2), optimize=optimize) == 2


def test_a_function_with_a_loop_joins_a_graph_that_has_one(optimize):
    def grow(x, factor):
        return rt.while_loop(lambda v: v < 10.0, lambda v: [v * factor], [x])[0]

    with rt.Graph() as source:
        x = rt.placeholder(rt.float32, [])
        function = rt.GraphToFunction(source, "triple", [x], [grow(x, 3.0)])

    def build(x):
        return grow(x, 2.0), ops.PartitionedCall([x], [rt.float32], function)[0]

    assert run(build, np.float32(1), optimize=optimize) == (16, 27)


def run_after(initializer, fetches, optimize, feeds=None):
    session = rt.Session(initializer.graph, optimize)
    session.run(initializer)
    return session.run(fetches, feeds, timeout=30)


def test_a_body_waits_for_outer_nodes(optimize):
    with rt.Graph():
        v = rt.Variable(1.0)
        reset = v.assign(5.0, read_value=False)

        def read_later():
            with rt.control_dependencies([reset]):
                return v + 0.0

        def iteration(x):
            return rt.cond(x < 1.0, read_later, lambda: x)

        (result,) = rt.while_loop(lambda x: x < 1.0, iteration, [0.0])
    assert run_after(v.initializer, result, optimize) == 5


def test_bodies_write_and_read_an_outer_ref_variable(optimize):
    with rt.Graph():
        v = ops.VariableV2(shape=[], dtype=rt.float32)
        initializer = ops.Assign(v, 1.0).op
        read = ops.Identity(v)  # which shares the variable's memory in TensorFlow

        def iteration(count, total):
            added = rt.cond(count >= 0, lambda: ops.AssignAdd(v, 1.0), lambda: 0.0)
            return count + 1, total + added * read

        results = rt.while_loop(lambda *_: v < 4.0, iteration, [0, 0.0])
    assert run_after(initializer, results, optimize) == [3, 2 * 2 + 3 * 3 + 4 * 4]


def test_a_value_is_no_reference(optimize):
    with rt.Graph() as graph:
        v = ops.VariableV2(shape=[], dtype=rt.float32)
        assign = ops.Assign(v, 1.0)
        with pytest.raises(errors.InvalidArgumentError, match="'ref' must be a reference"):
            ops.Assign(v + 1.0, 1.0)
    with pytest.raises(errors.InvalidArgumentError, match="'ref' must be a reference"):
        rt.Session(graph, optimize).run(assign, {v: 2.0})


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: rt.cond(x > 0, lambda: {"a": x}, lambda: {"b": x}), "different keys"),
        (lambda x: rt.cond(x > 0, lambda: [x, None], lambda: [None, x]), "None in different"),
        (lambda x: rt.cond(x > 0, x, x), "true_fn .* cannot be called"),
        (lambda x: rt.cond(x > [0.0, 0.0], lambda: x, lambda: x), "must be one value"),
        (lambda x: rt.while_loop(lambda v: v["a"] > 0, lambda v: {"b": x}, {"a": x}), "keys"),
    ],
)
def test_mismatched_bodies_are_refused(optimize, build, message):
    with pytest.raises(errors.InvalidArgumentError, match=message):
        run(build, np.float32(1), optimize=optimize)


def test_a_condition_of_one_element_counts_by_its_value(optimize):
    def choose(flag):
        return rt.cond(flag, lambda: 1, lambda: 2)

    assert run(choose, np.array([False]), static=False, optimize=optimize) == 2
    with pytest.raises(errors.InvalidArgumentError, match="cond/pred"):
        run(choose, np.array([False, False]), static=False, optimize=optimize)


def test_tensorflows_loop_arguments_are_taken(optimize):
    def count(x):
        options = {"parallel_iterations": 1, "swap_memory": True, "name": None}
        return rt.while_loop(lambda v: v < 3, lambda v: v + 1, [x], [x.shape], **options)

    assert run(count, np.int32(0), optimize=optimize) == [3]


@pytest.mark.parametrize("is_fed", [True, False])
def test_a_loop_that_changes_nothing_still_runs(optimize, is_fed):
    def spin(start, timeout=None):
        with rt.Graph() as graph:
            x = rt.placeholder(rt.float32, []) if is_fed else rt.constant(start)
            (y,) = rt.while_loop(lambda v: v > 0, lambda v: [v], [x])
        return rt.Session(graph, optimize).run(y + 1, {x: start} if is_fed else {}, timeout)

    assert spin(-3.0) == -2
    with pytest.raises(errors.DeadlineExceededError):
        spin(1.0, timeout=0.05)


def test_a_long_chain_of_branches(optimize):
    def first_match(x, case=0):
        if case == 60:
            return x
        return rt.cond(ops.Equal(x, case), lambda: -case, lambda: first_match(x, case + 1))

    assert run(first_match, np.int32(58), optimize=optimize) == -58


def test_an_aborted_loop_takes_its_inner_bodies_along(optimize):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [])
        w = rt.NewWhile(graph, [x])
        with w.body_graph:
            rt.cond(x > 0, lambda: rt.cond(x > 1, lambda: x, lambda: -x), lambda: x)
        kept = rt.cond(x > 0, lambda: x, lambda: -x)
        rt.AbortWhile(w)
    assert list(graph.functions.values()) == kept.op.functions
    assert rt.Session(graph, optimize).run(kept, {x: -2}) == 2
