"""Any byte but 0 is true, as in NumPy, by whichever way the array comes in."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.formats.checkpoint.writer import Item, write_bundle
from graphrt.ir.declare import op
from tests.support import run

BYTES = np.uint8([0, 1, 2, 255, 128])


@pytest.fixture(params=["small", "large", "strided", "scalar"])
def flags(request):
    many = np.tile(BYTES, 40)
    layouts = {"small": BYTES.copy(), "large": many, "strided": many[::2], "scalar": many[2, ...]}
    flags = layouts[request.param].view(bool)
    before = flags.tobytes()
    yield flags
    assert flags.tobytes() == before


def readers(x, shape):
    ones = np.ones(shape, bool)
    return [ops.LogicalAnd(x, ones), ops.Equal(x, ones), ~~x, ops.Cast(x, DstT=rt.uint8)]


def assert_read_as_numpy_does(results, flags):
    for result in results:
        assert np.asarray(result).tobytes() == (flags.view(np.uint8) != 0).tobytes()


@pytest.mark.parametrize("optimize", [True, False])
def test_feed(flags, optimize):
    results = run(lambda x: readers(x, flags.shape), flags, optimize=optimize)
    assert_read_as_numpy_does(results, flags)


@pytest.mark.parametrize("optimize", [True, False])
def test_constant(flags, optimize):
    results = run(lambda: readers(rt.constant(flags), flags.shape), optimize=optimize)
    assert_read_as_numpy_does(results, flags)


def test_eager_tensor(flags):
    assert_read_as_numpy_does(readers(rt.constant(flags), flags.shape), flags)


def test_checkpoint(tmp_path):
    flags = np.tile(BYTES, 40).view(bool)
    with rt.Graph() as graph:
        variable = rt.Variable(np.zeros(flags.shape, bool), name="v")
        results = readers(variable.read_value(), flags.shape)
    write_bundle(tmp_path / "checkpoint", [Item("v", flags)])
    session = rt.Session(graph)
    session.restore(tmp_path / "checkpoint")
    assert_read_as_numpy_does(session.run(results), flags)


def test_dlpack(flags):
    assert_read_as_numpy_does(readers(rt.from_dlpack(flags), flags.shape), flags)


@op("BytesAsBools", "x: uint8", "y: bool")
class BytesAsBools:
    def shape(self, x):
        return x.shape

    def evaluate(self, xp, x):
        return x.view(bool)


def test_result_of_a_users_op(flags):
    results = run(lambda x: readers(ops.BytesAsBools(x), flags.shape), flags.view(np.uint8))
    assert_read_as_numpy_does(results, flags)
