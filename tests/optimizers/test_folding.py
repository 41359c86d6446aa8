import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.ir.values import LazyArray
from tests.optimizers.pass_support import normal, only, optimized, run_plainly, types_in

IMAGE = normal(2, 6, 5, 4)


def conv(x, weights, **attrs):
    return ops.Conv2D(x, weights, **{"strides": [1] * 4, "padding": "SAME", **attrs})


def batch_norm(x, **attrs):
    channels = x.shape[-1]
    scale, offset, mean = (normal(channels, seed=seed) for seed in range(3))
    variance = np.linspace(1e-4, 1, channels, dtype=np.float32)
    attrs = {"is_training": False, "epsilon": 0.01, **attrs}
    return ops.FusedBatchNormV3(x, scale, offset, mean, variance, **attrs)[0]


def test_constants_and_known_sizes_are_folded():
    def build(x):
        width = ops.Cast(ops.Shape(x)[1], DstT=rt.float32)
        return x * ops.Sum(ops.Exp(normal(100)), 0) + width

    result = optimized(build, normal(2, 3), shapes=[[None, 3]], tolerance=1e-6)
    assert types_in(result) == {"Mul": 1, "AddV2": 1}


def test_a_large_result_is_not_folded():
    result = optimized(lambda x: x + ops.Fill([600, 600], 2.0), np.float32(1))
    assert "Fill" in types_in(result)


def test_a_failing_node_stays_to_fail():
    with rt.Graph() as graph:
        ops.GatherV2([1.0, 2.0], 5, 0, name="y")
    result = rt.optimize(graph, "y:0")
    with pytest.raises(rt.errors.InvalidArgumentError, match="'y'"):
        run_plainly(result, "y:0", {})


def test_a_folded_shape_still_waits_for_checks():
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [2], name="x")
        ops.Shape(ops.Exp(ops.CheckNumerics(x, message="bad")), name="y")
    result = rt.optimize(graph, "y:0")
    assert types_in(result) == {"CheckNumerics": 1}
    with pytest.raises(rt.errors.InvalidArgumentError, match="bad"):
        run_plainly(result, "y:0", {"x:0": [1, np.nan]})


@pytest.mark.parametrize("measure", [ops.Shape, ops.Size, lambda x: ops.Shape(ops.Exp(x))[0] * 2])
def test_a_size_that_is_folded_from_a_shape_check_keeps_the_check(measure):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None])
        y = measure(ops.EnsureShape(x, [3]))
    session = rt.Session(graph)
    assert session.run(y, {x: np.ones(3)}) in (3, 6)
    with pytest.raises(rt.errors.InvalidArgumentError, match="EnsureShape"):
        session.run(y, {x: np.ones(4)})


def test_large_weights_are_loaded_once_and_not_held():
    weights, loads = normal(128, 64), []
    lazy = LazyArray(np.float32, weights.shape, lambda: loads.append(1) or weights)
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, 64], name="x")
        ops.Mul(ops.MatMul(x, ops.Transpose(lazy, [1, 0])), normal(128), name="y")
    result = rt.optimize(graph, "y:0")
    assert (types_in(result), loads) == ({"MatMul": 1}, [1])  # to see that they stay in range
    assert isinstance(only(result, "MatMul").inputs[1].known.constant, LazyArray)
    rt.Session(graph).make_callable("y:0", ["x:0"])
    assert loads == [1, 1]  # a plan sees that as it packs them
    actual = run_plainly(result, "y:0", {"x:0": normal(2, 64)})
    np.testing.assert_allclose(actual, normal(2, 64) @ weights.T * normal(128), atol=1e-4)


def test_equal_nodes_are_merged():
    def build(a, b):
        return ops.Exp(a * b) - ops.Exp(b * a), (a - b) / (b - a)

    result = optimized(build, normal(3), normal(3, seed=1))
    assert types_in(result) == {"Mul": 1, "Exp": 1, "Sub": 3, "RealDiv": 1}


def test_nodes_that_only_look_equal_are_not_merged():
    def build(x):
        zeros = [ops.Atan2(zero, x) for zero in (0.0, -0.0)]
        return *zeros, *(ops.LeakyRelu(x, alpha=alpha) for alpha in (0.0, -0.0, 0.5))

    assert types_in(optimized(build, np.float32(-1))) == {"Atan2": 2, "LeakyRelu": 3}


def test_stateful_nodes_are_not_merged():
    with rt.Graph() as graph:
        ops.Sub(*(ops.RandomUniform([2], dtype=rt.float32) for _ in range(2)), name="y")
    assert types_in(rt.optimize(graph, "y:0"))["RandomUniform"] == 2


def rows(x):
    return ops.Reshape(x, [-1, 4])


PRODUCTS = {
    "conv": lambda x: conv(x, normal(3, 3, 4, 5)),
    "grouped": lambda x: conv(x, normal(3, 3, 2, 6)),
    "biased": lambda x: ops.BiasAdd(conv(x, normal(1, 1, 4, 5)), normal(5)),
    "depthwise": lambda x: ops.DepthwiseConv2dNative(
        x, normal(3, 3, 4, 2), strides=[1] * 4, padding="SAME"
    ),
    "transposed": lambda x: ops.Conv2DBackpropInput(
        [2, 12, 10, 3], normal(2, 2, 3, 4), x, strides=[1, 2, 2, 1], padding="SAME"
    ),
    "transposed_volume": lambda x: ops.Reshape(
        ops.Conv3DBackpropInputV2(
            [2, 1, 6, 5, 3], normal(1, 2, 2, 3, 4), x[:, None], strides=[1] * 5, padding="SAME"
        ),
        [2, 6, 5, 3],
    ),
    "batched": lambda x: ops.BatchMatMulV2(x, normal(4, 4), adj_y=True),
    "dense": lambda x: ops.Reshape(ops.MatMul(rows(x), normal(4, 4)), [2, 6, 5, 4]) + normal(4),
}


@pytest.mark.parametrize("product", PRODUCTS)
def test_batch_norms_and_scales_fold_into_weights(product):
    def build(x):
        y = batch_norm(PRODUCTS[product](x))
        return (y - 0.5) * normal(1, y.shape[-1]) / 3.0 + 1.0

    left = types_in(optimized(build, IMAGE, tolerance=1e-5))
    assert left.pop("BiasAdd") == 1
    assert not left.keys() & {"AddV2", "FusedBatchNormV3", "Mul", "RealDiv", "Sub"}


@pytest.mark.parametrize(
    ("after", "stays"),
    [
        (lambda y: batch_norm(y, is_training=True), "FusedBatchNormV3"),
        (lambda y: (batch_norm(y), y), "FusedBatchNormV3"),
        (lambda y: y * normal(5, 1), "Mul"),
        (lambda y: y * normal(1, 1, 1, 1, 5), "Mul"),
        (lambda y: y * np.inf, "Mul"),
        (lambda y: (y + 12582912.0) - 12582912.0, "Sub"),
    ],
)
def test_what_is_not_a_channel_scale_stays(after, stays):
    only(optimized(lambda x: after(conv(x, normal(3, 3, 4, 5))), IMAGE), stays)
