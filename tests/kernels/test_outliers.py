"""No value reaches an output that does not cover it, not even through its rounding error."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import graphrt as rt
from graphrt import ops
from tests.support import assert_native, placeholders_for, reference

SAME = {"strides": [1, 1, 1, 1], "padding": "SAME"}
# Of the sum of the magnitudes of an output's own terms.
TOLERANCE = 1e-5


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def run_natively(build, *arrays, threads=1):
    with rt.Graph() as graph:
        inputs = placeholders_for(arrays)
        output = build(*inputs)
    session, feeds = rt.Session(graph, threads=threads), dict(zip(inputs, arrays, strict=True))
    assert_native(session, output, feeds)
    return session.run(output, feeds)


def convolve(way, image, weights, threads=1):
    """The same 3x3 convolution, by each kernel that uses Winograd's transforms."""
    if way == "constant":
        return run_natively(lambda x: ops.Conv2D(x, weights, **SAME), image, threads=threads)
    if way == "fed":
        return run_natively(lambda x, w: ops.Conv2D(x, w, **SAME), image, weights, threads=threads)
    sizes, turned = [*image.shape[:3], weights.shape[3]], weights[::-1, ::-1].swapaxes(2, 3).copy()
    return run_natively(
        lambda x, w: ops.Conv2DBackpropInput(sizes, w, x, **SAME), image, turned, threads=threads
    )


