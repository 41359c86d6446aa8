import colorsys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphrt.errors import InvalidArgumentError
from tests.ops.direct import run

RGB = np.random.default_rng(0).integers(0, 5, (1, 60, 3)).astype(np.float32) / 4
HSV = np.float32([[colorsys.rgb_to_hsv(*pixel) for pixel in RGB[0].tolist()]])


def test_conversions():
    assert_allclose(run("RGBToHSV", RGB), HSV, atol=1e-6)
    assert_allclose(run("HSVToRGB", HSV), RGB, atol=1e-6)


def test_a_third_of_a_turn_rotates_the_channels():
    assert_allclose(run("AdjustHue", RGB, -1 / 3), np.roll(RGB, -1, 2), atol=1e-6)


def test_saturation_stops_at_one():
    expected = [[colorsys.hsv_to_rgb(h, min(2 * s, 1), v) for h, s, v in HSV[0].tolist()]]
    assert_allclose(run("AdjustSaturation", RGB, 2.0), expected, atol=1e-6)


def test_contrast_is_by_image_and_channel():
    images = np.float32([0, 2, 10, 20]).reshape(2, 1, 2, 1)
    assert run("AdjustContrastv2", images, 2.0).ravel().tolist() == [-1, 3, 5, 25]


def test_three_channels_are_needed():
    with pytest.raises(InvalidArgumentError, match="channels"):
        run("AdjustHue", RGB[..., :2], 0.1)
