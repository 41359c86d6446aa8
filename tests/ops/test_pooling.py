import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from graphrt.errors import InvalidArgumentError
from tests.ops.direct import inferred, normal, run

GRID = np.arange(9, dtype=np.float32).reshape(1, 3, 3, 1)
HALVE = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}
HALVE_3D = {"ksize": [1, 2, 2, 2, 1], "strides": [1, 2, 2, 2, 1], "padding": "SAME"}


def test_padding_takes_no_part():
    assert run("AvgPool", GRID, **HALVE).ravel().tolist() == [2, 3.5, 6.5, 8]
    assert run("AvgPool3D", GRID[None], **HALVE_3D).ravel().tolist() == [2, 3.5, 6.5, 8]
    assert run("MaxPool3D", -GRID[None], **HALVE_3D).ravel().tolist() == [0, -2, -6, -8]
    pairs = np.array([np.nan, 1, np.nan, np.nan], np.float32).reshape(1, 1, 1, 4, 1)
    window = {"ksize": [1, 1, 1, 2, 1], "strides": [1, 1, 1, 2, 1], "padding": "VALID"}
    np.testing.assert_array_equal(run("MaxPool3D", pairs, **window).ravel(), [1, np.nan])
    attrs = {**HALVE, "padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 1, 0, 0, 0]}
    assert run("MaxPool", -GRID, **attrs).ravel().tolist() == [0, -1, -3, -4]


@pytest.mark.parametrize("dtype", ["int8", "uint16", "float16", "float64"])
def test_max_pool_keeps_the_dtype(dtype):
    pooled = run("MaxPoolV2", GRID.astype(dtype), [1, 2, 2, 1], [1, 2, 2, 1], padding="SAME")
    assert_array_equal(pooled.ravel(), np.array([4, 5, 7, 8], dtype), strict=True)


def test_max_pool_skips_nan_and_stays_finite():
    x = np.float32([np.nan, 1, -np.inf, np.nan]).reshape(1, 1, 4, 1)
    assert run("MaxPool", x, **HALVE).ravel().tolist() == [1, np.finfo(np.float32).min]


def test_max_pool_over_channels():
    x, sizes = normal(2, 3, 3, 6), [1, 1, 1, 3]
    pooled = run("MaxPool", x, ksize=sizes, strides=sizes, padding="VALID")
    assert_array_equal(pooled, x.reshape(2, 3, 3, 2, 3).max(-1))


@pytest.mark.parametrize("op_type", ["MaxPool", "AvgPool"])
def test_channels_first(op_type):
    x, sizes = normal(2, 5, 4, 3), [1, 1, 2, 2]
    first = run(
        op_type,
        np.moveaxis(x, 3, 1),
        ksize=sizes,
        strides=sizes,
        padding="SAME",
        data_format="NCHW",
    )
    assert_allclose(np.moveaxis(first, 1, 3), run(op_type, x, **HALVE))


def test_gradients_are_adjoint():
    attrs = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 1, 1], "padding": "SAME"}
    x, grad = normal(2, 6, 5, 3), normal(2, 3, 5, 3)
    by_mean = run("AvgPoolGrad", x.shape, grad, **attrs)
    assert_allclose(np.vdot(by_mean, x), np.vdot(run("AvgPool", x, **attrs), grad))
    greatest, argmax = run("MaxPoolWithArgmax", x, **attrs)
    by_max = run("MaxPoolGrad", x, greatest, grad, **attrs)
    assert_allclose(np.vdot(by_max, x), np.vdot(run("MaxPool", x, **attrs), grad))
    assert_allclose(run("MaxPoolGradWithArgmax", x, grad, argmax, **attrs), by_max)
    with pytest.raises(InvalidArgumentError, match="outside its image"):
        run("MaxPoolGradWithArgmax", x, grad, argmax - 90, **attrs)


def test_ties_go_to_the_first_in_images_and_to_all_in_volumes():
    x, one = np.ones((1, 2, 2, 1), np.float32), np.ones((1, 1, 1, 1), np.float32)
    assert run("MaxPoolGrad", x, one, one, **HALVE).ravel().tolist() == [1, 0, 0, 0]
    assert run("MaxPool3DGrad", x[None], one[None], one[None], **HALVE_3D).sum() == 4


def test_argmax_may_count_the_batch():
    x = np.concatenate([GRID, -GRID])
    argmax = run("MaxPoolWithArgmax", x, include_batch_in_index=True, **HALVE)[1]
    assert argmax.ravel().tolist() == [4, 5, 7, 8, 9, 11, 15, 17]


def test_partial_shapes():
    assert inferred("AvgPool", [None, 7, None, 3], **HALVE) == [None, 4, None, 3]


@pytest.mark.parametrize(
    ("attrs", "message"),
    [
        ({"ksize": [2, 1, 1, 1]}, "batch"),
        ({"ksize": [1, 2, 2, 2]}, "cannot pool channels"),
        ({"ksize": [1, 1, 1, 2], "strides": [1, 1, 1, 2]}, "2 at a time"),
        ({"padding": "EXPLICIT", "explicit_paddings": [0, 0, 2, 0, 0, 0, 0, 0]}, "whole window"),
        ({"data_format": "NCHW_VECT_C"}, "quantized"),
    ],
)
def test_bad_pools(attrs, message):
    with pytest.raises(InvalidArgumentError, match=message):
        run("MaxPool", GRID, **{**HALVE, **attrs})
