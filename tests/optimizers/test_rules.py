import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.optimizers import Known, Report, Rules, check_pass, decline, one_of, op, pat, rule
from tests.optimizers.pass_support import normal, only, optimized, run_plainly, types_in

X = normal(2, 3)


@rule(pat.Neg(pat.Neg(pat.any("x"))))
def cancel(x):
    return x


@rule(pat.Mul(pat.Exp(pat.any("a")), pat.Exp(pat.any("b"))))
def merge_exps(a, b):
    return ops.Exp(a + b)


@op("TestTwicePlus", inputs="x: T", outputs="y: T")
class TwicePlus:
    T: rt.DType = one_of(rt.float32)
    offset: float = 0.0

    def shape(self, x: Known):
        return x.shape

    def evaluate(self, xp, x):
        return x * 2 + self.offset


def test_a_fetched_name_survives():
    result = optimized(lambda x: ops.Neg(ops.Neg(x), name="y"), X, passes=[cancel])
    assert types_in(result) == {}
    assert result.operation("y").type == "Identity"


def test_the_replacement_takes_name_and_device():
    def build(a, b):
        with rt.device("/cpu:0"):
            return ops.Tanh(ops.Mul(ops.Exp(a), ops.Exp(b), name="product"))

    result = optimized(build, X, X, passes=[merge_exps], tolerance=1e-6)
    assert only(result, "Exp").name == "product"
    assert only(result, "AddV2").device == "/cpu:0"


def test_nodes_on_different_devices_are_left():
    def build(x):
        with rt.device("/cpu:0"):
            inner = -x
        return -inner

    assert types_in(optimized(build, X, passes=[cancel])) == {"Neg": 2}


def test_shared_work_is_not_done_twice():
    def build(a, b):
        first, negated = ops.Exp(a), -b
        return first * ops.Exp(b), first, -negated, negated

    result = optimized(build, X, X, passes=[merge_exps, cancel])
    assert types_in(result) == {"Exp": 2, "Mul": 1, "Neg": 1}


def test_control_edges_into_and_out_of_a_match_are_kept():
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [], name="x")
        with rt.control_dependencies([ops.Assert(x > 0, [x])]):
            inner = -x
        outer = -inner
        ops.Square(outer, name="reads")
        with rt.control_dependencies([outer.op]):
            rt.constant(1.0, name="waits")
    result = rt.optimize(graph, ["reads:0", "waits:0"], passes=[cancel])
    assert "Neg" not in types_in(result)
    for fetch in ("reads:0", "waits:0"):
        with pytest.raises(rt.errors.InvalidArgumentError, match="assertion failed"):
            run_plainly(result, fetch, {"x:0": -1.0})


def test_a_dropped_input_keeps_its_effects():
    @rule(pat.Mul(pat.any("x"), pat.const(value=0)))
    def times_zero(x):
        return np.zeros(x.shape.concrete, np.float32)

    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [], name="x")
        ops.Mul(ops.CheckNumerics(x, message="bad"), 0.0, name="y")
    result = rt.optimize(graph, "y:0", passes=times_zero)
    assert result.operation("y").type == "Const"
    with pytest.raises(rt.errors.InvalidArgumentError, match="bad"):
        run_plainly(result, "y:0", {"x:0": np.nan})


def test_stateful_nodes_are_not_matched():
    @rule(pat.CheckNumerics(pat.any("x")))
    def drop_check(x):
        return x

    result = optimized(lambda x: ops.CheckNumerics(x, message=""), X, passes=[drop_check])
    assert types_in(result) == {"CheckNumerics": 1}


def test_a_feed_hides_what_is_behind_it():
    with rt.Graph() as graph:
        ops.Neg(ops.Neg(rt.placeholder(rt.float32, []), name="middle"), name="y")
    result = rt.optimize(graph, "y:0", "middle:0", [cancel])
    assert run_plainly(result, "y:0", {"middle:0": 2.0}) == -2


def test_operands_commute_and_a_user_op_is_a_target():
    @rule(pat.AddV2(pat.Mul(pat.any("x"), 2), pat.const("offset")))
    def use_own_op(x, offset):
        return ops.TestTwicePlus(x, offset=float(offset))

    def build(x):
        return ops.AddV2(1.5, ops.Mul(2.0, x)), x * 2.000001 + 1.5

    result = optimized(build, X, passes=[use_own_op])
    assert types_in(result) == {"TestTwicePlus": 1, "Mul": 1, "AddV2": 1}


