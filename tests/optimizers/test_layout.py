import numpy as np
import pytest

from graphrt import ops
from graphrt.lowering.transposes import reshape_for_transpose
from tests.optimizers.pass_support import normal, only, optimized, types_in
from tests.support import assert_same, run

IMAGE = normal(2, 9, 8, 4)
ONES = [1, 1, 1, 1]


def test_transposes_merge_cancel_and_enter_products():
    def build(x, m):
        turned = ops.Transpose(x, [1, 2, 0])
        back = ops.Transpose(ops.Tanh(turned) * normal(2), [2, 0, 1])
        return back, ops.MatMul(ops.Transpose(m, [1, 0]), m)

    result = optimized(build, normal(2, 3, 4), normal(3, 5), tolerance=1e-6)
    assert types_in(result) == {"Tanh": 1, "Mul": 1, "MatMul": 1}


def test_transposes_that_do_not_cancel_compose_in_order():
    result = optimized(lambda x: ops.Transpose(ops.Transpose(x, [1, 0, 2]), [0, 2, 1]), IMAGE[0])
    assert only(result, "Transpose").inputs[1].known.value.tolist() == [1, 2, 0]


@pytest.mark.parametrize(("perm", "left"), [([0, 2, 1], "Reshape"), ([2, 1, 0], "Transpose")])
def test_moving_only_unit_axes_is_a_reshape(perm, left):
    options = {"shapes": [[None, 1, 3]], "passes": [reshape_for_transpose]}
    only(optimized(lambda x: ops.Transpose(x, perm), normal(2, 1, 3), **options), left)


@pytest.mark.parametrize("keep_dims", [False, True])
@pytest.mark.parametrize("axes", [[0], [-1], [1, 3]])
def test_reductions_read_through_a_transpose(axes, keep_dims):
    def build(x):
        return ops.Max(ops.Transpose(x, [2, 0, 3, 1]), axes, keep_dims=keep_dims)

    assert only(optimized(build, IMAGE), "Max").inputs[0].op.type == "Placeholder"


def test_a_channels_first_network_is_transposed_once():
    nchw = {"data_format": "NCHW"}

    def conv(x, weights, strides=ONES):
        return ops.Conv2D(x, weights, strides=strides, padding="SAME", **nchw)

    def build(x):
        x = ops.BiasAdd(conv(x, normal(3, 3, 9, 5), [1, 1, 2, 1]), normal(5), **nchw)
        x = x * ops.Sigmoid(x)
        y = conv(ops.Pad(x, [[0, 0], [0, 0], [1, 0], [0, 2]]), normal(1, 1, 5, 5))
        y = ops.FusedBatchNormV3(y, *[np.abs(normal(5))] * 4, is_training=False, **nchw)[0]
        y = ops.MaxPool(y, ksize=[1, 1, 2, 3], strides=ONES, padding="VALID", **nchw)
        joined = ops.ConcatV2([ops.Relu(x + y * normal(5, 1, 1)), x], 1)
        return ops.Mean(joined, [2, 3])

    result = optimized(build, IMAGE, tolerance=1e-5)
    assert types_in(result)["Transpose"] == 1
    assert {op.attrs.get("data_format", "NHWC") for op in result} == {"NHWC"}


def test_a_channels_first_transposed_convolution():
    def build(x):
        attrs = {"strides": [1, 1, 2, 1], "padding": "SAME", "data_format": "NCHW"}
        return ops.Conv2DBackpropInput([2, 3, 16, 4], normal(2, 2, 3, 9), x, **attrs)

    result = optimized(build, IMAGE, tolerance=1e-5)
    assert only(result, "Conv2DBackpropInput").attrs["strides"] == [1, 2, 1, 1]


def atrous(x, convolve, rates, base):
    """As TensorFlow spells a dilated convolution, with paddings computed from the shape."""
    base, count = np.array(base, np.int32), len(rates)
    padded = ops.Shape(x)[1 : 1 + count] + base.sum(axis=1, dtype=np.int32)
    extra = ops.FloorMod(rates - ops.FloorMod(padded, rates), rates)
    ends = base[:, 1] + extra
    paddings = ops.Pack([ops.Pack([base[i, 0], ends[i]]) for i in range(count)])
    crops = ops.Pack([ops.Pack([0, extra[i]]) for i in range(count)])
    return ops.BatchToSpaceND(convolve(ops.SpaceToBatchND(x, rates, paddings)), rates, crops)


