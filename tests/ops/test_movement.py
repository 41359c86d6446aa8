import numpy as np
import pytest

from tests.ops.direct import counting, evaluate, gives, refuses


def test_packing():
    gives("Pack", [([1, 2], [3, 4])], [[1, 3], [2, 4]], axis=-1)
    gives("Unpack", [["a", "b"]], b"a", b"b", num=2)
    gives("Unpack", [counting(2, 2)], [0, 2], [1, 3], num=2, axis=1)
    refuses("Pack", [([1], [1, 2])], "must be equal")
    refuses("Unpack", [[1, 2]], "must be equal", num=3)


def test_concatenating():
    gives("ConcatV2", [([1], [2, 3]), 0], [1, 2, 3])
    gives("Concat", [-1, ([[1]], [[2, 3]])], [[1, 2, 3]])
    gives("ConcatOffset", [1, ([2, 3], [2, 5], [2, 1])], [0, 0], [0, 3], [0, 8])
    refuses("ConcatV2", [([[1]], [[2, 3]]), 0], "must be equal")
    refuses("ConcatV2", [(1, 2), 0], "scalars")


def test_splitting():
    gives("Split", [-1, counting(1, 4)], [[0, 1]], [[2, 3]], num_split=2)
    gives("SplitV", [counting(4), [1, -1, 0], 0], [0], [1, 2, 3], [], num_split=3)
    refuses("Split", [0, counting(3)], "does not divide", num_split=2)
    refuses("SplitV", [counting(4), [1, 2], 0], "add up to 4", num_split=2)


def test_permuting():
    x = counting(2, 3, 4)
    gives("Transpose", [x, [2, 0, 1]], x.transpose(2, 0, 1))
    gives("ConjugateTranspose", [np.complex64([[1j, 2]]), [1, 0]], [[-1j], [2]])
    gives("InvertPermutation", [[2, 0, 1]], [1, 2, 0])
    refuses("Transpose", [x, [0, 0, 1]], "twice")
    refuses("InvertPermutation", [[0, 0]], "lacks 1")


def test_reversing_and_rolling():
    x = counting(2, 3)
    gives("ReverseV2", [x, [-1]], x[:, ::-1])
    gives("Reverse", [x, [True, False]], x[::-1])
    gives("ReverseSequence", [x.T, [2, 3]], [[1, 5], [0, 4], [2, 3]], seq_dim=0, batch_dim=1)
    gives("Roll", [[1, 2, 3], [1, -2], [0, 0]], [2, 3, 1])
    refuses("ReverseV2", [x, [1, -1]], "twice")
    refuses("ReverseSequence", [x, [4, 0]], "seq_lengths", seq_dim=1)


def test_padding():
    gives("Pad", [["a"], [[1, 0]]], [b"", b"a"])
    gives("PadV2", [[[1]], [[0, 1], [1, 0]], 7], [[7, 1], [7, 7]])
    gives("MirrorPad", [[1, 2, 3], [[2, 1]]], [3, 2, 1, 2, 3, 2], mode="REFLECT")
    gives("MirrorPad", [[1, 2], [[2, 1]]], [2, 1, 1, 2, 2], mode="SYMMETRIC")
    refuses("MirrorPad", [[1, 2], [[2, 1]]], "too short", mode="REFLECT")
    refuses("Pad", [[1], [[-1, 0]]], "negative")


@pytest.mark.parametrize("mode", ["REFLECT", "SYMMETRIC"])
def test_mirror_pad_grad_sums_each_element_s_copies(mode):
    paddings = [[2, 1], [0, 3]]
    (sources,) = evaluate("MirrorPad", counting(3, 4), paddings, mode=mode)
    grad = counting(*sources.shape)
    sums = np.bincount(sources.ravel(), grad.ravel()).reshape(3, 4)
    gives("MirrorPadGrad", [grad, paddings], sums, mode=mode)


def test_space_and_batch():
    gives("SpaceToBatchND", [[[1, 2, 3]], [2], [[1, 0]]], [[0, 2], [1, 3]])
    x, border = counting(2, 3, 4, 2), [[1, 0], [1, 1]]
    (batched,) = evaluate("SpaceToBatchND", x, [2, 2], border)
    gives("SpaceToBatch", [x, border], batched, block_size=2)
    gives("BatchToSpaceND", [batched, [2, 2], border], x)
    gives("BatchToSpace", [batched, border], x, block_size=2)
    refuses("SpaceToBatchND", [x, [2], [[0, 0]]], "does not divide")
    refuses("BatchToSpaceND", [x, [2], [[4, 3]]], "crop less")


def test_space_and_depth():
    image, deep = counting(1, 2, 4, 1), np.int32([[[[0, 1, 4, 5], [2, 3, 6, 7]]]])
    for data_format, axes in ("NHWC", (0, 1, 2, 3)), ("NCHW", (0, 3, 1, 2)):
        attrs = {"block_size": 2, "data_format": data_format}
        gives("SpaceToDepth", [image.transpose(axes)], deep.transpose(axes), **attrs)
        gives("DepthToSpace", [deep.transpose(axes)], image.transpose(axes), **attrs)
    refuses("DepthToSpace", [image], "does not divide", block_size=2)