def test_attributes_alternatives_and_repeated_names():
    seen = []
    product = pat.MatMul(pat.any("x"), pat.any("x"), transpose_a=True, bind="matmul")

    @rule(pat.either(product, pat.Tanh(pat.any("y"))))
    def look(x, y, matmul):
        seen.append((x is not None, y is not None, matmul and matmul.transpose_b))

    def build(a, b):
        transposed = [ops.MatMul(a, other, transpose_a=True) for other in (a, b)]
        return *transposed, ops.MatMul(a, a, transpose_b=True), ops.Tanh(a)

    optimized(build, X, X, passes=[look])
    assert seen == [(True, False, False), (False, True, None)]


def test_a_test_of_traits_stands_for_a_class_of_ops():
    seen = []

    @rule(pat.op(lambda op: op.is_idempotent, pat.op(lambda op: op.is_involution, ...), bind="top"))
    def look(top):
        seen.append(top.type)

    def build(x):
        return ops.Floor(-x), ops.Abs(-x), ops.Exp(-x), ops.Ceil(ops.TestTwicePlus(x))

    optimized(build, X, passes=[look])
    assert seen == ["Floor", "Abs"]


def test_a_declined_rule_leaves_nothing_and_says_why():
    @rule(pat.Exp(pat.any("x")))
    def hesitate(x):
        ops.Tanh(x)
        return decline("not today")

    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [])
        ops.Mul(ops.Exp(x, name="exp"), ops.Sin(x, name="sin"), name="y")
    report = Report()
    result = rt.optimize(graph, "y:0", passes=[hesitate, merge_exps, cancel], observers=[report])
    assert result.node_count == graph.node_count
    assert report.misses == {
        "hesitate": "at 'exp', not today",
        "merge_exps": "at 'y', 'sin' is a Sin, not a Exp",
        "cancel": "there is no Neg node",
    }
    assert "rule hesitate never fired: at 'exp', not today" in str(report)


@pytest.mark.parametrize(
    ("replace", "message"),
    [
        (lambda x: 1 / 0, "ZeroDivisionError"),
        (lambda x: ops.Cast(x, DstT=rt.int32), "int32"),
        (lambda x: ops.Sum(x, 0), r"float32\[3\]"),
        (lambda x: "x", "it returned 'x'"),
    ],
)
def test_a_faulty_rule_is_named_with_its_node(replace, message):
    faulty = rule(pat.Exp(pat.any("x")), name="faulty")(replace)
    with pytest.raises(rt.errors.InternalError, match=message) as caught:
        optimized(lambda x: ops.Exp(x, name="y"), X, passes=[Rules("mine", [faulty])])
    assert all(word in str(caught.value) for word in ("'mine'", "'faulty'", "'y'"))


def test_a_rule_that_never_settles_is_named():
    @rule(pat.AddV2(pat.any("a"), pat.any("b")))
    def swap(a, b):
        return b + a

    with pytest.raises(rt.errors.InternalError, match="never settles: 'swap'"):
        optimized(lambda a, b: a + b, X, X, passes=[swap])


def test_mistakes_in_a_pattern_are_reported_at_once():
    with pytest.raises(AttributeError, match="did you mean 'Neg'"):
        _ = pat.Negg
    with pytest.raises(rt.errors.InvalidArgumentError, match="takes 1 input"):
        pat.Neg(pat.any(), pat.any())
    with pytest.raises(rt.errors.InvalidArgumentError, match="transpose_a"):
        pat.MatMul(pat.any(), pat.any(), transposea=True)
    with pytest.raises(rt.errors.InvalidArgumentError, match="takes 'y'"):
        rule(pat.Neg(pat.any("x")))(lambda y: y)


def test_rules_work_inside_loops():
    def build(x):
        return rt.while_loop(lambda i, v: i < 3, lambda i, v: (i + 1, ops.Neg(-v)), (0, x))[1]

    result = optimized(build, X, passes=[cancel])
    assert not any("Neg" in types_in(function.graph) for function in result.functions.values())


def test_a_rule_may_be_defined_in_code_of_no_module():
    names = {"pat": pat, "rule": rule}
    exec("cancel = rule(pat.Neg(pat.Neg(pat.any('x'))))(lambda x: x)", names)
    with rt.Graph() as graph:
        y = ops.Neg(ops.Neg(rt.placeholder(rt.float32, [2])))
    assert "Neg" not in [op.type for op in check_pass(names["cancel"], graph, y)]
