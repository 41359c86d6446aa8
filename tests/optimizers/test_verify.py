import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.optimizers import Pass, Rules, check_pass, decline, default_pipeline, pat, rule
from graphrt.optimizers.verifying.verifier import VerificationError
from tests.optimizers.pass_support import normal, run_plainly

X, Y, A, B = pat.any("x"), pat.any("y"), pat.const("a"), pat.const("b")


def graph_of(build, *shapes, dtype=rt.float32):
    """Its inputs are "x0", "x1" ..., and its result is "y"."""
    with rt.Graph() as graph:
        inputs = [rt.placeholder(dtype, shape, name=f"x{i}") for i, shape in enumerate(shapes)]
        ops.Identity(build(*inputs), name="y")
    return graph


def fault_of(step, graph, fetches="y:0", **options):
    with pytest.raises(VerificationError) as caught:
        rt.optimize(graph, fetches, passes=step, **{"verify": True, **options})
    return caught.value


def layer_norm(x):
    centered = x - ops.Mean(x, -1, keep_dims=True)
    return centered * ops.Rsqrt(ops.Mean(ops.Square(centered), -1, keep_dims=True) + 1e-12)


def dense(x):
    return ops.MatMul(x, normal(6, 6))


WRONG = {
    "epsilon": (pat.AddV2(X, 1e-12), lambda x: x, lambda x: 1.0 / (ops.Abs(x) + 1e-12)),
    "epsilon_of_a_norm": (pat.AddV2(X, 1e-12), lambda x: x, layer_norm),
    "times_zero": (pat.Mul(X, 0.0), lambda x: ops.ZerosLike(x), lambda x: x * 0.0),
    "product_times_zero": (pat.Mul(X, 0.0), lambda x: ops.ZerosLike(x), lambda x: dense(x) * 0.0),
    "minus_itself": (pat.Sub(X, X), lambda x: ops.ZerosLike(x), lambda x: x - x),
    "plus_zero": (pat.AddV2(X, 0.0), lambda x: x, lambda x: x + 0.0),
    "zero_minus": (pat.Sub(0.0, X), lambda x: -x, lambda x: 0.0 - x),
    "ties": (
        pat.ArgMax(pat.op(("Sigmoid", "Relu"), X), A),
        lambda x, a: ops.ArgMax(x, a),
        lambda x: ops.ArgMax(ops.Sigmoid(x), 1),
    ),
    "ties_of_softmax": (
        pat.ArgMax(pat.Softmax(X), A),
        lambda x, a: ops.ArgMax(x, a),
        lambda x: ops.ArgMax(ops.Softmax(x), 1),
    ),
    "regrouped": (
        pat.AddV2(pat.Sub(A, X), B),
        lambda x, a, b: (a + b) - x,
        lambda x: (1.0 - ops.Sigmoid(dense(x))) + 1e-9,
    ),
    "reassociated": (
        pat.AddV2(pat.AddV2(X, A), B),
        lambda x, a, b: x + (a + b),
        lambda x: x + 0.1 + 0.2,
    ),
    "overflow": (pat.Log(pat.Exp(X)), lambda x: x, lambda x: ops.Log(ops.Exp(x))),
    "not_less": (pat.LogicalNot(pat.Less(X, Y)), lambda x, y: x >= y, lambda x: ~(x < 0.3)),
    "equality": (pat.Less(X, Y), lambda x, y: x <= y, lambda x: x < 0.3),
    "broadcast": (pat.Mul(X, A), lambda x: x, lambda x: x * np.ones((4, 6), np.float32)),
    "wrong_scale": (
        pat.Mul(pat.MatMul(X, A), B),
        lambda x, a, b: ops.MatMul(x, a * b * np.float32(1.001)),
        lambda x: dense(x) * 3.0,
    ),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_tempting_rule_is_caught_with_an_input_that_shows_it(name):
    pattern, replace, build = WRONG[name]
    step, graph = rule(pattern, name=name)(replace), graph_of(build, [None, 6])
    names = [op.name for op in graph]
    error = fault_of(step, graph)
    assert (error.pass_name, error.rule) == (name, name)
    assert error.node == graph.operation("y").inputs[0].op.name or "epsilon" in name
    assert [op.name for op in graph] == names
    wrong = rt.optimize(graph, "y:0", passes=step)
    old, new = (run_plainly(g, "y:0", error.inputs) for g in (graph, wrong))
    assert old.tobytes() != new.tobytes()


@rule(pat.Mul(X, 0.0))
def times_zero(x):
    return ops.ZerosLike(x)


@pytest.mark.parametrize("shape", [[], [1], None])
@pytest.mark.parametrize("dtype", [rt.float16, rt.bfloat16, rt.float64, rt.complex64])
def test_every_float_type_and_small_shape_gets_special_values(dtype, shape):
    step = rule(pat.Sub(X, X))(lambda x: ops.ZerosLike(x))
    assert "nan" in str(fault_of(step, graph_of(lambda x: x - x, shape, dtype=dtype)))


def test_the_one_wrong_rewrite_among_many_is_named():
    def build(x):
        for _ in range(9):
            x = ops.Neg(ops.Neg(x))
        return ops.Neg(ops.Neg(ops.Mul(x, 0.0, name="mask")))

    cancel = rule(pat.Neg(pat.Neg(X)), name="cancel")(lambda x: x)
    error = fault_of(Rules("mine", [cancel, times_zero]), graph_of(build, [3]))
    assert str(error).startswith("node 'mask' (Mul): rule 'times_zero' of pass 'mine' changes")
    assert "'x0:0' = float32[3]" in str(error)


def test_a_rule_that_may_round_does_not_cover_for_another():
    fold = rule(pat.Mul(pat.MatMul(X, A), B))(lambda x, a, b: ops.MatMul(x, a * b))
    graph = graph_of(lambda x, z: dense(x) * 3.0 + z * 0.0, [2, 6], [6])
    assert fault_of(Rules("mine", [fold, times_zero]), graph).rule == "times_zero"


def test_a_rewrite_inside_a_loop_is_named():
    def build(x):
        body = lambda i, v: [i + 1, v + ops.Mul(x, 0.0, name="inner")]  # noqa: E731
        return rt.while_loop(lambda i, v: i < 2, body, [0, ops.OnesLike(x)])[1]

    assert fault_of(times_zero, graph_of(build, [3])).node == "inner"


@pytest.mark.parametrize(
    "finish",
    [
        lambda y: y,
        lambda y: ops.ArgMax(y, -1),
        lambda y: ops.Floor(y * 1e4),
        lambda y: ops.Where(ops.Floor(y * 1e5) % 2.0 > 0.0),
        lambda y: ops.Sin(y * 1e4),
    ],
)
def test_rounding_is_no_fault_even_where_it_is_amplified(finish):
    def build(x):
        y = ops.Conv2D(x, normal(3, 3, 4, 5), strides=[1] * 4, padding="SAME")
        scale, offset, mean, spread = normal(4, 5)
        return finish(ops.FusedBatchNormV3(y, scale, offset, mean, spread**2, is_training=False)[0])

    result = check_pass("fold_scales", graph_of(build, [None, 8, 8, 4]), "y:0")
    assert "FusedBatchNormV3" not in [op.type for op in result]


def test_a_product_may_be_regrouped():
    step = rule(pat.MatMul(pat.MatMul(X, A), B))(lambda x, a, b: ops.MatMul(x, a @ b))
    check_pass(step, graph_of(lambda x: ops.MatMul(dense(x), normal(6, 1)), [1, 6]), "y:0")


def test_an_inexact_pass_is_held_to_ordinary_inputs_only():
    graph = graph_of(lambda x: ops.Log(ops.Exp(x)) / 3.0 + 0.0, [5])
    check_pass("inexact_algebra", graph, "y:0")
    fault_of(rule(pat.Exp(X), exact=False)(lambda x: x + 1.0), graph)


class Edit(Pass):
    """Calls `edit` once, and claims to have changed nothing."""

    in_functions = False

    def __init__(self, edit):
        self.edit = edit

    def run(self, item):
        self.edit(item)
        return False


def test_a_pass_is_named_with_the_node_even_if_it_denies_the_change():
    def bypass(item):
        op = item.graph.operation("abs")
        item.replace(op, op.inputs[0])

    error = fault_of(Edit(bypass), graph_of(lambda x: ops.Exp(ops.Abs(-x, name="abs")), [3]))
    assert (error.pass_name, error.rule, error.node) == ("Edit", None, "abs")


def test_a_changed_dtype_is_caught():
    def widen(item):
        graph = item.graph
        old = graph.operation("y")
        graph.rename(old, "old")
        with graph:
            ops.Cast(old.outputs[0], DstT=rt.float64, name="y")

    assert "float32, and is now float64" in str(fault_of(Edit(widen), graph_of(ops.Exp, [3])))


def test_a_lost_assignment_or_check_is_caught():
    def build(x):
        variable = rt.Variable(np.zeros(3, np.float32), name="total")
        update = variable.assign_add(x, name="update", read_value=False)
        with rt.control_dependencies([update, ops.Assert(x[0] > 0.0, [x], name="check")]):
            return ops.Exp(x, name="exp")

    def skipping(name):
        nodes = lambda item: map(item.graph.operation, ("exp", name))  # noqa: E731
        return Edit(lambda item: rt.Operation.remove_control_input(*nodes(item)))

    graph = graph_of(build, [3])
    assert "'total' was" in str(fault_of(skipping("update"), graph))
    assert "the check 'check' failed" in str(fault_of(skipping("check"), graph))


def test_random_ops_give_no_false_alarm_but_may_not_be_merged():
    def noise(name):
        return ops.RandomUniform([3], dtype=rt.float32, name=name)

    def build(x):
        inner = rt.cond(rt.constant(True), lambda: noise("c") * 1.0, lambda: x)
        return (noise("a") - noise("b")) * 1.0 + inner

    def merge(item):
        item.graph.tensor("b").replace_uses(item.graph.tensor("a"))

    graph = graph_of(build, [3])
    check_pass(default_pipeline(), graph, "y:0")
    fault_of(Edit(merge), graph)


def test_a_loop_that_some_inputs_make_endless_is_still_checked():
    def build(x):
        return rt.while_loop(lambda v: v < 100.0, lambda v: [ops.Neg(ops.Neg(v)) * 2.0], [x])[0]

    graph = graph_of(build, [])
    check_pass("arithmetic", graph, "y:0")
    fault_of(rule(pat.Mul(X, 2.0))(lambda x: x * 3.0), graph)


def test_integers_and_sizes_are_found_that_let_the_graph_run():
    with rt.Graph() as graph:
        index, order = rt.placeholder(rt.int64, [None]), rt.placeholder(rt.int32, [2])
        rows = ops.GatherV2(rt.placeholder(rt.float32, [2, None]), index, 0)
        y = ops.Transpose(ops.MatMul(rows, normal(11, 2)), order) * 0.0
    assert fault_of(times_zero, graph, y).inputs[order.name].tolist() == [1, 0]


def test_the_users_inputs_are_tried_first():
    graph = graph_of(lambda x: ops.Equal(x, 123456), [], dtype=rt.int32)
    never = rule(pat.Equal(X, A))(lambda x: x < x)
    error = fault_of(never, graph, verify=[{"x0": 5}, {graph.tensor("x0"): 123456}])
    assert "your input 2" in str(error)
    with pytest.raises(errors.InvalidArgumentError, match="did you mean 'x0:0'"):
        rt.optimize(graph, "y:0", passes=never, verify={"x": 1})
    with pytest.raises(errors.InvalidArgumentError, match="verify is given a str"):
        rt.optimize(graph, "y:0", verify="yes")


def test_one_of_several_outputs_is_fed_by_its_own_name():
    graph = graph_of(lambda x: ops.Unpack(x, num=2, name="parts")[1] * 0.0, [2, 3])
    error = fault_of(times_zero, graph, feeds=["parts:1"], verify={"parts:1": [1, 2, -3]})
    assert error.inputs["parts:1"].tolist() == [1, 2, -3]


def test_it_says_so_when_nothing_could_be_compared():
    graph = graph_of(lambda x: ops.Reshape(x, [1009, 1013]) * 1.0, [None])
    with pytest.warns(RuntimeWarning, match="no values were compared"):
        rt.optimize(graph, "y:0", verify=True)
    with pytest.raises(AssertionError, match="no values were compared"):
        check_pass("arithmetic", graph, "y:0")
    check_pass("arithmetic", graph, "y:0", inputs={"x0": np.ones(1009 * 1013, np.float32)})


def test_check_pass_fails_a_rule_that_is_wrong_or_idle():
    graph = graph_of(lambda x: x * 0.0, [3])
    shy = rule(pat.Mul(X, A), name="shy")(lambda x: decline("not today"))
    with pytest.raises(AssertionError, match="rule 'times_zero' changes the answer"):
        check_pass(times_zero, graph, "y:0")
    with pytest.raises(AssertionError, match=r"'shy' never fired.\n.*at 'Mul', not today"):
        check_pass(shy, graph, "y:0")
    check_pass(shy, graph, "y:0", fires=False)
    with pytest.raises(AssertionError, match="leave the graph alone"):
        check_pass("arithmetic", graph_of(lambda x: x * 1.0, [3]), "y:0", fires=False)


def test_a_loop_that_ends_only_for_factors_above_one_is_verified(monkeypatch):
    @rule(pat.Square(pat.any("x")))
    def square_by_doubling(x):
        return x + x

    monkeypatch.setattr("graphrt.optimizers.verifying.trials._FIRST_TIMEOUT", 0.2)
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [])
        (z,) = rt.while_loop(lambda v: v < 100.0, lambda v: [v * x], [ops.Square(x)])
    with pytest.raises(errors.InternalError, match="square_by_doubling"):
        rt.optimize(graph, z, passes=square_by_doubling, verify=True)


def test_an_empty_result_of_strings_does_not_hide_a_fault():
    with rt.Graph() as graph:
        ops.Identity(np.array([], object), name="words")
        ops.Identity(dense(rt.placeholder(rt.float32, [2, 6])), name="y")
    drop_product = rule(pat.MatMul(X, A))(lambda x: x)
    assert "'y:0' was" in fault_of(drop_product, graph, ["words:0", "y:0"]).message


def test_an_input_past_the_limit_is_not_made_up():
    graph = graph_of(lambda x: ops.Neg(ops.Neg(x)), [2**20, 2**20])
    with pytest.raises(errors.ResourceExhaustedError, match="tensor_bytes"):
        rt.optimize(graph, "y:0", verify=True)
