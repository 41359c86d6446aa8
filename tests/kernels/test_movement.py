"""The kernels that move, find, pool and resize agree with their references, on bad input too."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.kernels.movement_cases import CASES, pick
from tests.support import assert_native, assert_same, check_kernel, reference

TRIALS = 40


class Node:
    """One node whose inputs are all fed, and of unknown rank."""

    def __init__(self, op_type, inputs, attrs, threads):
        self.feeds = {}
        with rt.Graph() as graph:
            tensors = [[*map(self._fed, x)] if type(x) is tuple else self._fed(x) for x in inputs]
            getattr(ops, op_type)(*tensors, name="node", **attrs)
        self.outputs = graph.operation("node").outputs
        self.session = rt.Session(graph, optimize=False, threads=threads)
        self.tolerance = 1e-5 if op_type == "AvgPool" else 0.0

    def _fed(self, array):
        tensor = rt.placeholder(array.dtype, None)
        self.feeds[tensor] = np.asarray(array)
        return tensor

    def check(self, feeds):
        expected = reference(self.outputs, feeds)
        assert_same(self.session.run(self.outputs, feeds), expected, self.tolerance)


def spoiled(rng, array):
    """`array` with another shape, or with one element that is probably wrong."""
    if array.dtype.kind in "if" and 0 < array.size <= 64 and rng.random() < 0.7:
        extremes = [np.nan, np.inf, -np.inf]
        if array.dtype.kind == "i":
            extremes = [np.iinfo(array.dtype).min]
        if array.dtype == np.int64:
            extremes += [2**62, 2**63 - 1]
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
@pytest.mark.parametrize("rows", [2, 3, 4, 7, 33])
def test_narrow_transposes(dtype, rows):
    x = np.arange(2 * rows * 1001).reshape(2, rows, 1001).astype(dtype)
    for value in (x, x.swapaxes(1, 2).copy()):
        check_kernel(lambda x: ops.Transpose(x, [0, 2, 1]), value)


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
