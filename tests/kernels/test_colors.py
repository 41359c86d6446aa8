import itertools

import numpy as np
import pytest

from graphrt import ops
from tests.support import check_kernel


def build(x, amount):
    adjusted = ops.AdjustHue(x, amount), ops.AdjustSaturation(x, amount)
    return ops.RGBToHSV(x), ops.HSVToRGB(x), *adjusted


@pytest.mark.parametrize("shape", [(1, 1, 3), (0, 4, 3), (2, 61, 67, 3)])
@pytest.mark.parametrize("amount", [-1.3, 0.4, 1e9])
def test_colors(shape, amount):
    x = np.random.default_rng(0).uniform(-0.1, 1.1, shape).astype(np.float32)
    check_kernel(build, x, np.float32(amount), threads=3)


def test_greys_ties_and_what_is_not_finite():
    levels = [0, 0.25, 1, -1, np.inf, -np.inf, np.nan]
    with np.errstate(all="ignore"):
        check_kernel(build, np.float32([[*itertools.product(levels, repeat=3)]]), np.float32(0.5))
