import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import graphrt as rt
from graphrt import errors, ops
from graphrt.ir import dtypes

SHAPES = [(), (0, 3), (3,), (4, 50), (1,) * 7 + (2,)]
IS_OLD_NUMPY = np.lib.NumpyVersion(np.__version__) < "2.1.0"  # its capsules have no version


@pytest.mark.parametrize("dtype", [d for d in (*dtypes.NUMERIC, rt.bool) if d is not rt.bfloat16])
def test_numpy_both_ways_without_a_copy(dtype):
    for shape in SHAPES:
        array = np.arange(np.prod(shape)).reshape(shape).astype(dtype.numpy)
        tensor = rt.from_dlpack(array)
        back = np.from_dlpack(tensor)
        assert (tensor.dtype, tensor.shape) == (dtype, shape)
        assert_array_equal(back, array, strict=True)
        assert np.shares_memory(back, array) or not array.size or IS_OLD_NUMPY
        own = rt.constant(array)
        assert np.shares_memory(np.from_dlpack(own), np.from_dlpack(own)) or not array.size


@pytest.mark.parametrize("size", [2, 100])
def test_ops_see_later_writes_and_make_none(size):
    array = np.zeros(size, np.float32)
    tensor = rt.from_dlpack(array)
    array[:] = 2
    assert_array_equal(-tensor + 1, np.full(size, -1))
    assert_array_equal(array, np.full(size, 2))


@pytest.mark.parametrize("size", [2, 100])
def test_a_variable_does_not_follow_borrowed_memory(size):
    array = np.zeros(size, np.float32)
    made, assigned = rt.Variable(rt.from_dlpack(array)), rt.Variable(array + 5)
    rt.function(assigned.assign)(rt.from_dlpack(array))
    array[:] = 1
    assert not made.numpy().any() and not assigned.numpy().any()


def test_other_layouts_are_copied():
    array = np.arange(120.0).reshape(10, 12)
    for view in array[::-1], array.T, array[:, 1::3], np.broadcast_to(array[0], (3, 12)), array[2:]:
        assert_array_equal(rt.from_dlpack(view) + 0, view)
    deep = array.reshape((1,) * 9 + (-1,))
    assert_array_equal(np.from_dlpack(rt.from_dlpack(deep)), deep, strict=True)


@pytest.mark.skipif(IS_OLD_NUMPY, reason="it cannot ask for one")
def test_a_consumer_may_ask_for_a_copy():
    tensor = rt.constant(np.arange(120.0))
    assert not np.shares_memory(np.from_dlpack(tensor, copy=True), np.from_dlpack(tensor))


@pytest.mark.parametrize("size", [2, 10_000])
def test_memory_outlives_its_producer(size):
    array = np.full(size, 3.0)
    alive, tensor = weakref.ref(array), rt.from_dlpack(array)
    exported = np.from_dlpack(tensor * 2)
    del array
    gc.collect()
    ops.Fill([size], np.float64(9))
    assert alive() is not None and tensor.numpy()[-1] == 3 and exported[-1] == 6
    tensor.__dlpack__(), tensor.__dlpack__(max_version=(1, 0))  # never used
    del tensor
    assert alive() is None


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_a_capsule_is_used_once(version):
    capsule = ops.Cast([1.0, 2], rt.bfloat16).__dlpack__(max_version=version)
    assert rt.from_dlpack(capsule).numpy().tolist() == [1, 2]
    with pytest.raises(errors.InvalidArgumentError, match="only once"):
        rt.from_dlpack(capsule)


def exported(tensor, **options):
    return rt.from_dlpack(tensor.__dlpack__(**options)).contents()


@pytest.mark.parametrize("size", [0, 1, 8, 9, 1023, 1024, 5000])
@pytest.mark.parametrize("options", [{}, {"max_version": (1, 0)}, {"copy": True}], ids=str)
def test_exports_are_aligned(size, options):
    whole = rt.constant(np.arange(size, dtype=np.float32)) + 1
    made_by_numpy = ops.Zeta(whole, whole)
    for tensor in whole, whole[1:], whole[16:], made_by_numpy, rt.Variable(whole), rt.constant(1):
        array = exported(tensor, **options)
        assert array.ctypes.data % 256 == 0 or not array.size
        assert_array_equal(array, tensor.numpy(), strict=True)


def test_large_tensors_are_shared_and_aligned_copies_go_with_their_consumers():
    for whole in [rt.constant(np.ones(1024 + n, np.float32)) * 2 for n in range(8)]:
        assert np.shares_memory(exported(whole), whole.contents())
    part = rt.constant(np.ones(9999))[1:]
    assert np.shares_memory(exported(part, copy=False), part.contents())
    array, alive = exported(part), weakref.ref(part)
    del part
    assert array.sum() == 9998
    del array
    assert alive() is None


def test_borrowed_memory_is_aligned_for_tensorflows_kind_of_capsule():
    memory = np.arange(99, dtype=np.float32)
    for start in range(16):
        array = exported(rt.from_dlpack(memory[start:]))
        assert array.ctypes.data % 64 == 0 and array[0] == start


def test_refusals():
    with pytest.raises(errors.InvalidArgumentError, match="not a DLPack capsule"):
        rt.from_dlpack([1, 2])
    with pytest.raises(BufferError, match="string"):
        np.from_dlpack(rt.constant("text"))


def test_pytorch():
    torch = pytest.importorskip("torch")
    for dtype in torch.float32, torch.bfloat16, torch.int64, torch.bool, torch.complex64:
        for shape in (), (0, 2), (2,), (5, 20):
            theirs = torch.ones(shape, dtype=dtype)
            back = torch.from_dlpack(rt.from_dlpack(theirs))
            assert torch.equal(back, theirs) and back.dtype == dtype
            assert back.data_ptr() == theirs.data_ptr() or not theirs.numel()
    matrix = torch.arange(6.0).reshape(2, 3)
    assert torch.equal(torch.from_dlpack(rt.from_dlpack(matrix.T) * 2), matrix.T * 2)
    assert_array_equal(rt.from_dlpack(torch.utils.dlpack.to_dlpack(matrix)), matrix.numpy())
    assert torch.from_dlpack(rt.Variable([4.0])).item() == 4
