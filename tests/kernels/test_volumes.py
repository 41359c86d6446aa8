"""Convolutions, pools and their gradients over three axes, and in every float dtype."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.ir.dtypes import as_dtype
from tests import support
from tests.support import assert_same, run

TOLERANCES = {rt.float32: 1e-5, rt.float64: 1e-12, rt.float16: 2e-3, rt.bfloat16: 2e-2}
DTYPES = [rt.float32, rt.float64, rt.float32, rt.float16, rt.bfloat16]
PLAIN = {"strides": [1] * 5, "padding": "SAME"}


def normal(rng, dtype, *shape):
    return rng.standard_normal(shape).astype(dtype.numpy)


def check_kernel(build, *arrays, **options):
    """NumPy compares bfloat16 only exactly, so results are widened."""

    def widened(*inputs):
        return [ops.Cast(y, rt.float32) if y.dtype is rt.bfloat16 else y for y in build(*inputs)]

    support.check_kernel(widened, *arrays, **options)


def random_window(rng, axes=3):
    """The filter's sizes, an image's that it fits, the result's, and the attributes."""
    taps = rng.choice([1, 2, 3, 3], axes)
    strides, dilations = rng.choice([1, 1, 2, 3], axes), rng.choice([1, 1, 1, 2], axes)
    padding = str(rng.choice(["SAME", "VALID"]))
    least = 1 if padding == "SAME" else (taps - 1) * dilations + 1
    sizes = least + rng.integers(0, [6, 7, rng.choice([1, 20, 20])][-axes:])
    attrs = {"strides": [1, *strides.tolist(), 1], "dilations": [1, *dilations.tolist(), 1]}
    return taps, sizes, (sizes - least) // strides + 1, attrs | {"padding": padding}


def check_with_gradients(op_type, image, weights, grad, attrs, threads):
    """With the filter fed, and with it constant."""
    version = "V2" if op_type == "Conv3D" else ""
    by_image = getattr(ops, f"{op_type}BackpropInput{version}")
    by_filter = getattr(ops, f"{op_type}BackpropFilter{version}")

    def build(x, grad, w=weights):
        return (
            getattr(ops, op_type)(x, w, **attrs),
            by_image(np.int32(image.shape), w, grad, **attrs),
            by_filter(x, np.int32(weights.shape), grad, **attrs),
        )

    options = {"tolerance": TOLERANCES[as_dtype(image.dtype)], "threads": threads}
    check_kernel(build, image, grad, weights, static=True, **options)
    check_kernel(build, image, grad, static=True, **options)


@pytest.mark.parametrize("seed", range(60))
def test_convolutions_and_their_gradients(seed):
    rng, dtype, axes = np.random.default_rng(seed), DTYPES[seed % 5], 2 + (seed % 4 > 0)
    taps, sizes, counts, attrs = random_window(rng, axes)
    groups = rng.choice([1, 1, 1, 2, 19])
    depth, filters = rng.choice([1, 1, 2] if groups > 2 else [1, 3, 8, 21], 2) * [1, groups]
    image = normal(rng, dtype, 1 + seed % 2, *sizes, groups * depth)
    weights, grad = normal(rng, dtype, *taps, depth, filters), (len(image), *counts, filters)
    check_with_gradients(
        f"Conv{axes}D", image, weights, normal(rng, dtype, *grad), attrs, 1 + seed % 3
    )


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("multiplier", [1, 3])
def test_depthwise_gradients(dtype, multiplier):
    rng = np.random.default_rng(multiplier)
    image, weights = normal(rng, dtype, 2, 7, 9, 21), normal(rng, dtype, 3, 2, 21, multiplier)
    grad = normal(rng, dtype, 2, 4, 5, 21 * multiplier)
    attrs = {"strides": [1, 2, 2, 1], "padding": "SAME"}
    check_with_gradients("DepthwiseConv2dNative", image, weights, grad, attrs, 2)


@pytest.mark.parametrize("seed", range(15))
def test_filters_that_suit_winograds_algorithm(seed):
    rng, dtype = np.random.default_rng(seed), DTYPES[seed % 5]
    slices, padding = rng.choice([1, 2, 3, 3, 5]), ["SAME", "VALID"][seed % 2]
    channels, filters = rng.choice([16, 27, 40, 90], 2)
    counts = rng.integers([1, 4, 4], [rng.choice([4, 22]), 10, 10])
    sizes = counts + (padding == "VALID") * np.array([slices - 1, 2, 2])
    image = normal(rng, dtype, 1 + seed % 2, *sizes, channels)
    weights = normal(rng, dtype, slices, 3, 3, channels, filters)
    grad = normal(rng, dtype, len(image), *counts, filters)
    check_with_gradients("Conv3D", image, weights, grad, PLAIN | {"padding": padding}, 1 + seed % 4)


