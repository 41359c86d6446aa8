"""Sizes and values at the edge of what fits: kernels decline them, or give a defined answer."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.support import assert_same, check_kernel, run


@pytest.fixture
def small_limit():
    earlier = rt.limits.configure(tensor_bytes=1 << 20)
    yield
    rt.limits.configure(tensor_bytes=earlier.tensor_bytes)


def test_an_empty_tensor_with_vast_axes_is_not_walked():
    x = np.empty((1 << 42, 1, 0), np.float32)
    product = run(lambda a, b: ops.BatchMatMulV2(a, b), x, np.empty((0, 0), "f"), static=False)
    assert product.shape == x.shape
    assert run(lambda x: ops.Tile(x, [2, 1, 1]), x, static=False).shape == (1 << 43, 1, 0)
    most, empty = np.int32([2**31 - 1] * 2), np.empty((1, 0), np.float32)
    assert run(ops.Tile, empty, most, static=False).shape == (2**31 - 1, 0)


def test_an_empty_eager_constant_may_have_vast_axes():
    assert rt.constant(np.empty((0, 1 << 58), np.float32)).shape == (0, 1 << 58)


def test_an_eager_constant_past_the_limit_names_it(small_limit):
    with pytest.raises(rt.errors.ResourceExhaustedError, match="tensor_bytes"):
        rt.constant(np.zeros(1 << 19, np.float32))


def test_moved_strings_keep_to_the_limit(small_limit):
    with pytest.raises(rt.errors.ResourceExhaustedError, match="tensor_bytes"):
        run(ops.Tile, np.array([b"a"], object), np.int32([1 << 20]), static=False)


def test_a_kernels_table_keeps_to_the_limit(small_limit):
    inputs = np.int64([[0]]), np.float32([1]), np.int64([2**31 - 1]), np.float32(0)
    with pytest.raises(rt.errors.ResourceExhaustedError, match="tensor_bytes"):
        run(ops.SparseFillEmptyRows, *inputs, static=False)


@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize("target", [np.int32, np.int64])
def test_floats_out_of_range_are_cast_to_the_least_integer(source, target):
    least = np.iinfo(target).min
    x = source([np.nan, np.inf, -np.inf, 1e30, -float(least), least, least // 2, -2.9, 2.9] * 9)
    expected = target([*[least] * 6, least // 2, -2, 2] * 9)
    assert_same(run(lambda x: ops.Cast(x, DstT=target), x), expected)


def test_a_range_may_step_by_the_least_integer():
    bounds = np.int64(5), np.int64(-5), np.int64(-(2**63))
    assert run(ops.Range, *bounds, static=False).tolist() == [5]


def test_a_wide_pad_is_fused_with_a_slice_of_it():
    def build(x):
        return ops.Pad(x, [[1000, 1000]])[::500] + 1.0

    check_kernel(build, np.float32([7, 8]), static=True)


def test_windows_that_stride_far_into_padding_are_refused(small_limit):
    def build(x):
        for _ in range(3):
            x = ops.Pad(x, [[2**30, 2**30]])[:: 2**30]
        return x + 1.0

    with pytest.raises(rt.errors.ResourceExhaustedError, match="tensor_bytes"):
        run(build, np.float32([7, 8]))


def test_a_layer_norm_over_no_elements():
    def build(x):
        variance = ops.Mean(ops.Square(x), [-1], keep_dims=True)
        return x * ops.Rsqrt(variance + 0.01) * np.ones(0, np.float32)

    assert run(build, np.ones((3, 0), np.float32)).shape == (3, 0)


def test_only_minus_one_stands_for_any_length_of_list():
    def build(x):
        items = ops.TensorListFromTensor(x, -1)
        return ops.TensorListStack(items, -1, rt.float32, num_elements=-2)

    with pytest.raises(rt.errors.InvalidArgumentError, match="not -2"):
        run(build, np.ones((3, 2), np.float32), static=False, optimize=False)
