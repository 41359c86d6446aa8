import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.optimizers.pass_support import SPECIALS, normal, optimized, run_plainly, types_in

INTEGERS = np.array([0, -1, 7, 2**31 - 1], np.int32)


def cast(x, *types):
    for dtype in types:
        x = ops.Cast(x, DstT=dtype)
    return x


@pytest.mark.parametrize(
    ("build", "left"),
    [
        (lambda x: (x * 1.0 / 1.0 - 0.0 + -0.0) ** 1.0, {}),
        (lambda x: x + 0.0, {"AddV2": 1}),
        (lambda x: 0.0 - x, {"Sub": 1}),
        (lambda x: x * 0.0, {"Mul": 1}),
        (lambda x: x * np.ones((2, 1), np.float32), {"Mul": 1}),
        (lambda x: ops.FloorDiv(x, 1.0), {"FloorDiv": 1}),
        (lambda x: (1.0 - x) + 1e-9, {"Sub": 1, "AddV2": 1}),
        (lambda x: x / 4.0, {"Mul": 1}),
        (lambda x: x / 3.0, {"RealDiv": 1}),
        (lambda x: (-x) ** 2.0, {"Square": 1}),
        (lambda x: ops.Exp(x) + -x, {"Exp": 1, "Sub": 1}),
        (lambda x: ops.Relu(ops.Relu6(ops.Relu(x))), {"Relu6": 1}),
        (lambda x: ops.LogicalNot(x < 1.0), {"Less": 1, "LogicalNot": 1}),
        (lambda x: ops.LogicalNot(ops.Equal(x, 1.0)), {"NotEqual": 1}),
        (lambda x: ops.LogicalNot(ops.Equal(x, 1.0, False)), {"NotEqual": 1}),
        (lambda x: ops.SelectV2(True, x, ops.Exp(x)), {}),
        (lambda x: cast(x, rt.float64, rt.float32), {}),
        (lambda x: cast(x, rt.float16, rt.float32), {"Cast": 2}),
    ],
)
def test_float_algebra_keeps_special_values(build, left):
    assert types_in(optimized(build, SPECIALS)) == left


@pytest.mark.parametrize(
    ("build", "left"),
    [
        (lambda x: ops.FloorDiv(x + 0, 1), {}),
        (lambda x: (x + 3) + 4, {"AddV2": 1}),
        (lambda x: ops.LogicalNot(x < 5), {"GreaterEqual": 1}),
        (lambda x: cast(x, rt.int64, rt.float32), {"Cast": 1}),
        (lambda x: cast(x, rt.float32, rt.int64), {"Cast": 2}),
        (lambda x: cast(x, rt.uint64, rt.float64), {"Cast": 2}),
    ],
)
def test_integer_algebra(build, left):
    assert types_in(optimized(build, INTEGERS)) == left


@pytest.mark.parametrize(
    ("build", "left"),
    [
        (lambda x: ops.Tile(ops.Pad(x, [[0, 0], [0, 0]]), [1, 1])[:, ...], {}),
        (lambda x: ops.Slice(x, [0, 0], [-1, 6]), {}),
        (lambda x: x[:1], {"StridedSlice": 1}),
        (lambda x: x[:, ::-1], {"StridedSlice": 1}),
        (lambda x: ops.Reshape(ops.Reshape(x, [-1, 2, 3]), ops.Shape(x)), {}),
        (lambda x: ops.Reshape(x, [ops.Shape(x)[0], 2, 3]), {"Reshape": 1}),
        (
            lambda x: ops.Reshape(x, [ops.Shape(x)[0] + 1, 4]),
            {"Shape": 1, "StridedSlice": 1, "AddV2": 1, "Pack": 1, "Reshape": 1},
        ),
        (lambda x: ops.Reshape(ops.ExpandDims(x, 0), [3, -1]), {"Reshape": 1}),
        (lambda x: ops.Squeeze(ops.ExpandDims(x, -1), squeeze_dims=[2]), {}),
        (lambda x: ops.Sum(x, np.zeros(0, np.int32)), {}),
        (lambda x: ops.EnsureShape(x, shape=[None, 6]), {}),
        (lambda x: ops.EnsureShape(x, shape=[2, 6]), {"EnsureShape": 1}),
        (lambda x: ops.ConcatV2(ops.Split(1, x, num_split=3), -1), {}),
        (lambda x: ops.ConcatV2(ops.Split(1, x, num_split=3), 0), {"Split": 1, "ConcatV2": 1}),
        (lambda x: ops.Pack(ops.Unpack(x, num=6, axis=1), axis=1), {}),
        (lambda x: ops.ConcatV2([x, ops.ConcatV2([x, x], 1)], 1), {"ConcatV2": 1}),
        (lambda x: ops.ConcatV2([x, ops.ConcatV2([x, x], 0)], -2), {"ConcatV2": 1}),
    ],
)
def test_rearranging(build, left):
    assert types_in(optimized(build, normal(2, 6), shapes=[[None, 6]])) == left


