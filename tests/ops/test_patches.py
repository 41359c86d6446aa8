import numpy as np
from numpy.testing import assert_allclose

from tests.ops.direct import normal, run


def test_patches_times_a_filter_are_a_convolution():
    x, w, attrs = (
        normal(2, 6, 5, 3),
        normal(2, 3, 3, 4),
        {"strides": [1, 2, 1, 1], "padding": "SAME"},
    )
    patches = run("ExtractImagePatches", x, ksizes=[1, 2, 3, 1], rates=[1, 1, 2, 1], **attrs)
    assert_allclose(
        patches @ w.reshape(-1, 4), run("Conv2D", x, w, dilations=[1, 1, 2, 1], **attrs)
    )


def test_the_same_holds_for_volumes():
    x, w = normal(1, 4, 4, 5, 2), normal(2, 1, 3, 2, 4)
    attrs = {"strides": [1, 2, 1, 2, 1], "padding": "VALID"}
    patches = run("ExtractVolumePatches", x, ksizes=[1, 2, 1, 3, 1], **attrs)
    assert_allclose(patches @ w.reshape(-1, 4), run("Conv3D", x, w, **attrs))


def test_dilation_adds_the_filter_and_ignores_padding():
    x, w = np.int32([-9, -5, -7]).reshape(1, 1, 3, 1), np.int32([1, 0, -1]).reshape(1, 3, 1)
    y = run("Dilation2D", x, w, strides=[1] * 4, rates=[1] * 4, padding="SAME")
    assert y.ravel().tolist() == [-6, -5, -4]


def test_volume_patches_that_fall_short_are_centred():
    volume = np.arange(12.0).reshape(1, 6, 2, 1, 1)
    attrs = {"ksizes": [1] * 5, "strides": [1, 3, 2, 1, 1], "padding": "SAME"}
    assert run("ExtractVolumePatches", volume, **attrs).ravel().tolist() == [2, 8]
