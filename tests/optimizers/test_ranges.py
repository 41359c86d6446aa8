"""Optimizing keeps the answer near the ends of the floating-point range."""

import ctypes
import ctypes.util
import platform

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.ir.values import LazyArray
from tests.optimizers.pass_support import normal, types_in

SUBNORMAL = np.float32(1e-40)


def answers(build, *arrays):
    """Of the graph as written, of a plan, and of the graph that `rt.optimize` gives."""
    with rt.Graph() as graph:
        inputs = [rt.placeholder(array.dtype, array.shape) for array in arrays]
        name = build(*inputs).name
    feeds = {tensor.name: array for tensor, array in zip(inputs, arrays, strict=True)}
    saved = rt.optimize(graph, name, list(feeds))
    sessions = rt.Session(graph, optimize=False), rt.Session(graph), rt.Session(saved)
    return [session.run(name, feeds) for session in sessions]


def assert_kept(build, *arrays):
    written, *optimized = answers(build, *arrays)
    assert np.isfinite(written).all() and written.any()
    for found in optimized:
        np.testing.assert_allclose(found, written, rtol=1e-5)


def norm(y, scale, mean=0.0, offset=0.0):
    size = y.shape[-1]
    constants = (np.full(size, value, np.float32) for value in (scale, offset, mean, 1))
    image = ops.Reshape(y, [1, 1, 1, size])
    return ops.FusedBatchNormV3(image, *constants, is_training=False, epsilon=0.0)[0]


SCALINGS = {"multiply": lambda y, c: y * c, "divide": lambda y, c: y / (1 / c), "norm": norm}


@pytest.mark.parametrize("size", [2, 96], ids=["small", "scaled while packing"])
@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize(
    ("x", "weight", "scale"),
    [(0, 1e30, 1e9), (1e-30, 1e37, 1e3), (1e20, 1e-20, 1e-20), (1e36, 1e-36, 1e-4)],
)
def test_a_scaled_weight_stays_in_range(x, weight, scale, scaling, size):
    weights, row = np.ones((size, size), np.float32), np.zeros((1, size), np.float32)
    weights[0], row[0, :2] = weight, (x, 1)
    assert_kept(lambda fed: SCALINGS[scaling](fed @ weights, scale), row)


def test_only_the_layer_that_would_leave_the_range_keeps_its_scale():
    weights = normal(96, 96)
    odd = weights.copy()
    odd[3, 5] = 2e-38
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [1, 96])
        y = ops.Sin((x @ weights) * 0.3) @ odd * 0.3
    assert types_in(rt.optimize(graph, y))["Mul"] == 1
    steps = rt.Session(graph).plan(y, [x]).steps
    assert [step.label for step in steps].count("Mul") == 1


@pytest.mark.parametrize(
    ("row", "after"),
    [
        ([1e30, -1e30, 1], lambda y: y * 1e9),
        ([1e30, -1e30, 1], lambda y: y * 1024.0 * 1024.0 * 1024.0),
        ([1e-29] * 64, lambda y: y * 1e-9),
        ([-1e36], lambda y: (y + 1e36) * 1e3 + 1.0),
        ([1e8], lambda y: norm(y, 1.1, mean=1e8, offset=0.5)),
        ([1e-10], lambda y: (y + 1e-10) * 1e-20 * 1e-5 * 1e30),
    ],
)
def test_terms_and_biases_stay_in_range(row, after):
    assert_kept(lambda x: after(x @ np.ones((len(row), 2), np.float32)), np.float32([row]))


def test_a_sum_does_not_start_from_a_huge_bias():
    weights, rounder = np.ones((64, 32), np.float32), 12582912.0
    assert_kept(lambda x: (x @ weights + rounder) - rounder, np.full((16, 64), 0.25, np.float32))


def test_scaling_twice_never_writes_the_weights_or_an_earlier_result():
    weights = normal(96, 96)
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [96, 96])
        y = (x @ graph.add_constant(LazyArray(np.float32, (96, 96), lambda: weights))) * 3.0 * 5.0
    result = rt.optimize(graph, y)
    for _ in range(2):
        found = rt.Session(result).run(y.name, {x.name: np.eye(96)})
        np.testing.assert_allclose(found, normal(96, 96) * 15, rtol=1e-6)


def test_float64_constants_are_joined_within_range():
    assert_kept(lambda x: (x @ np.full((1, 2), 1e306)) * 1e3, np.float64([[1e-300]]))
    assert_kept(lambda x: (x @ np.ones((1, 2))) / 1e308, np.float64([[1e300]]))


