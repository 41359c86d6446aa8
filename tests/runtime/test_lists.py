import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from tests.support import assert_native, assert_same, run


@pytest.fixture(params=["native", "reference"])
def is_native(request, monkeypatch):
    monkeypatch.setenv("GRAPHRT_REFERENCE", str(int(request.param == "reference")))
    return request.param == "native"


def sample(shape, dtype):
    numbers = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    return (
        numbers.astype(bytes).astype(object) if dtype is rt.string else numbers.astype(dtype.numpy)
    )


@pytest.mark.parametrize("dtype", [rt.float32, rt.uint8, rt.complex128, rt.string])
@pytest.mark.parametrize("shape", [(5,), (4, 3), (3, 7, 9), (2, 0)])
def test_a_loop_reverses_a_list_three_ways(is_native, dtype, shape):
    value = sample(shape, dtype)
    with rt.Graph() as graph:
        x = rt.placeholder(dtype)
        source = ops.TensorListFromTensor(x, -1)
        n = ops.TensorListLength(source)

        def body(i, rest, pushed, written):
            rest, last = ops.TensorListPopBack(rest, -1, dtype)
            item = ops.TensorListGetItem(source, i, -1, dtype)
            return (
                i + 1,
                rest,
                ops.TensorListPushBack(pushed, last),
                ops.TensorListSetItem(written, n - 1 - i, item),
            )

        start = (
            0,
            source,
            ops.EmptyTensorList(shape[1:], -1, dtype),
            ops.TensorListReserve(-1, n, dtype),
        )
        lists = rt.while_loop(lambda i, *_: i < n, body, start)[2:]
        fetches = [ops.TensorListStack(each, -1, dtype) for each in (*lists, source)]
    session = rt.Session(graph)
    assert_same(session.run(fetches, {x: value}), [value[::-1], value[::-1], value])
    if is_native and dtype is not rt.string:
        assert_native(session, fetches, {x: value})


def test_a_list_is_a_value_and_unwritten_elements_are_zeros(is_native):
    def build(x):
        blank = ops.TensorListReserve([-1], 2, rt.float64)
        first = ops.TensorListSetItem(blank, 0, x)
        second = ops.TensorListResize(ops.TensorListSetItem(first, 0, -x), 3)
        stacked = [ops.TensorListStack(each, -1, rt.float64) for each in (first, second)]
        return (
            *stacked,
            ops.TensorListGetItem(blank, 1, [9], rt.float64),
            ops.TensorListElementShape(second, rt.int64),
        )

    x, zero = np.arange(9.0), np.zeros(9)
    assert_same(
        run(build, x), [np.stack([x, zero]), np.stack([-x, zero, zero]), zero, np.int64([-1])]
    )


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (
            lambda items, i: ops.TensorListGetItem(items, i, -1, rt.float32),
            "index 2 is out of range",
        ),
        (
            lambda items, i: ops.TensorListGetItem(items, -i, -1, rt.float32),
            "index -2 is out of range",
        ),
        (lambda items, i: ops.TensorListGetItem(items, i - 1, -1, rt.int32), "float32, not int32"),
        (lambda items, i: ops.TensorListSetItem(items, i - 1, [1.0]), r"\[3\] and \[1\]"),
        (lambda items, i: ops.TensorListResize(items, -i), "the size is -"),
    ],
)
def test_bad_uses_of_a_list(is_native, use, message):
    with pytest.raises(errors.InvalidArgumentError, match=message):
        run(lambda i: use(ops.TensorListReserve([3], 2, rt.float32), i), np.int32(2))


def test_scatter_gather_split_and_concat(is_native):
    def build(x):
        scattered = ops.TensorListScatterV2(x, [2, 0, 1], -1, 4)
        parts = ops.TensorListSplit(x, -1, [1, 0, 2])
        joined = ops.TensorListConcatV2(parts, -1, np.int64([]), rt.float64)
        return ops.TensorListGather(scattered, [0, 3], -1, rt.float64), *joined

    x = np.arange(6.0).reshape(3, 2)
    assert_same(run(build, x), [np.stack([x[1], x[1] * 0]), x, np.int64([1, 0, 2])])


def test_tensor_arrays_and_stacks(is_native):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, 20])
        array, flow = ops.TensorArrayV3(0, rt.float32, dynamic_size=True)
        stack = ops.StackV2(-1, rt.float32)
        n = ops.Shape(x)[0]

        def fill(i, flow):
            return i + 1, ops.TensorArrayWriteV3(array, i, ops.StackPushV2(stack, x[i] * 2), flow)

        def drain(i, total):
            return i + 1, total + ops.TensorArrayReadV3(
                array, i, flow, rt.float32
            ) * ops.StackPopV2(stack, rt.float32)

        flow = rt.while_loop(lambda i, _: i < n, fill, (0, flow))[1]
        total = rt.while_loop(lambda i, _: i < n, drain, (0, x[0] * 0))[1]
        with rt.control_dependencies([total]):
            again = ops.TensorArrayReadV3(array, 0, flow, rt.float32)
    session, value = rt.Session(graph), sample((300, 20), rt.float32) % 7
    assert_same(session.run(total, {x: value}), (4 * value * value[::-1]).sum(0))
    with pytest.raises(errors.InvalidArgumentError, match="clear_after_read"):
        session.run(again, {x: value})
    if is_native:
        slow = [
            time.step.label
            for time in session.profile(total, {x: value}).steps
            if not time.is_native
        ]
        assert sorted(slow) == ["StackV2", "TensorArrayV3"]


def test_lists_may_nest_deeper_than_the_stack():
    def wrap(depth, inner):
        return depth + 1, ops.TensorListPushBack(ops.EmptyTensorList(-1, -1, rt.variant), inner)

    with rt.Graph() as graph:
        start = [0, ops.EmptyTensorList(-1, -1, rt.variant)]
        _, nested = rt.while_loop(lambda depth, _: depth < 300_000, wrap, start)
    session = rt.Session(graph)
    with pytest.raises(errors.ResourceExhaustedError, match="nested too deeply"):
        session.run(nested)
    assert session.run(ops.TensorListLength(nested)) == 1
