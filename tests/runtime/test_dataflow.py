"""TF1's Switch, Merge and loop frames, wired by hand."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from tests.support import assert_native

pytestmark = pytest.mark.parametrize("optimize", [True, False])


def wired_loop(name, cond, body, values, constants=()):
    """`cond` and `body` get the loop's values and then `constants`."""
    fixed = [ops.Enter(constant, name, is_constant=True) for constant in constants]
    merges = [
        ops.Merge([entered, entered]).output for entered in (ops.Enter(v, name) for v in values)
    ]
    holds = ops.LoopCond(cond(*merges, *fixed))
    switches = [ops.Switch(merge, holds) for merge in merges]
    following = body(*(ops.Identity(switch.output_true) for switch in switches), *fixed)
    for merge, value in zip(merges, following, strict=True):
        merge.op.set_input(1, ops.NextIteration(value))
    merges[0].graph.forget_shapes()
    return [ops.Exit(switch.output_false) for switch in switches]


def test_a_dead_branch_never_runs(optimize):
    with rt.Graph() as graph:
        n = rt.placeholder(rt.int32, [None])
        zero, other = ops.Switch(n, ops.All(n > 0, 0))
        quotient = 12 // other
        merged = ops.Merge([zero - 1, quotient])
    session = rt.Session(graph, optimize)
    for value, (expected, index) in ((0, (-1, 0)), (4, (3, 1))):
        result = session.run(merged, {n: [value] * 20})
        assert (result.output.tolist(), result.value_index) == ([expected] * 20, index)
    with pytest.raises(errors.InvalidArgumentError, match="branch was not taken"):
        session.run(quotient, {n: [0]})


def test_a_control_edge_carries_deadness(optimize):
    with rt.Graph() as graph:
        p, count = rt.placeholder(rt.bool), rt.Variable(0)
        with rt.control_dependencies([ops.Identity(ops.Switch(p, p).output_true)]):
            add = count.assign_add(1, read_value=False)
    session = rt.Session(graph, optimize)
    session.run(count.initializer)
    for value in (True, False, True):
        session.run(add, {p: value})
    assert session.run(count) == 2
    with pytest.raises(errors.InvalidArgumentError, match=r"scalar|rank 0"):
        session.run(add, {p: [True, True]})


def test_nested_frames_with_growing_shapes(optimize):
    with rt.Graph() as graph:
        n, x = rt.placeholder(rt.int32, []), rt.placeholder(rt.float32, [10])

        def outer(i, grown, n, x):
            inner = wired_loop(
                "inner",
                lambda j, _, i, x: j < i,
                lambda j, g, i, x: (j + 1, ops.ConcatV2([g, x], 0)),
                [i * 0, grown],
                [i, x],
            )
            return i + 1, inner[1]

        inside = []
        _, grown = wired_loop(
            "outer", lambda i, _, n, x: inside.append(i) or i < n, outer, [n * 0, x], [n, x]
        )
        size = ops.Size(grown)
    session, ones = rt.Session(graph, optimize), np.ones(10, np.float32)
    assert [session.run(size, {n: iterations, x: ones}) for iterations in (0, 4, 2)] == [10, 70, 20]
    assert_native(session, size, {n: 4, x: ones})
    with pytest.raises(errors.InvalidArgumentError, match="inside a loop"):
        session.run(inside[0], {n: 1, x: ones})
