"""When a Session plans anew, and who waits for that."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.optimizers import Pass


def doubling():
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [], name="x")
        y = ops.Mul(x, rt.constant(2.0, name="factor"), name="y")
    return graph, x, y


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(
    "edit",
    [
        lambda graph, y: y.op.set_input(1, graph.add_constant(np.array(3, np.float32))),
        lambda graph, y: y.op.inputs[1].replace_uses(graph.add_constant(np.array(3, np.float32))),
        lambda graph, _: graph.operation("factor").set_attr("value", np.array(3, np.float32)),
    ],
)
def test_a_run_follows_an_edit(edit, optimize):
    graph, x, y = doubling()
    session = rt.Session(graph, optimize)
    call = session.make_callable(y, [x])
    assert call(1.0) == session.run("y:0", {"x:0": 1.0}) == 2
    edit(graph, y)
    assert call(1.0) == session.run("y:0", {"x:0": 1.0}) == 3


def test_a_run_follows_control_edges():
    graph, x, y = doubling()
    session = rt.Session(graph)
    with graph:
        check = ops.Assert(x < 0.0, [x])
    assert session.run(y, {x: 1.0}) == 2
    y.op.add_control_input(check)
    with pytest.raises(errors.InvalidArgumentError, match="Assert"):
        session.run(y, {x: 1.0})
    y.op.remove_control_input(check)
    assert session.run(y, {x: 1.0}) == 2


def test_a_run_follows_an_edit_of_a_body():
    with rt.Graph() as graph:
        (y,) = rt.while_loop(lambda v: v < 10.0, lambda v: [v * 2.0], [1.0])
    session = rt.Session(graph)
    assert session.run(y) == 16
    body = graph.functions[y.op.attrs["body"].name]
    next(op for op in body.graph if op.type == "Const").set_attr("value", np.array(3, np.float32))
    assert session.run(y) == 27


def test_names_follow_renaming_and_removal():
    graph, x, y = doubling()
    session = rt.Session(graph)
    call = session.make_callable(y, [x])
    assert session.run("y:0", {x: 1.0}) == 2
    graph.rename(y.op, "old")
    with graph:
        ops.Neg(x, name="y")
    assert (session.run("y:0", {x: 1.0}), call(1.0)) == (-1, 2)
    graph.remove(y.op)
    with pytest.raises(errors.FailedPreconditionError, match=r"'old'.*removed"):
        call(1.0)


def test_a_plan_outlasts_new_nodes_and_edits_of_others():
    graph, x, y = doubling()
    session = rt.Session(graph)
    plan = session.plan(y, [x])
    with graph:
        (y + 1.0).op.set_input(1, x)
    assert session.plan(y, [x]) is plan
    y.op.device = "/cpu:0"
    assert session.plan(y, [x]) is not plan


class Stalls(Pass):
    """Holds up the planning of a graph that has a Sin."""

    name = "stalls"

    def __init__(self):
        self.has_begun, self.may_end = threading.Event(), threading.Event()

    def run(self, item):
        if any(op.type == "Sin" for op in item.graph):
            self.has_begun.set()
            assert self.may_end.wait(60)
        return False


def test_a_run_waits_only_for_the_planning_of_its_own_fetches():
    with rt.Graph() as graph:
        x, v = rt.placeholder(rt.float32, []), rt.Variable(1.0)
        scaled, step, slow = x * v, v.assign_add(1.0), ops.Sin(x)
    stall = Stalls()
    session = rt.Session(graph, [stall])
    session.run(v.initializer)
    assert session.run(scaled, {x: 2.0}) == 2
    with ThreadPoolExecutor(1) as pool:
        planning = pool.submit(session.run, slow, {x: 0.0})
        try:
            assert stall.has_begun.wait(60)
            session.run(step)
            assert session.run(scaled, {x: 2.0}) == 4
            with pytest.raises(errors.DeadlineExceededError):
                session.run(slow, {x: 0.0}, timeout=0.01)
        finally:
            stall.may_end.set()
        assert planning.result() == 0


def test_a_timeout_covers_planning_and_leaves_the_session_working():
    graph, x, y = doubling()
    session = rt.Session(graph)
    with pytest.raises(errors.DeadlineExceededError, match="planned"):
        session.run(y, {x: 1.0}, timeout=0)
    assert session.run(y, {x: 1.0}) == 2
