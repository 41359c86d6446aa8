import itertools

import ml_dtypes
import numpy as np
import pytest

from graphrt import ops
from graphrt.ops.media.warping import FILL_MODES, INTERPOLATIONS
from tests.support import check_kernel


@pytest.mark.parametrize(
    ("shape", "size", "dtype"),
    [
        ((2, 9, 7, 3), [11, 37], np.float32),
        ((3, 1, 1, 1), [5, 3], np.float32),
        ((1, 3, 4, 601), [2, 3], np.float32),
        ((2, 40, 50, 4), [61, 67], np.uint8),
        ((2, 5, 6, 17), [7, 5], np.uint8),
        ((2, 6, 5, 5), [9, 9], np.float16),
        ((2, 6, 5, 2), [9, 9], ml_dtypes.bfloat16),
    ],
)
def test_projective_transforms(shape, size, dtype):
    rng = np.random.default_rng(0)
    images = rng.uniform(0, 255, shape).astype(dtype)
    transforms = np.float32(rng.normal(0, [1, 1, 9, 1, 1, 9, 0.02, 0.02], (len(images), 8)))
    transforms[0] = 1.5, 0, -4, 0.5, 1, -2, -0.5, 0  # ties, and a column at infinity
    for interpolation, mode in itertools.product(INTERPOLATIONS, FILL_MODES):

        def warp(images, transforms, attrs=(interpolation, mode)):
            return ops.ImageProjectiveTransformV3(images, transforms, size, 7.5, *attrs)

        check_kernel(warp, images, transforms, tolerance=0, threads=2)


@pytest.mark.parametrize("mode", FILL_MODES)
@pytest.mark.parametrize("far", [np.nan, np.inf, -1e30, 3e9])
def test_places_far_from_the_image(mode, far):
    def warp(images, transforms):
        return ops.ImageProjectiveTransformV2(images, transforms, [3, 4], "BILINEAR", mode)

    images = np.arange(24, dtype=np.float32).reshape(2, 3, 4, 1)
    check_kernel(warp, images, np.float32([[1, 0, far, 0, 1, 0, 0, 0]]), tolerance=0)
