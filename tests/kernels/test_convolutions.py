"""Convolution kernels against their references."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.lowering.fusing import check_lowered
from tests.support import assert_same, check_kernel, reference, run

TOLERANCE = 1e-5
CHANNELS = [1, 2, 3, 4, 7, 8, 12, 16, 24, 35]


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def random_window(rng):
    """The filter's two sizes, an image's two that it fits, and the attributes."""
    taps = rng.choice([1, 2, 3, 3, 5, 7], 2)
    strides = rng.choice([1, 1, 2, 3], 2)
    dilations = rng.choice([1, 1, 1, 2, 3], 2)
    padding = str(rng.choice(["SAME", "VALID", "EXPLICIT"]))
    attrs = {
        "strides": [1, *strides.tolist(), 1],
        "dilations": [1, *dilations.tolist(), 1],
        "padding": padding,
    }
    if padding == "EXPLICIT":
        attrs["explicit_paddings"] = [0, 0, *rng.integers(0, 5, 4).tolist(), 0, 0]
    least = 1 if padding == "SAME" else (taps - 1) * dilations + 1
    return taps, least + rng.integers(0, [12, 30]), attrs


def batch_for(seed):
    return 0 if seed % 20 == 19 else 1 + seed % 3


def check_convolution(convolve, image, weights, threads):
    """With the filter fed and unknown shapes, and with it constant and known ones."""
    options = {"tolerance": TOLERANCE, "threads": threads}
    check_kernel(convolve, image, weights, **options)
    check_kernel(lambda x: convolve(x, rt.constant(weights)), image, static=True, **options)


@pytest.mark.parametrize("seed", range(100))
def test_conv2d(seed):
    rng = np.random.default_rng(seed)
    taps, sizes, attrs = random_window(rng)
    depth, filters = rng.choice(CHANNELS, 2)
    groups = rng.choice([1, 1, 1, 2, 3])
    image = normal(rng, batch_for(seed), *sizes, groups * depth)
    weights = normal(rng, *taps, depth, groups * filters)
    check_convolution(lambda x, w: ops.Conv2D(x, w, **attrs), image, weights, 1 + seed % 4)


@pytest.mark.parametrize(
    ("image_shape", "filter_shape"),
    [
        ((1, 1, 3000, 1), (1, 256, 1, 1)),
        ((1, 6, 50, 8), (3, 39, 8, 8)),
        ((1, 4, 5, 300), (2, 5, 300, 20)),
        ((1, 5, 4, 130), (5, 2, 130, 70)),
        ((2, 50, 1, 6), (5, 1, 6, 9)),
        ((2, 50, 1, 6), (5, 1, 1, 6)),
        ((30, 3, 3, 5), (1, 1, 5, 9)),
    ],
)
def test_conv2d_with_long_filters_or_many_images(image_shape, filter_shape):
    rng = np.random.default_rng(0)
    image, weights = normal(rng, *image_shape), normal(rng, *filter_shape)
    attrs = {"strides": [1, 1, 1, 1], "padding": "SAME"}
    check_convolution(lambda x, w: ops.Conv2D(x, w, **attrs), image, weights, threads=2)


@pytest.mark.parametrize("seed", range(24))
def test_filters_that_read_few_channels(seed):
    """Of a thin image, or in small groups."""
    rng = np.random.default_rng(seed)
    taps, sizes, attrs = random_window(rng)
    if seed % 4 < 3:
        taps[1], sizes[1], attrs["dilations"][2] = 3, sizes[1] + 2, 1
        attrs["strides"][2] = 1 + seed % 4 // 2
    if seed % 3:
        depth = channels = rng.integers(1, 5)
        filters = rng.choice(CHANNELS)
    else:
        depth = rng.choice([2, 4, 8])
        channels = filters = depth * rng.integers(8, 12)
    image, weights = normal(rng, 2, *sizes, channels), normal(rng, *taps, depth, filters)
    check_kernel(
        lambda x: ops.Relu(ops.Conv2D(x, weights, **attrs)),
        image,
        tolerance=TOLERANCE,
        static=True,
        threads=1 + seed % 2,
    )


@pytest.mark.parametrize("threads", [1, 2, 9])
def test_a_stem_is_computed_with_the_depthwise_convolution_after_it(threads):
    rng = np.random.default_rng(0)
    stem, each, last = normal(rng, 3, 3, 3, 40), normal(rng, 3, 3, 40, 1), normal(rng, 1, 1, 40, 9)

    def build(x):
        x = ops.Relu6(ops.Conv2D(x, stem, strides=[1, 2, 2, 1], padding="SAME"))
        x = ops.DepthwiseConv2dNative(x, each, strides=[1, 1, 1, 1], padding="SAME")
        return ops.Conv2D(x, last, strides=[1, 1, 1, 1], padding="SAME")

    check_lowered(build, normal(rng, 2, 45, 230, 3), steps=1, threads=threads)


@pytest.mark.parametrize("seed", range(30))
def test_3x3_filters_with_many_channels(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([3, 4, 7, 8, 14, 21, 37], 2)
    channels, filters = rng.choice([27, 32, 64, 77, 130], 2)
    attrs = {"strides": [1, 1, 1, 1], "padding": ["SAME", "VALID", "EXPLICIT"][seed % 3]}
    if attrs["padding"] == "EXPLICIT":
        attrs["explicit_paddings"] = [0, 0, *rng.integers(0, 4, 4).tolist(), 0, 0]
    weights = normal(rng, 3, 3, channels, filters)
    check_kernel(
        lambda x: ops.Conv2D(x, rt.constant(weights), **attrs),
        normal(rng, batch_for(seed), *sizes, channels),
        tolerance=TOLERANCE,
        static=seed % 4 > 0,
        threads=1 + seed % 5,
    )


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_stays_in_its_windows(value):
    rng = np.random.default_rng(0)
    image = normal(rng, 1, 24, 24, 64)
    image[0, 9, 10, 3] = value
    with rt.Graph() as graph:
        x = rt.placeholder(np.float32, image.shape)
        weights = rt.constant(normal(rng, 3, 3, 64, 64))
        y = ops.Conv2D(x, weights, strides=[1, 1, 1, 1], padding="SAME")
    result = rt.Session(graph).run(y, {x: image})
    assert (~np.isfinite(result)).sum() == 9 * 64
    assert_same(result, reference(y, {x: image}), TOLERANCE)


@pytest.mark.parametrize("seed", range(80))
def test_depthwise(seed):
    rng = np.random.default_rng(seed)
    taps, sizes, attrs = random_window(rng)
    channels, multiplier = rng.choice(CHANNELS), rng.choice([1, 1, 1, 2, 3])
    sizes[1] += 1000 * (seed % 16 == 0)
    image = normal(rng, batch_for(seed), *sizes, channels)
    weights = normal(rng, *taps, channels, multiplier)
    check_convolution(
        lambda x, w: ops.DepthwiseConv2dNative(x, w, **attrs), image, weights, 1 + seed % 4
    )


@pytest.mark.parametrize("channels", [1, 2, 3, 5, 7, 12])
@pytest.mark.parametrize("width", [20, 59, 131, 500])
def test_depthwise_on_wide_images_with_few_channels(channels, width):
    rng = np.random.default_rng(width)
    attrs = {"strides": [1, 1, 1, 1], "dilations": [1, 1, 1 + width % 2, 1], "padding": "SAME"}
    image, weights = normal(rng, 2, 4, width, channels), normal(rng, 3, 4, channels, 1)
    check_convolution(lambda x, w: ops.DepthwiseConv2dNative(x, w, **attrs), image, weights, 2)


@pytest.mark.parametrize("seed", range(60))
def test_transposed_convolution(seed):
    rng = np.random.default_rng(seed)
    taps, sizes, attrs = random_window(rng)
    channels, filters = rng.choice(CHANNELS, 2)
    shape = np.array([batch_for(seed), *sizes, channels], np.int32)
    weights = normal(rng, *taps, channels, filters)
    forward = run(lambda x, w: ops.Conv2D(x, w, **attrs), np.zeros(shape, np.float32), weights)
    given = shape[1:3] if seed % 5 == 0 else shape
    check_convolution(
        lambda x, w: ops.Conv2DBackpropInput(rt.constant(given), w, x, **attrs),
        normal(rng, *forward.shape),
        weights,
        1 + seed % 4,
    )


@pytest.mark.parametrize("convolve", [ops.Conv2D, ops.DepthwiseConv2dNative])
@pytest.mark.parametrize("image_shape", [(1, 5, 5, 3), (5, 5, 4), (1, 1, 5, 4), (1, 5, 5, 0)])
def test_shapes_that_do_not_fit_are_errors(convolve, image_shape):
    weights = np.ones((3, 3, 4, 2), np.float32)
    with pytest.raises(rt.errors.InvalidArgumentError):
        run(
            lambda x: convolve(x, rt.constant(weights), strides=[1, 1, 1, 1], padding="VALID"),
            np.ones(image_shape, np.float32),
            static=False,
        )