def exactly(image, weights):
    padded = np.pad(image.astype(np.float64), [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = sliding_window_view(padded, (3, 3), (1, 2))
    with np.errstate(invalid="ignore"):
        return np.tensordot(windows, weights.astype(np.float64), ([4, 5, 3], [0, 1, 2]))


def assert_within_own_terms(actual, image, weights):
    expected = exactly(image, weights)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    allowed = TOLERANCE * exactly(np.abs(image), np.abs(weights))[finite]
    assert (np.abs(actual[finite] - expected[finite]) <= allowed).all()


def one_element(image, weights, value, rng):
    image[0, 6, 5, 3] = value


def one_pixel(image, weights, value, rng):
    image[0, 5, 6] = value


def region(image, weights, value, rng):
    image[:, 2:, 5:] = value


def scattered_pixels(image, weights, value, rng):
    image[rng.random(image.shape[:3]) < 0.05] = value


def behind_an_ignored_channel(image, weights, value, rng):
    image[..., 0], weights[:, :, 0, ::2] = 1e9, 0
    image[0, 6, 5, 16] = value


def under_zero_taps(image, weights, value, rng):
    image[:, ::3, ::3], weights[2, :, :, 1] = value, 0


def under_zero_weights(image, weights, value, rng):
    image[:, ::3, ::3, 2], weights[0, 1, 2] = value, 0


PLACES = [
    one_element,
    one_pixel,
    region,
    scattered_pixels,
    behind_an_ignored_channel,
    under_zero_taps,
    under_zero_weights,
]
WAYS = ["constant", "fed", "backward"]
# For large tiles, for small ones, for ragged vectors, and for threads that share the filters.
SHAPES = [(2, 21, 18, 32, 48), (1, 7, 7, 256, 256), (2, 22, 13, 43, 37), (1, 14, 14, 128, 272)]


def operands(seed, shape):
    rng = np.random.default_rng(seed)
    return normal(rng, *shape[:4]), normal(rng, 3, 3, *shape[3:]), rng


@pytest.mark.parametrize("value", [-999, 1e4, 1e6, 1e9, -1e30, np.inf, np.nan])
@pytest.mark.parametrize("place", PLACES)
def test_an_outlier_stays_in_its_own_terms(place, value):
    for seed, way in enumerate(WAYS, PLACES.index(place)):
        image, weights, rng = operands(seed, SHAPES[seed % len(SHAPES)])
        place(image, weights, value, rng)
        assert_within_own_terms(convolve(way, image, weights, 1 + seed % 2), image, weights)


@pytest.mark.parametrize("place", [one_element, one_pixel, region])
def test_the_documented_bound_holds_on_both_sides_of_the_switch(place):
    image, weights, rng = operands(0, SHAPES[0])
    for value in 2 ** np.arange(2, 13, 0.5):
        place(image, weights, value, rng)
        windows = exactly(image**2, np.ones_like(weights[..., :1]))
        allowed = 2e-5 * np.sqrt(windows * (weights**2).sum((0, 1, 2)))
        error = convolve("constant", image, weights) - exactly(image, weights)
        assert (np.abs(error) <= allowed).all()


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("scale", [1, 1e-25, 1e17])
def test_windows_of_zeros_give_zero(way, scale):
    image, weights, _ = operands(0, SHAPES[0])
    image[:, :6], image[:, :, 11:] = 0, 0
    image *= np.float32(scale)
    result = convolve(way, image, weights)
    assert not result[:, :5].any() and not result[:, :, 12:].any()
    assert_within_own_terms(result, image, weights)


def test_windows_over_padding_alone_give_the_bias():
    image, weights, rng = operands(0, SHAPES[0])
    bias, paddings = normal(rng, weights.shape[3]), [0, 0, 5, 0, 3, 6, 0, 0]
    attrs = {"strides": [1, 1, 1, 1], "padding": "EXPLICIT", "explicit_paddings": paddings}
    result = run_natively(lambda x: ops.BiasAdd(ops.Conv2D(x, weights, **attrs), bias), image)
    for part in (result[:, :3], result[:, :, :1], result[:, :, -4:]):
        assert (part == bias).all()


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("scales", [(5e37, 1e-3), (1e-3, 5e37), (1e18, 1e18)])
def test_sums_near_overflow_stay_finite(way, scales):
    image, weights, _ = operands(0, SHAPES[0])
    image, weights = image * np.float32(scales[0]), weights * np.float32(scales[1])
    assert_within_own_terms(convolve(way, image, weights), image, weights)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("taps", [(0, 2), (slice(None), slice(None))])
def test_a_large_weight_spoils_no_output_where_it_meets_zero(way, taps):
    image, weights, _ = operands(0, SHAPES[0])
    image, weights[(*taps, 5, 7)] = np.maximum(image - 1, 0), 1e7
    assert_within_own_terms(convolve(way, image, weights), image, weights)


@pytest.mark.parametrize("way", WAYS)
def test_an_infinite_weight_reaches_only_its_filter(way):
    image, weights, _ = operands(0, SHAPES[0])
    weights[0, 0, 5, 7] = np.inf
    result = convolve(way, image, weights)
    assert_within_own_terms(np.delete(result, 7, 3), image, np.delete(weights, 7, 3))
    np.testing.assert_array_equal(result[:, 1:, 1:, 7], np.inf * image[:, :-1, :-1, 5])
    if way == "backward":  # no output of the convolution was there to send a gradient
        assert np.isfinite(result[:, 0]).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_doubtful_outputs_get_their_whole_epilogue_once(shape):
    image, weights, rng = operands(0, shape)
    image[0, 3, 4], image[0, 5:] = 1e9, 0
    bias, skip = normal(rng, shape[4]), normal(rng, *shape[:3], shape[4])

    def block(x, skip):
        return ops.Tanh(ops.BiasAdd(ops.Conv2D(x, weights / 64, **SAME), bias) + -skip) + skip

    expected = np.tanh(exactly(image, weights / 64) + bias - skip) + skip
    np.testing.assert_allclose(run_natively(block, image, skip, threads=2), expected, atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
def test_neither_threads_nor_other_images_change_a_result(shape):
    image, weights, rng = operands(0, (2, *shape[1:]))
    scattered_pixels(image, weights, 1e6, rng)
    alone = convolve("constant", image, weights)
    for threads in (2, 3, 5):
        np.testing.assert_array_equal(convolve("constant", image, weights, threads), alone)
    image[1] = np.nan
    np.testing.assert_array_equal(convolve("constant", image, weights)[0], alone[0])


def filter_gradient(image, grad, threads=1):
    sizes = [3, 3, image.shape[3], grad.shape[3]]
    return run_natively(
        lambda x, y: ops.Conv2DBackpropFilter(x, sizes, y, **SAME), image, grad, threads=threads
    )


def exact_filter_gradient(image, grad):
    padded = np.pad(image.astype(np.float64), [(0, 0), (1, 1), (1, 1), (0, 0)])
    with np.errstate(invalid="ignore"):
        sums = np.tensordot(sliding_window_view(padded, (3, 3), (1, 2)), grad, [(0, 1, 2)] * 2)
    return sums.transpose(1, 2, 0, 3)


@pytest.mark.parametrize("value", [1, 1e6, -1e30, np.inf, np.nan])
@pytest.mark.parametrize("shape", [SHAPES[0], SHAPES[2], (9, 16, 16, 70, 75)])
def test_a_filters_gradient_keeps_an_outlier_in_its_own_terms(shape, value):
    image, _, rng = operands(0, shape)
    grad = normal(rng, *shape[:3], shape[4])
    image[0, 0, 0, 3], image[1, 6, 5, 9], grad[1, 5:8, 4:7] = value, value, 0
    grad[1, 12, 5, 2] = 1 if np.isfinite(value) else value
    result, expected = filter_gradient(image, grad), exact_filter_gradient(image, grad)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(result[~finite], expected[~finite])
    allowed = TOLERANCE * exact_filter_gradient(abs(image), abs(grad))
    assert (abs(result[finite] - expected[finite]) <= allowed[finite]).all()
    np.testing.assert_array_equal(filter_gradient(image, grad, threads=3), result)


def layer_norm(x):
    centered = x - ops.Mean(x, [3], keep_dims=True)
    return centered * ops.Rsqrt(ops.Mean(centered * centered, [3], keep_dims=True) + 1e-5)


def kernels_for(rng, shape):
    """Native kernels of one image, in which most outputs leave out most of it."""
    n, height, width, channels = shape
    dense, each = normal(rng, 2, 3, channels, 5), normal(rng, 3, 3, channels, 2)
    grouped, keys = normal(rng, 3, 2, 1, 3 * channels), normal(rng, *shape)
    paired = normal(rng, 3, 3, 2 - channels % 2, channels)
    stepped = {"strides": [1, 2, 2, 1], "padding": "SAME"}
    pool = {"ksize": [1, 3, 3, 1], **SAME}
    mask = np.triu(np.full((width, width), -1e9, np.float32), 1)
    ones = np.ones(channels, np.float32)
    boxes = np.float32([[0, 0, 0.5, 1], [0.6, -0.2, 1.3, 0.7]])
    return [
        lambda x: ops.Conv2D(x, dense, **stepped),
        lambda x: ops.Conv2D(x, dense, dilations=[1, 2, 3, 1], **SAME),
        lambda x: ops.Conv2D(x, grouped, **SAME),
        lambda x: ops.Conv2D(x, paired, **SAME),
        lambda x: ops.DepthwiseConv2dNative(x, each, **stepped),
        lambda x: ops.Conv2D(
            ops.DepthwiseConv2dNative(x, each[..., :1], **SAME), dense[:1, :1], **SAME
        ),
        lambda x: ops.Conv2DBackpropInput(
            [n, 2 * height, 2 * width, 5], dense.swapaxes(2, 3), x, **stepped
        ),
        lambda x: ops.Conv2DBackpropFilter(x, [3, 2, channels, channels], keys, **SAME),
        lambda x: ops.DepthwiseConv2dNativeBackpropInput(shape, each[..., :1], x, **SAME),
        lambda x: ops.DepthwiseConv2dNativeBackpropFilter(x, [3, 3, channels, 1], keys, **SAME),
        lambda x: ops.AvgPool(x, **pool),
        lambda x: ops.AvgPool(x, [1, 2, 5, 1], **stepped),
        lambda x: ops.AvgPoolGrad(shape, x, **pool),
        lambda x: ops.MaxPoolGrad(keys, keys, x, **pool),
        lambda x: ops.ResizeBilinear(x, [2 * height, width + 3], half_pixel_centers=True),
        lambda x: ops.ResizeBilinear(x, [2 * height, 2 * width]),
        lambda x: ops.CropAndResize(x, boxes, [0, 0], [4, 9]),
        lambda x: x @ dense[0, 0],
        lambda x: ops.BatchMatMulV2(keys, x, adj_y=True),
        lambda x: ops.Softmax(ops.BatchMatMulV2(x, keys, adj_y=True) + mask) @ keys,
        lambda x: ops.Softmax(ops.BatchMatMulV2(keys, keys, adj_y=True) + mask) @ x,
        ops.Softmax,
        ops.LogSoftmax,
        layer_norm,
        lambda x: ops.FusedBatchNormV3(x, ones, ones, ones[:0], ones[:0], is_training=True)[0],
        lambda x: ops.Cumsum(x, 2, exclusive=True),
        lambda x: ops.Cumsum(x, 3, exclusive=True, reverse=True),
        lambda x: ops.Sum(x, [3]),
        lambda x: ops.Mean(x, [0, 2]),
        lambda x: ops.UnsortedSegmentSum(x, np.arange(n * height).reshape(n, -1) % 4 - 1, 3),
    ]


@pytest.mark.parametrize("channels", [1, 3, 19, 70])
def test_other_kernels_keep_an_outlier_from_outputs_that_do_not_read_it(channels):
    rng = np.random.default_rng(channels)
    image = normal(rng, 2, 5, 37, channels)
    for build in kernels_for(rng, image.shape):
        with rt.Graph() as graph:
            x = rt.placeholder(rt.float32, image.shape)
            y = build(x)
        call = rt.Session(graph).make_callable(y, [x])
        clean, expected = call(image), reference(y, {x: image})
        for value in (1e30, np.inf, -np.inf, np.nan):
            spoiled, place = image.copy(), tuple(rng.integers(image.shape))
            spoiled[place] = np.nan
            is_apart = reference(y, {x: spoiled}) == expected
            spoiled[place] = value
            np.testing.assert_array_equal(call(spoiled)[is_apart], clean[is_apart])


def test_attention_gives_no_weight_to_a_masked_value():
    rng = np.random.default_rng(0)
    queries, values = normal(rng, 2, 70, 16), normal(rng, 2, 70, 16)
    mask = np.triu(np.full((70, 70), -1e9, np.float32), 1)

    def attend(q, v):
        return ops.Softmax(ops.BatchMatMulV2(q, q, adj_y=True) + mask) @ v

    clean = run_natively(attend, queries, values)
    values[:, 40:] = 3e38
    np.testing.assert_array_equal(run_natively(attend, queries, values)[:, :40], clean[:, :40])
