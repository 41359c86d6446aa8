"""The kernels of losses, batch statistics and the backward pass agree with their references."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.support import assert_same, check_kernel, reference, run
from tools.fuzz.kernels import movement
from tools.fuzz.kernels.draws import images, ints, number, pick

TOLERANCE = 2e-5
CASES = {}


def case(function):
    """Register a function from a generator to an op's type, inputs and attributes."""
    CASES[function.__name__] = function
    return function


def normal(rng, *dims):
    return rng.standard_normal(dims, np.float32)


def evaluated(op_type, *arrays, **attrs):
    with rt.Graph():
        return reference(getattr(ops, op_type)(*arrays, **attrs), {})


def convolution(rng, op_type, x, depth, filters):
    """A filter, attributes that suit it and `x`, and a gradient of their result."""
    taps, dilations = rng.choice([1, 2, 3, 3, 5], 2), rng.choice([1, 1, 1, 2], 2)
    strides = rng.choice([1, 1, 2, 3], 2 if op_type == "Conv2D" else 1) * [1, 1]
    fits = all((taps - 1) * dilations < x.shape[1:3])
    attrs = {"strides": [1, *strides, 1], "dilations": [1, *dilations, 1]}
    attrs["padding"] = pick(rng, "SAME", "VALID", "EXPLICIT") if fits else "SAME"
    if attrs["padding"] == "EXPLICIT":
        attrs["explicit_paddings"] = [0, 0, *rng.integers(0, 4, 4), 0, 0]
    weights = normal(rng, *taps, depth, filters)
    return weights, attrs, normal(rng, *evaluated(op_type, x, weights, **attrs).shape)


