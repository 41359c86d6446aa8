import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.errors import InvalidArgumentError
from tests.lowering.fusing import check_lowered, normal
from tests.support import check_kernel, run


@pytest.mark.parametrize("radius", [0, 2, 5])
@pytest.mark.parametrize("channels", [3, 64])
def test_local_response_is_one_map(radius, channels):
    check_lowered(lambda x: ops.LRN(x, radius, 2.0, 0.1, 0.75), normal(2, 5, 7, channels), steps=1)


def test_contrast():
    check_lowered(ops.AdjustContrastv2, normal(2, 9, 31, 3), np.float32(1.5), steps=2)


@pytest.mark.parametrize("bounds", [(-0.7, 1.3), (0.2, 1.0), (0.0, 0.0)])
def test_fake_quantization_rounds_as_its_reference(bounds):
    def build(x, low, high, lows, highs):
        return (
            ops.FakeQuantWithMinMaxArgs(x, bounds[0], bounds[1] + 1, narrow_range=True),
            ops.FakeQuantWithMinMaxVars(x, *bounds, num_bits=4),
            ops.FakeQuantWithMinMaxVars(x, low, high),
            ops.FakeQuantWithMinMaxVarsPerChannel(x, lows, highs),
        )

    x, bounds = normal(301, 3), np.float32(bounds)
    x[0] = np.nan, np.inf, -np.inf
    with np.errstate(all="ignore"):
        check_kernel(build, x, *bounds, *(bounds[:, None] * np.float32([1, 2, 0])), static=True)


def test_euclidean_norm():
    check_lowered(lambda x: ops.EuclideanNorm(x, [0, 2], True), normal(3, 9, 31), steps=2)


def test_square_blocks():
    borders = [[1, 1], [0, 2]]
    check_lowered(lambda x: ops.SpaceToBatch(x, borders, 2), normal(4, 4, 6, 3), steps=1)
    check_lowered(lambda x: ops.BatchToSpace(x, borders, 2), normal(4, 4, 6, 3), steps=1)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "uint32"])
def test_reductions_of_other_integers(dtype):
    x = np.random.default_rng(0).integers(-(2**40), 2**40, (7, 300)).astype(dtype)
    reductions = ops.Sum, ops.Mean, ops.Prod, ops.Max, ops.Min, ops.ArgMax, ops.ArgMin
    check_kernel(
        lambda x: [reduce(x, axis) for reduce in reductions for axis in (0, 1)], x, static=True
    )


def test_shapes_that_are_not_known_are_still_checked():
    with pytest.raises(InvalidArgumentError, match="rank"):
        run(ops.FakeQuantWithMinMaxVars, normal(3), normal(3), normal(3), static=False)
    with pytest.raises(InvalidArgumentError, match="'total'"):
        run(lambda x, axis: ops.Sum(ops.Cast(x, rt.uint8), axis, name="total"), normal(3), 2)
