"""The kernels that move, find and pool agree with their references, on bad input too."""

import gc
import sys

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.support import assert_native, assert_same, check_kernel, reference
from tools.fuzz.kernels.draws import pick
from tools.fuzz.kernels.movement import CASES

TRIALS = 40
# None for int32, whose extremes can ask for a result that is valid and takes gigabytes.
EXTREMES = {"float32": [np.nan, np.inf, -np.inf], "int64": [-(2**63), 2**62, 2**63 - 1]}


class Node:
    """One node whose inputs are all fed, and of unknown rank."""

    def __init__(self, op_type, inputs, attrs, threads):
        self.feeds = {}
        with rt.Graph() as graph:
            tensors = [[*map(self._fed, x)] if type(x) is tuple else self._fed(x) for x in inputs]
            getattr(ops, op_type)(*tensors, name="node", **attrs)
        self.outputs = graph.operation("node").outputs
        self.session = rt.Session(graph, optimize=False, threads=threads)
        self.tolerance = 1e-5 if op_type.startswith("AvgPool") else 0.0

    def _fed(self, array):
        tensor = rt.placeholder(array.dtype, None)
        self.feeds[tensor] = np.asarray(array)
        return tensor

    def check(self, feeds):
        expected = reference(self.outputs, feeds)
        results = self.session.run(self.outputs, feeds)
        arrays = [np.array(r, object) if isinstance(r, bytes) else r for r in results]
        assert_same(arrays, expected, self.tolerance)


def spoiled(rng, array):
    """`array` with another shape, or with one element that is probably wrong."""
    if array.dtype.kind in "if" and 0 < array.size <= 64 and rng.random() < 0.7:
        extremes = EXTREMES.get(array.dtype.name, [])
        changed = array.copy()
        changed.flat[rng.integers(array.size)] = pick(rng, -9, -2, -1, 0, 1, 2, 9, *extremes)
        return changed
    dims = list(array.shape)
    at = rng.integers(len(dims) + 1)
    dims[at : at + pick(rng, 0, 1, 1)] = pick(rng, [], [0], [1], [2], [3])
    return np.resize(array, dims)


@pytest.mark.parametrize("name", CASES)
def test_valid_nodes_run_natively(name):
    for seed in range(TRIALS):
        rng = np.random.default_rng(seed)
        node = Node(*CASES[name](rng), threads=1 + seed % 3)
        node.check(node.feeds)
        assert_native(node.session, node.outputs, node.feeds)


@pytest.mark.parametrize("name", CASES)
def test_spoiled_inputs_get_the_references_answer_or_error(name):
    for seed in range(TRIALS, TRIALS + TRIALS // 3):
        rng = np.random.default_rng(seed)
        node = Node(*CASES[name](rng), threads=2)
        for tensor, array in list(node.feeds.items()) * 2:
            feeds = {**node.feeds, tensor: spoiled(rng, array)}
            try:
                reference(node.outputs, feeds)
            except rt.errors.Error as error:
                with pytest.raises(type(error)):
                    node.session.run(node.outputs, feeds)
            else:
                node.check(feeds)
        node.check(node.feeds)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
@pytest.mark.parametrize("rows", [2, 3, 4, 7, 17, 70])
def test_narrow_transposes(dtype, rows):
    x = np.arange(2 * rows * 1001).reshape(2, rows, 1001).astype(dtype)
    for value in (x, x.swapaxes(1, 2).copy()):
        check_kernel(lambda x: [ops.Transpose(x, [0, 2, 1]), x[..., ::-1]], value)


def test_every_unit_size_is_copied_whole():
    with rt.Graph() as graph:
        x = rt.placeholder(rt.uint8, None)
        outputs = [ops.ReverseV2(x, [0]), ops.GatherV2(x, [2, 0, 2], 0)]
    session = rt.Session(graph)
    for width in [*range(1, 140), 1023, 1024, 1025]:
        value = np.random.default_rng(width).integers(0, 256, (3, width), np.uint8)
        assert_same(session.run(outputs, {x: value}), [value[::-1], value[[2, 0, 2]]])


def test_max_pool_v2_with_constant_sizes_is_native():
    x = np.random.default_rng(0).normal(size=(1, 9, 9, 3)).astype("f")
    check_kernel(lambda x: ops.MaxPoolV2(x, [1, 3, 2, 1], [1, 2, 1, 1], padding="SAME"), x)


def test_results_above_the_native_rank_come_from_the_reference():
    x = np.arange(256, dtype="f").reshape([2] * 8)
    for op_type, inputs in [("ExpandDims", [x, np.int32(3)]), ("Pack", [(x, x)])]:
        node = Node(op_type, inputs, {}, threads=1)
        node.check(node.feeds)


def as_strings(x):
    if type(x) is tuple:
        return tuple(map(as_strings, x))
    return np.array([b"%d\0" % n for n in range(x.size)], object).reshape(x.shape)


@pytest.mark.parametrize(
    "name",
    [
        "reshape",
        "squeeze",
        "tile",
        "transpose",
        "reverse",
        "pack",
        "unpack",
        "slice_",
        "strided_slice",
        "mirror_pad",
        "batch_to_space",
        "space_to_batch",
        "depth_blocks",
        "ensure_shape",
        "gather",
        "gather_nd",
    ],
)
def test_strings_move_as_numbers_do(name):
    for seed in range(TRIALS // 4):
        op_type, (first, *rest), attrs = CASES[name](np.random.default_rng(seed))
        node = Node(op_type, [as_strings(first), *rest], attrs, threads=1)
        node.check(node.feeds)
        assert_native(node.session, node.outputs, node.feeds)


def test_moved_strings_are_counted_even_when_an_index_is_bad():
    word = b"word" * 10
    node = Node("Gather", [np.array([word], object), np.zeros(999, np.int32)], {}, threads=1)
    indices = list(node.feeds)[1]
    node.check(node.feeds)
    before = sys.getrefcount(word)
    node.check(node.feeds)
    with pytest.raises(rt.errors.InvalidArgumentError):
        node.session.run(node.outputs, {**node.feeds, indices: np.arange(999) // 998})
    node.check(node.feeds)
    gc.collect()
    assert sys.getrefcount(word) == before


@pytest.mark.parametrize("op_type", ["Equal", "NotEqual"])
def test_comparing_strings(op_type):
    strings = np.array([[b"", b"ab"], [b"ac", b"ab\0"]], object)
    for other in (strings[0, 0, ...], np.array(b"AB".lower(), object), strings[1]):
        node = Node(op_type, [strings.T, other], {}, threads=1)
        node.check(node.feeds)
