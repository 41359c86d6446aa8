import itertools
import random
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.backends import registry
from graphrt.ir.evaluate import evaluate_op

ON_HOST, ON_DEVICE, FREE = "Minimum", "Maximum", "Sub"


def boxed(array):
    return SimpleNamespace(shape=array.shape, contents=array)


class Boxes(rt.Accelerator):
    copies = 0

    def to_device(self, array):
        self.copies += 1
        return boxed(array.copy())

    def to_host(self, buffer):
        self.copies += 1
        return buffer.contents.copy()

    def kernel(self, op):
        def run(inputs, shapes):
            return list(map(boxed, evaluate_op(op, [box.contents for box in inputs])))

        return None if op.type == ON_HOST else rt.DeviceKernel(run, only_moves=op.type == FREE)


def copies_needed(tensors, fetches, on_device):
    return sum(
        len({op in on_device for op in (t.op, *t.consumers(), *[None] * (t in fetches))}) - 1
        for t in tensors
    )


@pytest.mark.parametrize("seed", range(25))
def test_no_other_placement_needs_fewer_copies(seed):
    pick = random.Random(seed)
    with rt.Graph() as graph:
        tensors = [rt.placeholder(rt.float32, [5]) for _ in range(2)]
        for op_type in pick.choices([ON_HOST, ON_DEVICE, FREE], [1, 1, 2], k=12):
            tensors.append(getattr(ops, op_type)(*pick.choices(tensors[-5:], k=2)))
    fetches = [tensor for tensor in tensors[2:] if not tensor.consumers()]
    pinned, free = ([op for op in graph if op.type == kind] for kind in (ON_DEVICE, FREE))
    fewest = min(
        copies_needed(tensors, fetches, {*pinned, *itertools.compress(free, chosen)})
        for chosen in itertools.product((False, True), repeat=len(free))
    )
    with mock.patch.dict(registry._found, BOX=[device := Boxes("BOX")]):
        session = rt.Session(graph, optimize=False, device="box")
    feeds = dict(zip(tensors[:2], np.random.default_rng(seed).normal(size=(2, 5)), strict=True))
    np.testing.assert_array_equal(
        session.run(fetches, feeds), rt.Session(graph).run(fetches, feeds)
    )
    assert device.copies == fewest
