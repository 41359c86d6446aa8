"""Functions that call themselves."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.ir.attrs import FuncRef


def function(name, build):
    with rt.Graph() as body:
        inputs = [rt.placeholder(rt.int32, []), rt.placeholder(rt.resource, [])]
        result = ops.Identity(build(*inputs))
    return rt.GraphToFunction(body, name, inputs, [result])


def recursing(tmp_path, *steps):
    """Each step is given a call of the next, in a circle. All count their calls."""
    stubs = [function(f"stub{i}", lambda n, _: n) for i in range(len(steps))]

    def counting(step, following):
        def build(n, calls):
            def call(m):
                return ops.StatefulPartitionedCall([m, calls], [rt.int32], following)[0]

            with rt.control_dependencies([ops.AssignAddVariableOp(calls, 1)]):
                return step(call, ops.Identity(n))

        return build

    with rt.Graph() as graph:
        pairs = enumerate(zip(steps, stubs[1:] + stubs[:1], strict=True))
        real = [function(f"real{i}", counting(*pair)) for i, pair in pairs]
        for each in real:
            graph.add_function(each)
        n, calls = rt.placeholder(rt.int32, [], name="n"), ops.VarHandleOp(rt.int32, [])
        with rt.control_dependencies([ops.AssignVariableOp(calls, 0)]):
            (y,) = ops.StatefulPartitionedCall([n, calls], [rt.int32], real[0], name="y")
        with rt.control_dependencies([y]):
            ops.ReadVariableOp(calls, rt.int32, name="calls")
    for op in (op for each in graph.functions.values() for op in each.graph if "f" in op.attrs):
        op.set_attr("f", FuncRef(op.attrs["f"].name.replace("stub", "real")))
    rt.save_graph(graph, tmp_path / "graph.pb")
    return rt.load_graph(tmp_path / "graph.pb")


def fibonacci(call, n):
    return rt.cond(n < 2, lambda: n, lambda: call(n - 1) + call(n - 2))


def count_down(call, n):
    return rt.cond(n > 0, lambda: call(n - 1) + 1, lambda: 1 // (n + 1))


def sum_of_smaller(call, n):
    return rt.while_loop(lambda i, _: i < n, lambda i, total: (i + 1, total + call(i)), (0, 1))[1]


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize(
    ("steps", "n", "expected"),
    [
        ([fibonacci], 10, [55, 177]),
        ([sum_of_smaller], 5, [32, 32]),
        ([count_down, lambda call, n: call(n) * 2], 3, [15, 7]),
    ],
)
def test_recursion_gives_values_and_keeps_effects(tmp_path, steps, n, expected, optimize):
    session = rt.Session(recursing(tmp_path, *steps), optimize)
    for _ in range(2):
        np.testing.assert_array_equal(session.run(["y:0", "calls:0"], {"n:0": n}), expected)


def test_depth_is_bounded_and_errors_come_out(tmp_path):
    session = rt.Session(recursing(tmp_path, count_down))
    with pytest.raises(errors.ResourceExhaustedError, match=r"101 calls deep.*nesting"):
        session.run("y:0", {"n:0": 100})
    with pytest.raises(errors.InvalidArgumentError, match="FloorDiv"):
        session.run("y:0", {"n:0": -1})
    assert session.run("y:0", {"n:0": 99}) == 100


def test_a_timeout_stops_it(tmp_path):
    call = rt.Session(recursing(tmp_path, fibonacci)).make_callable("y:0", ["n:0"])
    with pytest.raises(errors.DeadlineExceededError):
        call(80, timeout=0.02)