@case
def filter_gradient(rng):
    x = images(rng)
    groups = pick(rng, *[size for size in (1, 1, 1, 2, 5) if x.shape[3] % size == 0])
    filters = groups * pick(rng, 1, 3, 8, 13, 16, 33, 70)
    weights, attrs, grad = convolution(rng, "Conv2D", x, x.shape[3] // groups, filters)
    return "Conv2DBackpropFilter", [x, np.int32(weights.shape), grad], attrs


@case
def image_gradient(rng):
    x = images(rng)
    weights, attrs, grad = convolution(rng, "Conv2D", x, x.shape[3], pick(rng, 1, 3, 16, 33))
    return "Conv2DBackpropInput", [np.int32(x.shape), weights, grad], attrs


@case
def depthwise_gradients(rng):
    x, op_type = images(rng), "DepthwiseConv2dNative"
    weights, attrs, grad = convolution(rng, op_type, x, x.shape[3], pick(rng, 1, 1, 2, 3))
    if rng.random() < 0.5:
        return f"{op_type}BackpropInput", [np.int32(x.shape), weights, grad], attrs
    return f"{op_type}BackpropFilter", [x, np.int32(weights.shape), grad], attrs


@case
def pool_gradients(rng):
    op_type, (x,), attrs = movement.pool(rng)
    if rng.random() < 0.3 and attrs["padding"] == "SAME":
        attrs["strides"] = attrs["ksize"]
    pooled = evaluated(op_type, x, **attrs)
    grad = normal(rng, *pooled.shape)
    if op_type == "AvgPool":
        return "AvgPoolGrad", [np.int32(x.shape), grad], attrs
    is_v2 = attrs["padding"] != "EXPLICIT" and rng.random() < 0.3
    return "MaxPoolGradV2" if is_v2 else "MaxPoolGrad", [x.round(), pooled, grad], attrs


@case
def bias_gradient(rng):
    return "BiasAddGrad", [normal(rng, *movement.shape(rng, 2, 5, 1)) + 1], {}


@case
def batch_norm(rng):
    x, version = images(rng, 2) + pick(rng, 0, 5), pick(rng, "", "V2", "V3")
    attrs = {"exponential_avg_factor": pick(rng, 1.0, 0.1), "epsilon": pick(rng, 1e-3, 0.5)}
    if version == "V3" and rng.random() < 0.3:
        x, attrs["data_format"] = x[None], "NDHWC"
    running = normal(rng, 2, 0 if attrs["exponential_avg_factor"] == 1 else x.shape[-1])
    return f"FusedBatchNorm{version}", [x, *normal(rng, 2, x.shape[-1]), *running], attrs


@case
def batch_norm_gradient(rng):
    x, version = images(rng, 2), pick(rng, "", "V2", "V3")
    scale, mean, variance = abs(normal(rng, 3, x.shape[-1]))
    inputs = [normal(rng, *x.shape) + 1, x, scale, mean, variance] + [mean] * (version == "V3")
    return f"FusedBatchNormGrad{version}", inputs, {"is_training": pick(rng, True, False)}


@case
def cross_entropy(rng):
    rows, classes = pick(rng, 0, 1, 7, 200), pick(rng, 1, 2, 10, 16, 37, 1500)
    logits = normal(rng, rows, classes) * pick(rng, 1, 3) + pick(rng, 0, -200, 200)
    if classes > 2 and rows > 1:
        logits[0, 0] = pick(rng, 0, np.nan, np.inf, -np.inf)
    if rng.random() < 0.5:
        return "SoftmaxCrossEntropyWithLogits", [logits, abs(normal(rng, rows, classes))], {}
    labels = ints(rng, rng.integers(classes, size=rows))
    return "SparseSoftmaxCrossEntropyWithLogits", [logits, labels], {}


@case
def l2_loss(rng):
    return "L2Loss", [normal(rng, *movement.shape(rng))], {}


@case
def broadcast_axes(rng):
    dims = rng.integers(0, 4, number(rng, 0, 8))
    sides = [[pick(rng, size, size, 1) for size in dims[pick(rng, 0, 0, 2) :]] for _ in "ab"]
    dtype = pick(rng, np.int32, np.int64)
    return "BroadcastGradientArgs", [np.array(side, dtype) for side in sides], {}


@case
def slice_gradient(rng):
    op_type, (x, *bounds), attrs = movement.strided_slice(rng)
    grad = np.asarray(evaluated(op_type, x, *bounds, **attrs))
    return "StridedSliceGrad", [np.array(x.shape, bounds[0].dtype), *bounds, grad], attrs


@case
def segment_sum(rng):
    dims, count = movement.shape(rng, 0, 3), pick(rng, 0, 1, 5, 12)
    ids = ints(rng, rng.integers(-2, count, dims[: number(rng, min(len(dims), 1), len(dims))]))
    return "UnsortedSegmentSum", [normal(rng, *dims).round(), ids, ints(rng, count)], {}


def builder(op_type, attrs):
    return lambda *inputs: getattr(ops, op_type)(*inputs, **attrs)


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_the_reference(name):
    for seed in range(25):
        op_type, inputs, attrs = CASES[name](np.random.default_rng(seed))
        check_kernel(builder(op_type, attrs), *inputs, tolerance=TOLERANCE, threads=1 + seed % 3)


@pytest.mark.parametrize("name", CASES)
def test_threads_do_not_change_the_result(name):
    for seed in range(6):
        op_type, inputs, attrs = CASES[name](np.random.default_rng(100 + seed))
        assert_same(*(run(builder(op_type, attrs), *inputs, threads=count) for count in (1, 3)))


@pytest.mark.parametrize("name", CASES)
def test_inputs_of_other_shapes_go_as_in_the_reference(name, monkeypatch):
    def outcome(build, inputs, use_reference):
        monkeypatch.setenv("GRAPHRT_REFERENCE", use_reference)
        try:
            return run(build, *inputs, static=False)
        except rt.errors.InvalidArgumentError:
            return "invalid"

    for seed in range(12):
        rng = np.random.default_rng(200 + seed)
        op_type, inputs, attrs = CASES[name](rng)
        at = seed % len(inputs)
        x = np.atleast_1d(inputs[at])
        inputs[at] = pick(rng, x[None], x[1:], x[..., :0], np.repeat(x, 2, -1))
        assert_same(*(outcome(builder(op_type, attrs), inputs, flag) for flag in "01"), TOLERANCE)


@pytest.mark.parametrize("seed", range(12))
def test_changing_3x3_filters_of_known_shape(seed):
    """These suit Winograd's algorithm, forwards and backwards."""
    rng = np.random.default_rng(seed)
    channels, filters = (pick(rng, 16, 27, 40, 131) for _ in "cf")
    x = normal(rng, number(rng, 1, 6), number(rng, 5, 20), number(rng, 5, 20), channels)
    weights = normal(rng, 3, 3, channels, filters)
    attrs = {"strides": [1, 1, 1, 1], "padding": ("SAME", "VALID", "EXPLICIT")[seed % 3]}
    if attrs["padding"] == "EXPLICIT":
        attrs["explicit_paddings"] = [0, 0, *rng.integers(0, 4, 4), 0, 0]

    def build(x, weights):
        y = ops.Relu(ops.Conv2D(x, weights, **attrs))
        return y, ops.Conv2DBackpropInput(ops.Shape(x), weights, y, **attrs)

    check_kernel(build, x, weights, tolerance=TOLERANCE, static=True, threads=1 + seed % 4)


@pytest.mark.parametrize("index", [3, 1 << 40])
def test_labels_and_segments_out_of_range_are_errors(index):
    data, indices = np.ones((2, 3), np.float32), np.int64([0, index])
    with pytest.raises(rt.errors.InvalidArgumentError, match="not a class"):
        run(ops.SparseSoftmaxCrossEntropyWithLogits, data, indices)
    with pytest.raises(rt.errors.InvalidArgumentError, match="segment_ids"):
        run(lambda *inputs: ops.UnsortedSegmentSum(*inputs, 3), data, indices)