def test_a_subnormal_weight_stays_zero_when_it_is_scaled():
    weights = np.float32([[SUBNORMAL, SUBNORMAL], [1, 1]])
    assert_kept(lambda x: (x @ weights) * 1e3, np.float32([[1e38, 1e-3]]))


def test_a_long_chain_of_scales_is_not_folded_by_copying_the_weights_again_and_again():
    with rt.Graph() as graph:
        y = rt.placeholder(rt.float32, [1, 100]) @ np.ones((100, 100), np.float32)
        for _ in range(40):
            y = y * 1.01
    saved = rt.optimize(graph, y)
    (product,) = (op for op in saved if op.type == "MatMul")
    assert isinstance(product.inputs[1].op.attrs["value"], LazyArray)
    assert sum(op.type == "Mul" for op in saved) == 32


def test_slopes_are_not_multiplied_into_nothing():
    def build(x):
        y = x @ np.eye(2, dtype=np.float32)
        return ops.Relu(y) + ops.Minimum(y, 0.0) * 1e-30 * 1e-15

    assert_kept(build, np.float32([[-1e30, 2]]))


@pytest.mark.parametrize(("x", "first", "second"), [(1e-6, 1e30, 1e10), (1e-3, 3e20, 3e20)])
def test_a_norm_keeps_factors_that_overflow_together(x, first, second):
    def build(x):
        mean_square = ops.Mean(ops.Square(x), -1, keep_dims=True)
        return x * ops.Rsqrt(mean_square + 1.0) * first * second

    assert_kept(build, np.float32([[x, 2 * x]]))


@pytest.mark.parametrize(("query", "key", "scale"), [(1e-37, 1e35, 1e4), (1e38, 1e-33, 2e-6)])
def test_attention_keeps_its_keys_in_range(query, key, scale):
    def build(q, k, v):
        return ops.Softmax(ops.MatMul(q, k, transpose_b=True) * scale) @ v

    assert_kept(build, np.float32([[query]]), np.float32([[key], [0]]), np.float32([[1], [2]]))


def fed_and_folded(build, value):
    with rt.Graph() as graph:
        x = rt.placeholder(value.dtype, value.shape)
        results = [build(x), build(rt.constant(value))]
    return rt.Session(graph).run(results, {x: value})


@pytest.mark.parametrize("size", [(), 100, 5000], ids=["inferred", "folded", "lazy"])
@pytest.mark.parametrize(
    ("value", "build"),
    [
        (1e-20, lambda x: x * 1e-20 * 1e30),
        (SUBNORMAL, lambda x: x * 1e30),
        (SUBNORMAL, lambda x: x > 0.0),
        (SUBNORMAL, lambda x: ops.Cast(x, DstT=rt.float64)),
        (SUBNORMAL, ops.Log1p),
        (1.5 * 2.0**-126, lambda x: ops.FloorMod(x, 2.0**-126)),
        (SUBNORMAL, lambda x: ops.Maximum(x, 0.0)),
    ],
)
def test_folding_flushes_what_a_run_does(value, build, size):
    fed, folded = fed_and_folded(build, np.full(size, value, np.float32))
    assert fed.tobytes() == folded.tobytes()


@pytest.mark.parametrize("size", [2, 20, 100])
def test_moving_a_subnormal_keeps_it(size):
    value = np.full((size, size), SUBNORMAL)
    for result in fed_and_folded(lambda x: ops.Transpose(x, [1, 0])[::-1], value):
        assert result.tobytes() == value.tobytes()


def test_a_subnormal_condition_is_false_as_in_a_run():
    def build(x):
        chosen = rt.cond(
            rt.placeholder(rt.bool, []), lambda: rt.constant(1), lambda: rt.constant(2)
        )
        attrs = {**chosen.op.attrs, "Tcond": rt.float32}
        return x.graph.add(chosen.op.type, [x], attrs).outputs[0]

    assert fed_and_folded(build, np.array(SUBNORMAL)) == [2, 2]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the mode's number is that of x86")
@pytest.mark.parametrize("size", [(), 100, 5000])
def test_folding_rounds_to_nearest_whatever_the_caller_does(size):
    libm, value = ctypes.CDLL(ctypes.util.find_library("m")), np.full(size, 1e-20, np.float32)
    libm.fesetround(0x800)  # upward
    try:
        fed, folded = fed_and_folded(lambda x: x + 1.0, value)
    finally:
        libm.fesetround(0)
    assert (fed == 1).all() and (folded == 1).all()
