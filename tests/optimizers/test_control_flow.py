import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.ir import dispatch
from tests.optimizers.pass_support import normal, only, optimized, run_plainly, types_in


def body_of(graph):
    return graph.functions[only(graph, "While").attrs["body"].name].graph


def repeat(count, step, *values):
    return rt.while_loop(lambda i, *_: i < count, lambda i, *v: (i + 1, *step(*v)), (0, *values))[
        1:
    ]


def function_of(name, build, *types):
    with rt.Graph() as graph:
        inputs = [rt.placeholder(dtype) for dtype in types]
        outputs, actions = build(*inputs)
    return rt.GraphToFunction(graph, name, inputs, outputs, control_outputs=actions)


def test_nested_calls_are_inlined():
    inner = function_of("inner", lambda x: ([-x, x], []), rt.float32)

    def outer_body(x):
        first, second = ops.PartitionedCall([x], Tout=[rt.float32] * 2, f=inner)
        return [ops.Exp(-first) * second], []

    def build(x):
        x.graph.add_function(function_of("outer", outer_body, rt.float32))
        return dispatch.call("outer", dispatch.call("outer", x))

    result = optimized(build, normal(3))
    assert (types_in(result), result.functions) == ({"Exp": 2, "Mul": 2}, {})


@pytest.mark.parametrize("result_count", [0, 1, 2])
def test_inlined_effects_run_in_order(result_count):
    def double_body(handle):
        value = ops.ReadVariableOp(handle, dtype=rt.float32)
        return [value] * result_count, [ops.AssignAddVariableOp(handle, value)]

    double = function_of("double", double_body, rt.resource)
    with rt.Graph() as graph:
        variable = rt.Variable(1.0)
        last = variable.initializer
        for _ in range(3):
            with rt.control_dependencies([last]):
                types = [rt.float32] * result_count
                last = ops.StatefulPartitionedCall([variable.handle], Tout=types, f=double)
                last = last[0].op if result_count else last
        with rt.control_dependencies([last]):
            ops.Identity(variable.read_value(), name="y")
    result = rt.optimize(graph, "y:0")
    assert not result.functions
    assert run_plainly(result, "y:0", {}) == 8


@pytest.mark.parametrize(("pred", "left"), [(True, "Exp"), (False, "Sin")])
def test_a_constant_condition_picks_its_branch(pred, left):
    result = optimized(lambda x: rt.cond(pred, lambda: ops.Exp(x), lambda: ops.Sin(x)), normal(3))
    assert (types_in(result), result.functions) == ({left: 1}, {})


def test_unused_branch_results_and_arguments_go():
    def build(pred, x, y):
        return rt.cond(pred, lambda: (ops.Exp(y), -x), lambda: (y, x))[1]

    node = only(optimized(build, True, normal(2), normal(3)), "If")
    assert (len(node.inputs), len(node.outputs)) == (2, 1)


def switched(x, pred):
    false, true = ops.Switch(x, pred)
    with rt.control_dependencies([ops.Identity(true).op]):
        two = rt.constant(2.0)
    return ops.Merge([ops.Sin(false), true * two])


@pytest.mark.parametrize(("pred", "left"), [(True, "Mul"), (False, "Sin")])
def test_a_constant_switch_picks_its_side(pred, left):
    assert types_in(optimized(lambda x: tuple(switched(x, pred)), normal(3))) == {left: 1}


def test_a_check_before_the_untaken_side_still_runs():
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [], name="x")
        checked = ops.CheckNumerics(x, message="bad")
        ops.Merge([ops.Switch(checked, True)[0], ops.Switch(x, True)[1]], name="y")
    with pytest.raises(rt.errors.InvalidArgumentError, match="bad"):
        run_plainly(rt.optimize(graph, "y:0"), "y:0", {"x:0": np.nan})


def test_a_dead_fetch_still_fails():
    with rt.Graph() as graph:
        ops.Exp(ops.Switch(1.0, True)[0], name="y")
    with pytest.raises(rt.errors.InvalidArgumentError):
        run_plainly(rt.optimize(graph, "y:0"), "y:0", {})


@pytest.mark.parametrize("pred", [False, True])
def test_folded_values_stay_in_their_branch(pred):
    def build(x, pred):
        false, true = ops.Switch(x, pred)
        return ops.Merge([ops.Size(false), ops.Rank(true) + 10])[0]

    assert types_in(optimized(build, normal(3), pred)) == {"Switch": 1, "Merge": 1}


def test_a_loop_that_never_runs_goes():
    assert types_in(optimized(lambda x: repeat(0, lambda v: [v * v], x), normal(3))) == {}


def test_dead_loop_variables_go_but_those_that_feed_live_ones_stay():
    def build(x):
        return repeat(3, lambda dead, a, b: (ops.Exp(dead), a + b, ops.Sin(b)), x, x, x)[1]

    result = optimized(build, normal(3))
    assert len(only(result, "While").inputs) == 3
    assert "Exp" not in types_in(body_of(result))


def test_constant_arguments_move_into_the_body():
    def build(x):
        weights = rt.constant(normal(3, 3))
        return repeat(2, lambda v: [ops.MatMul(v, weights)], x)

    result = optimized(build, normal(2, 3))
    assert len(only(result, "While").inputs) == 2
    assert only(body_of(result), "MatMul").inputs[1].op.type == "Const"


@pytest.mark.parametrize("iterations", [0, 2])
def test_invariants_are_hoisted_unless_they_could_fail(iterations):
    def build(count, x, y, index):
        return repeat(count, lambda v: [v + ops.Exp(y) * 2.0 + ops.GatherV2(y, index, 0)], x)

    index = np.int32(1 if iterations else 99)
    result = optimized(build, np.int32(iterations), normal(3), normal(3, seed=1), index)
    assert {"Exp", "Mul"} <= types_in(result).keys()
    assert types_in(body_of(result)).keys() == {"AddV2", "GatherV2"}


def test_sizes_that_may_not_match_stay_in_a_loop_that_may_not_run():
    def build(count, x, a, b):
        return repeat(count, lambda v: [v + ops.Sum(a * b, 0)], x)

    arrays = np.int32(0), np.float32(1), normal(2), normal(3)
    result = optimized(build, *arrays, shapes=[[], [], [None], [None]])
    assert "Mul" in types_in(body_of(result))


def test_anything_is_hoisted_from_a_loop_that_is_sure_to_run():
    def build(x, y, index):
        return repeat(2, lambda v: [v + ops.GatherV2(y, index, 0)], x)

    only(optimized(build, normal(3), normal(3), np.int32(1)), "GatherV2")


def test_a_variable_read_is_not_hoisted():
    with rt.Graph() as graph:
        variable = rt.Variable(1.0)

        def step(total):
            with rt.control_dependencies([ops.AssignAddVariableOp(variable.handle, 1.0)]):
                return [total + variable.read_value()]

        with rt.control_dependencies([variable.initializer]):
            (total,) = repeat(3, step, 0.0)
    assert run_plainly(rt.optimize(graph, total), total.name, {}) == 2 + 3 + 4
