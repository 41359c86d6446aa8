"""Reductions, scans, ranges and histograms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphrt.errors import InvalidArgumentError
from graphrt.ir.dtypes import int32
from graphrt.ir.known import Known
from tests.ops.direct import INF, NAN, assert_same, infer, run, unknown

NOTHING = np.zeros(0, np.float32)


@pytest.mark.parametrize("name", ["Sum", "Mean", "Prod", "Max", "Min", "All", "Any"])
@pytest.mark.parametrize("axes", [(), (0,), (-1,), (2, 0), (0, 1, 2)])
@pytest.mark.parametrize("keep", [False, True])
def test_reductions_agree_with_numpy(name, axes, keep):
    x = np.random.default_rng(0).normal(size=(2, 3, 4))
    x = x > 0 if name in ("All", "Any") else x
    expected = getattr(np, name.lower())(x, axes, keepdims=keep)
    assert_allclose(run(name, x, np.int32(axes), keep_dims=keep), expected, strict=True)


@pytest.mark.parametrize(
    ("name", "inputs", "expected"),
    [
        ("Max", [NOTHING, 0], -INF),
        ("Min", [np.zeros(0, np.int8), 0], 127),
        ("Mean", [NOTHING, 0], NAN),
        ("Mean", [np.zeros(0, np.int32), 0], 0),
        ("Mean", [[-3, -4], 0], -3),
        ("Mean", [np.int8([120, 126]), 0], 123),
        ("Sum", [np.int8([120, 126]), 0], -10),
        ("Sum", [[-0.0], 0], -0.0),
        ("Sum", [np.ones((4096, 2), np.float16), 0], [4096, 4096]),
        ("Max", [[1, NAN, 2], 0], NAN),
        ("EuclideanNorm", [[3j, 4], 0], 5),
        ("L2Loss", [[3.0, 4]], 12.5),
        ("ArgMax", [[NAN, 2, 2, 1], 0], 1),
        ("ArgMin", [[[2, 1], [NAN, NAN]], -1], [1, 0]),
        ("Range", [5, -1, -2], [5, 3, 1]),
        ("Range", [3, 3, 1], []),
        ("Range", [0.0, 1.0, 0.375], [0, 0.375, 0.75]),
        ("Range", [-(2**31), 2**31 - 1, 2**31 - 1], [-(2**31), -1, 2**31 - 2]),
        ("LinSpace", [1.0, 2.0, 3], [1, 1.5, 2]),
        ("LinSpace", [1.0, 2.0, 1], [1]),
        ("Bincount", [[1, 1, 2, 9], 3, NOTHING], [0, 2, 1]),
        ("DenseBincount", [[[0, 0], [1, 5]], 2, [[0.5, 1], [2, 3]]], [[1.5, 0], [0, 2]]),
        ("HistogramFixedWidth", [[-INF, 1, 2, 3, 9], [0.0, 4], 2], [2, 3]),
    ],
)
def test_edge_values(name, inputs, expected):
    assert_same(run(name, *inputs), expected)


def test_bins_with_attributes():
    assert_same(run("Bucketize", [-1, 0, 5, NAN], boundaries=[0.0, 10.0]), [0, 1, 1, 2])
    assert_same(run("DenseBincount", [1, 1], 2, NOTHING, binary_output=True), [0, 1])


@pytest.mark.parametrize(
    ("exclusive", "reverse", "sums", "products"),
    [
        (False, False, [2, 5, 9], [2, 6, 24]),
        (True, False, [0, 2, 5], [1, 2, 6]),
        (False, True, [9, 7, 4], [24, 12, 4]),
        (True, True, [7, 4, 0], [12, 4, 1]),
    ],
)
def test_scans(exclusive, reverse, sums, products):
    x, how = np.array([[2.0, 3, 4]]), {"exclusive": exclusive, "reverse": reverse}
    assert_same(run("Cumsum", x, -1, **how), [sums])
    assert_same(run("Cumprod", x.T, 0, **how).T, [products])
    assert_allclose(np.exp(run("CumulativeLogsumexp", np.log(x), 1, **how)), [sums])
    assert run("Cumsum", x[:, :0], 1, **how).shape == (1, 0)


def test_shapes_when_the_axes_are_partly_known():
    x, axes = unknown([2, 1, None, 5]), Known.of_ints(int32, [0, None])
    assert infer("Sum", x, [-1]).shape == [2, 1, None]
    assert infer("Sum", x, axes).shape == [None, None]
    assert infer("Sum", x, axes, keep_dims=True).shape == [1, 1, None, None]
    assert infer("Sum", x, unknown([None], int32)).shape.rank is None


@pytest.mark.parametrize(
    ("name", "inputs", "cause"),
    [
        ("Sum", [[1], 1], "out of range"),
        ("Sum", [[[1]], [0, -2]], "twice"),
        ("ArgMax", [NOTHING, 0], "empty"),
        ("Cumsum", [[1], -2], "out of range"),
        ("Range", [0, 1, 0], "delta is 0"),
        ("Range", [0, 1, -1], "away from"),
        ("Range", [0.0, INF, 1.0], "no usable length"),
        ("Range", [0.0, NAN, 1.0], "no usable length"),
        ("LinSpace", [0.0, 1.0, 0], "num is 0"),
        ("Bincount", [[-1], 2, NOTHING], "negative"),
        ("Bincount", [[1], 2, [1.0, 2.0]], "must be equal"),
        ("HistogramFixedWidth", [[1.0], [2.0, 2.0], 3], "empty"),
        ("HistogramFixedWidth", [[NAN], [0.0, 2.0], 3], "NaN"),
    ],
)
def test_bad_input(name, inputs, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        run(name, *inputs)