@pytest.mark.parametrize("value", [1e9, np.inf, np.nan])
def test_an_outlier_stays_in_its_windows(value):
    rng = np.random.default_rng(0)
    image = normal(rng, rt.float32, 1, 6, 12, 12, 32)
    weights = normal(rng, rt.float32, 3, 3, 3, 32, 32)
    clean = run(lambda x: ops.Conv3D(x, weights, **PLAIN), image)
    image[0, 2, 5, 6, 3] = value
    result = run(lambda x: ops.Conv3D(x, weights, **PLAIN), image, threads=3)
    assert not (abs(result[0, 1:4, 4:7, 5:8]) < 1e4).any()
    result[0, 1:4, 4:7, 5:8] = clean[0, 1:4, 4:7, 5:8]
    assert_same(result, clean, 1e-5)


@pytest.mark.parametrize("seed", range(50))
def test_pools_and_their_gradients(seed):
    rng, dtype, axes = np.random.default_rng(seed), DTYPES[seed % 5], 2 + (seed % 3 > 0)
    is_average = seed % 2 or (dtype is rt.float64 and axes == 3)
    op_type = ("AvgPool" if is_average else "MaxPool") + "3D" * (axes == 3)
    taps, sizes, _, attrs = random_window(rng, axes)
    del attrs["dilations"]
    attrs["ksize"] = [1, *taps.tolist(), 1]
    image = normal(rng, dtype, 2, *sizes, rng.choice([1, 3, 16, 70])).round().astype(dtype.numpy)
    if not is_average:
        image[rng.random(image.shape) < 0.3] = rng.choice([np.nan, -np.inf])

    def build(x):
        pooled = getattr(ops, op_type)(x, **attrs)
        given = (np.int32(image.shape),) if is_average else (x, pooled)
        return pooled, getattr(ops, f"{op_type}Grad")(*given, -pooled, **attrs)

    with np.errstate(all="ignore"):
        check_kernel(build, image, tolerance=TOLERANCES[dtype], threads=1 + seed % 3)


@pytest.mark.parametrize("dtype", [rt.float16, rt.bfloat16])
def test_batch_statistics_and_losses_of_narrow_floats(dtype):
    rng = np.random.default_rng(0)
    x, scale = normal(rng, dtype, 3, 40, 30, 21), normal(rng, rt.float32, 21)

    def build(x):
        y, _, _, *reserves = ops.FusedBatchNormV3(x, scale, scale, scale[:0], scale[:0])
        logits = ops.Reshape(x, [-1, 21])
        return (
            y,
            *ops.FusedBatchNormGradV3(x * x, x, scale, *reserves)[:3],
            *ops.SoftmaxCrossEntropyWithLogits(logits, abs(logits)),
            ops.BiasAddGrad(x),
            ops.L2Loss(x),
        )

    check_kernel(build, x, tolerance=TOLERANCES[dtype], threads=2)


@pytest.mark.parametrize("axes", [2, 3])
def test_a_channels_first_network_and_its_gradients_are_native(axes):
    rng = np.random.default_rng(axes)
    image = normal(rng, rt.float32, 2, 3, *[6, 7, 8][:axes])
    weights = normal(rng, rt.float32, *[2] * axes, 3, 5)
    attrs = {"strides": [1, 1, 2, *[1] * (axes - 1)], "padding": "SAME"}
    attrs["data_format"] = "NCDHW" if axes == 3 else "NCHW"
    suffix, ksize = "3D" * (axes == 3), [1, 1, *[2] * axes]

    def build(x, w, bias):
        y = ops.BiasAdd(getattr(ops, f"Conv{axes}D")(x, w, **attrs), bias, data_format="NCHW")
        y = getattr(ops, f"MaxPool{suffix}")(ops.Relu(y), ksize=ksize, **attrs)
        y = getattr(ops, f"AvgPool{suffix}")(y, ksize=ksize, **attrs)
        return y, *rt.gradients(y * y, [x, w, bias])

    check_kernel(build, image, weights, weights.reshape(-1)[:5], tolerance=1e-5, static=True)


def test_empty_batches_of_volumes():
    weights = np.ones((3, 3, 3, 32, 32), np.float32)

    def build(x):
        y = ops.Conv3D(x, weights, **PLAIN)
        return [ops.MaxPool3D(ops.Conv3D(y, weights[:, :2], **PLAIN), [1, 2, 2, 2, 1], **PLAIN)]

    check_kernel(build, np.ones((0, 8, 8, 8, 32), np.float32), static=True)


@pytest.mark.parametrize("shape", [(1, 5, 5, 5, 3), (1, 5, 5, 4), (1, 1, 5, 5, 4), (1, 5, 5, 5, 0)])
def test_shapes_that_do_not_fit_are_errors(shape):
    weights, attrs = np.ones((3, 3, 3, 4, 2), np.float32), PLAIN | {"padding": "VALID"}
    with pytest.raises(rt.errors.InvalidArgumentError):
        run(lambda x: ops.Conv3D(x, weights, **attrs), np.ones(shape, np.float32), static=False)
