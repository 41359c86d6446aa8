import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphrt.errors import InvalidArgumentError
from graphrt.ir.window_axes import Axis
from tests.ops.direct import inferred, normal, run

ONES = [1, 1, 1, 1]
GEOMETRIES = [
    ({"strides": ONES, "padding": "VALID"}, [(0, 0), (0, 0)]),
    ({"strides": [1, 2, 2, 1], "padding": "SAME"}, [(0, 1), (0, 1)]),
    ({"strides": [1, 1, 4, 1], "padding": "SAME", "dilations": [1, 2, 1, 1]}, [(2, 2), (0, 0)]),
    (
        {
            "strides": [1, 3, 1, 1],
            "padding": "EXPLICIT",
            "explicit_paddings": [0, 0, 4, 1, 0, 3, 0, 0],
        },
        [(4, 1), (0, 3)],
    ),
]


def by_definition(x, w, attrs, pads):
    (_, sy, sx, _), (_, dy, dx, _) = attrs["strides"], attrs.get("dilations", ONES)
    x = np.pad(x, [(0, 0), *pads, (0, 0)])
    span = (w.shape[0] - 1) * dy + 1, (w.shape[1] - 1) * dx + 1
    windows = np.lib.stride_tricks.sliding_window_view(x, span, (1, 2))[
        :, ::sy, ::sx, :, ::dy, ::dx
    ]
    groups = x.shape[3] // w.shape[2]
    pairs = zip(np.split(windows, groups, 3), np.split(w, groups, 3), strict=True)
    return np.concatenate([np.einsum("nyxcij,ijck->nyxk", *pair) for pair in pairs], 3)


@pytest.mark.parametrize("groups", [1, 2, 4])
@pytest.mark.parametrize(("attrs", "pads"), GEOMETRIES)
def test_conv2d_follows_its_definition(attrs, pads, groups):
    x, w = normal(2, 6, 7, 4), normal(3, 2, 4 // groups, 8)
    assert_allclose(run("Conv2D", x, w, **attrs), by_definition(x, w, attrs, pads), atol=1e-12)


@pytest.mark.parametrize(("attrs", "pads"), GEOMETRIES)
def test_depthwise_is_one_group_a_channel(attrs, pads):
    x, w = normal(2, 6, 7, 4), normal(3, 2, 4, 2)
    expected = by_definition(x, w.reshape(3, 2, 1, 8), attrs, pads)
    assert_allclose(run("DepthwiseConv2dNative", x, w, **attrs), expected, atol=1e-12)


def assert_adjoint(forward, version, x, w, **attrs):
    y = run(forward, x, w, **attrs)
    grad = normal(*y.shape, seed=1)
    by_x = run(f"{forward}BackpropInput{version}", x.shape, w, grad, **attrs)
    by_w = run(f"{forward}BackpropFilter{version}", x, w.shape, grad, **attrs)
    assert_allclose([np.vdot(by_x, x), np.vdot(by_w, w)], np.vdot(y, grad))


@pytest.mark.parametrize(
    ("forward", "depth"), [("Conv2D", 4), ("Conv2D", 2), ("DepthwiseConv2dNative", 4)]
)
@pytest.mark.parametrize("attrs", [attrs for attrs, _ in GEOMETRIES])
def test_backprops_are_adjoint(forward, depth, attrs):
    assert_adjoint(forward, "", normal(2, 6, 7, 4), normal(3, 2, depth, 6), **attrs)


def test_volumes_channels_first():
    x, w = normal(2, 5, 4, 6, 3), normal(2, 3, 2, 3, 4)
    last = run("Conv3D", x, w, strides=[1, 2, 1, 3, 1], padding="SAME")
    attrs = {"strides": [1, 1, 2, 1, 3], "padding": "SAME", "data_format": "NCDHW"}
    assert_allclose(run("Conv3D", np.moveaxis(x, 4, 1), w, **attrs), np.moveaxis(last, 4, 1))
    assert_adjoint("Conv3D", "V2", np.moveaxis(x, 4, 1), w, **attrs)


def test_transposed_convolution_takes_height_and_width_alone():
    w, grad = normal(2, 2, 3, 4), normal(2, 3, 3, 4)
    attrs = {"strides": [1, 2, 2, 1], "padding": "SAME"}
    whole = run("Conv2DBackpropInput", [2, 5, 6, 3], w, grad, **attrs)
    assert_allclose(run("Conv2DBackpropInput", [5, 6], w, grad, **attrs), whole)
    with pytest.raises(InvalidArgumentError, match="out_backprop"):
        run("Conv2DBackpropInput", [2, 9, 6, 3], w, grad, **attrs)


@pytest.mark.parametrize(("image", "result"), [((0, 4, 4), (0, 2, 2)), ((1, 2, 4), (1, 0, 2))])
def test_empty_results(image, result):
    y = run("Conv2D", normal(*image, 2), normal(3, 3, 2, 5), strides=ONES, padding="VALID")
    assert y.shape == (*result, 5)


def test_partial_shapes():
    attrs = {"strides": [1, 2, 2, 1], "padding": "SAME"}
    assert inferred("Conv2D", [None, 9, None, 3], None, **attrs) == [None, 5, None, None]
    assert inferred("DepthwiseConv2dNative", None, [3, 3, 4, 2], **attrs) == [None, None, None, 8]


@pytest.mark.parametrize(
    ("weights", "attrs", "message"),
    [
        ((1, 1, 3, 2), {}, "4 channels"),
        ((1, 1, 2, 3), {}, "2 groups"),
        ((6, 1, 4, 1), {}, "does not fit"),
        ((0, 1, 4, 1), {}, "empty"),
        ((1, 1, 4, 1), {"strides": [1, 0, 1, 1]}, "positive"),
        ((1, 1, 4, 1), {"dilations": [2, 1, 1, 1]}, "batch"),
        ((1, 1, 4, 1), {"padding": "EXPLICIT"}, "explicit_paddings"),
        ((1, 1, 4, 1), {"explicit_paddings": [0] * 8}, "padding is VALID"),
    ],
)
def test_bad_convolutions(weights, attrs, message):
    attrs = {"strides": ONES, "padding": "VALID", **attrs}
    with pytest.raises(InvalidArgumentError, match=message):
        run("Conv2D", normal(1, 4, 4, 4), normal(*weights), **attrs)


def test_a_huge_window_visits_only_the_taps_that_meet_the_input():
    assert len(Axis(10**9, explicit=None).overlaps(3)) == 5