def valid_conv(x, height=3):
    return ops.Conv2D(x, normal(height, 3, 4, 2), strides=ONES, padding="VALID")


@pytest.mark.parametrize("shape", [IMAGE.shape, [None, None, None, 4]])
@pytest.mark.parametrize("base", [[[0, 0], [0, 0]], [[2, 2], [3, 1]]])
def test_space_to_batch_becomes_dilation(shape, base):
    def build(x):
        return atrous(x, valid_conv, np.int32([2, 3]), base)

    assert types_in(optimized(build, IMAGE, shapes=[shape], tolerance=1e-5)) == {"Conv2D": 1}


def test_dilated_convolution_of_sequences():
    def convolve(x):
        return ops.Squeeze(valid_conv(ops.ExpandDims(x, -3), height=1), squeeze_dims=[-3])

    def build(x):
        return atrous(x, convolve, np.int32([3]), [[6, 0]])

    result = optimized(build, IMAGE[0], shapes=[[None, None, 4]], tolerance=1e-5)
    assert only(result, "Conv2D").attrs["dilations"] == [1, 1, 3, 1]


def test_crops_that_are_fed_stay():
    def build(x, crops):
        blocks = ops.SpaceToBatchND(x, [2, 2], [[1, 0], [0, 0]])
        return ops.BatchToSpaceND(valid_conv(blocks), [2, 2], crops)

    only(optimized(build, IMAGE, np.int32([[0, 1], [1, 0]])), "BatchToSpaceND")


def test_depthwise_dilation_is_left_to_lowering():
    def convolve(x):
        return ops.DepthwiseConv2dNative(x, normal(3, 3, 4, 1), strides=ONES, padding="VALID")

    def build(x):
        return atrous(x, convolve, np.int32([2, 2]), [[2, 2], [2, 2]]) * normal(4)

    only(optimized(build, IMAGE), "BatchToSpaceND")
    assert_same(run(build, IMAGE), run(build, IMAGE, optimize=False), 1e-5)


SPATIAL = [[0, 0], [1, 2], [0, 1], [0, 0]]


def max_pool(x):
    return ops.MaxPool(x, ksize=[1, 3, 3, 1], strides=[1, 2, 2, 1], padding="VALID")


@pytest.mark.parametrize(
    ("build", "is_absorbed"),
    [
        (lambda x: valid_conv(ops.Pad(x, SPATIAL)), True),
        (
            lambda x: valid_conv(ops.ExpandDims(ops.Pad(x[0], SPATIAL[:1] + SPATIAL[2:]), 1), 1),
            True,
        ),
        (lambda x: valid_conv(ops.PadV2(x, SPATIAL, 0.5)), False),
        (lambda x: valid_conv(ops.Pad(x, [[1, 0], *SPATIAL[1:]])), False),
        (lambda x: max_pool(ops.Pad(ops.Relu(x), SPATIAL)), True),
        (lambda x: max_pool(ops.Pad(x, SPATIAL)), False),
        (lambda x: max_pool(ops.Pad(ops.Relu(x), np.multiply(SPATIAL, 3))), False),
    ],
)
def test_zero_padding_moves_into_windows(build, is_absorbed):
    left = types_in(optimized(build, IMAGE, tolerance=1e-5))
    assert left.keys().isdisjoint({"Pad", "PadV2"}) == is_absorbed


@pytest.mark.parametrize(("max_axis", "sum_axis"), [(-1, 1), (0, 0), (0, -1), (-1, 0)])
def test_spelled_out_softmax(max_axis, sum_axis):
    def build(x):
        exp = ops.Exp(x - ops.Max(x, max_axis, keep_dims=True))
        return exp / ops.Sum(exp, sum_axis, keep_dims=True)

    left = types_in(optimized(build, normal(4, 4), tolerance=1e-6))
    assert (left == {"Softmax": 1}) == bool(max_axis and sum_axis)
