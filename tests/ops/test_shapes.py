import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.ir.evaluate import evaluate_op
from graphrt.ir.lists import TensorList
from graphrt.ir.shape import Shape
from tests.ops.direct import counting, evaluate, gives, refuses


def test_measuring():
    gives("Shape", [counting(2, 0, 3)], [2, 0, 3])
    gives("ShapeN", [(1, [1, 2])], [], [2])
    gives("Size", [counting(2, 3)], 6)
    gives("Rank", [counting(2, 3)], 2)
    with rt.Graph(), pytest.raises(rt.errors.InvalidArgumentError, match="fit in int32"):
        ops.Size(ops.Placeholder(dtype=rt.float32, shape=[2**16, 2**16]))


def test_shape_arithmetic_resolves_around_an_unknown_size():
    with rt.Graph():
        x = ops.Placeholder(dtype=rt.float32, shape=[None, 4, 6])
        dims = ops.Shape(x)
        batch, height, _ = ops.Unpack(dims, num=3)
        width = ops.StridedSlice(dims, [-1], [0], [1], shrink_axis_mask=1)
        assert ops.Reshape(x, ops.Pack([batch, width, height])).shape == [None, 6, 4]
        parts = [
            ops.GatherV2(dims, [2, 0], 0),
            ops.Slice(dims, [0], [2]),
            ops.ExpandDims(ops.Squeeze(ops.Reshape(ops.Rank(x), [1])), 0),
        ]
        assert ops.Fill(ops.ConcatV2(parts, 0), 0.0).shape == [6, None, None, 4, 3]


@pytest.mark.parametrize(
    ("before", "wanted", "after"),
    [((2, 6), [3, -1], (3, 4)), ((0, 4), [-1, 2], (0, 2)), ((0, 4), [0, -1], (0, 4))],
)
def test_reshape_works_out_the_open_size(before, wanted, after):
    gives("Reshape", [counting(*before), wanted], counting(*after))


def test_reshape_refuses():
    refuses("Reshape", [counting(6), [4, -1]], "6 elements")
    refuses("Reshape", [counting(6), [-1, -1]], "more than one -1")
    refuses("Reshape", [counting(6), [-2, -3]], "negative")


def test_axes_of_size_one():
    gives("ExpandDims", [[1, 2], -1], [[1], [2]])
    refuses("ExpandDims", [[1, 2], 2], "out of range")
    gives("Squeeze", [counting(1, 2, 1)], [0, 1])
    gives("Squeeze", [counting(1, 2, 1)], [[0, 1]], squeeze_dims=[-1])
    refuses("Squeeze", [counting(1, 2)], "has size 2", squeeze_dims=[1])


def test_ensure_shape():
    gives("EnsureShape", [[1, 2]], [1, 2], shape=[None])
    refuses("EnsureShape", [[1, 2]], "must be equal", shape=[3])


def test_bitcast():
    gives("Bitcast", [1.0], 0x3F800000, type=rt.int32)
    (parts,) = evaluate("Bitcast", [1.5, -2.0], type=rt.uint8)
    gives("Bitcast", [parts], [1.5, -2.0], type=rt.float32)
    refuses("Bitcast", [parts], "must be equal", type=rt.float64)


def test_broadcast_arguments():
    gives("BroadcastArgs", [[2, 1, 3], [4, 1]], [2, 4, 3])
    gives("BroadcastGradientArgs", [[2, 1, 3], [4, 1]], [1], [0, 2])
    gives("BroadcastGradientArgs", [[1, 3], [1, 3]], [], [])
    refuses("BroadcastArgs", [[2], [3]], "do not broadcast")


def test_filling():
    gives("Fill", [[1, 2], "a"], [[b"a", b"a"]])
    refuses("Fill", [[-1], 0], "negative")
    gives("Empty", [[2]], [0, 0], dtype=rt.float32, init=True)
    gives("ZerosLike", [["a"]], [b""])
    gives("OnesLike", [[False]], [True])
    gives("BroadcastTo", [[[1], [2]], [1, 2, 2]], [[[1, 1], [2, 2]]])
    refuses("BroadcastTo", [[[1], [2]], [2]], "does not broadcast")
    gives("Tile", [[[1, 2]], [2, 2]], [[1, 2, 1, 2]] * 2)
    refuses("Tile", [[[1, 2]], [2]], "must be equal")


def test_one_hot_leaves_out_indices_beyond_the_depth():
    gives("OneHot", [[1, -1, 2], 2, 5, 0], [[0, 5], [0, 0], [0, 0]])
    gives("OneHot", [[1, -1, 2], 2, 5, 0], [[0, 0, 0], [5, 0, 0]], axis=0)


def test_zeros_like_a_list():
    with rt.Graph():
        node = ops.ZerosLike(ops.Placeholder(dtype=rt.variant)).op
    (zeros,) = evaluate_op(node, [TensorList(rt.float32, Shape([2]), (np.ones(2, "f4"), None))])
    assert zeros.items[0].tolist() == [0, 0]
    assert zeros.items[1] is None