@pytest.mark.parametrize(
    ("build", "left"),
    [
        (lambda x: ops.Log(ops.Exp(x + 0.0)), {}),
        (lambda x: x / 3.0 * 5.0, {"Mul": 1}),
        (lambda x: x / x**0.5, {"Rsqrt": 1, "Mul": 1}),
        (lambda x: x * 2.0 + 3.0 * x, {"Mul": 1}),
        (lambda x: ops.Exp(ops.Log(1.0 + x) * x) - 1.0, {"Log1p": 1, "Mul": 1, "Expm1": 1}),
        (lambda x: ops.Log(ops.Softmax(x)), {"LogSoftmax": 1}),
    ],
)
def test_inexact_algebra_is_opt_in(build, left):
    x, passes = np.array([0.5, 1.0, 3.0], np.float32), ["inexact_algebra", "fold_constants"]
    assert types_in(optimized(build, x, passes=passes, tolerance=1e-6)) == left
    assert types_in(optimized(build, x)) != left


def test_stripping_checks_is_opt_in():
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [], name="x")
        with rt.control_dependencies([ops.Assert(x > 0, [x])]):
            ops.Exp(ops.CheckNumerics(x, message=""), name="y")
    assert {"Assert", "CheckNumerics"} <= types_in(rt.optimize(graph, "y:0")).keys()
    stripped = rt.optimize(graph, "y:0", passes=["strip_debug", "dependencies"])
    assert types_in(stripped) == {"Exp": 1}
    assert np.isnan(run_plainly(stripped, "y:0", {"x:0": np.nan}))


def test_needless_nodes_and_control_edges_go():
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [], name="x")
        check = ops.Assert(x > 0, [x], name="check")
        with rt.control_dependencies([check, ops.Assert(True, [x]), rt.constant(1).op]):
            gathered = ops.NoOp()
        with rt.control_dependencies([gathered]):
            first = ops.Exp(ops.StopGradient(ops.Identity(x)), name="first")
        with rt.control_dependencies([check, first.op]):
            ops.Sin(first, name="y")
    result = rt.optimize(graph, "y:0")
    assert types_in(result) == {"Greater": 1, "Assert": 1, "Exp": 1, "Sin": 1}
    edges = [(c.name, op.name) for op in result for c in op.control_inputs]
    assert edges == [("check", "first")]


@pytest.mark.parametrize(("follows_product", "products"), [(True, 1), (False, 2)])
def test_the_half_of_a_prelu_joins_its_slopes_only_after_a_product(follows_product, products):
    def build(x):
        y = ops.MatMul(x, normal(3, 3)) + normal(3) if follows_product else x
        return ops.Relu(y) + 3 * normal(3, seed=1) * (y - ops.Abs(y)) * 0.5

    assert types_in(optimized(build, normal(4, 3)))["Mul"] == products


@pytest.mark.parametrize(("slope", "products"), [(1.5e-38, 2), (1.0, 1), (0.0, 1)])
def test_the_half_of_a_prelu_keeps_extreme_values(slope, products):
    def build(x):
        y = ops.MatMul(x, np.ones((1, 1), np.float32))
        return (y - ops.Abs(y)) * np.float32([slope]) * 0.5

    assert types_in(optimized(build, np.float32([[-1.5e38], [-3e38], [-8]])))["Mul"] == products


def test_a_whole_slice_from_a_fed_start_keeps_its_check():
    with rt.Graph() as graph:
        x, begin = rt.placeholder(rt.float32, [2]), rt.placeholder(rt.int32, [1])
        y = ops.Slice(x, begin, [2]) + 1.0
    session = rt.Session(graph)
    assert session.run(y, {x: [1, 2], begin: [0]}).tolist() == [2, 3]
    with pytest.raises(rt.errors.InvalidArgumentError):
        session.run(y, {x: [1, 2], begin: [1]})
