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
    if is_native:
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


@pytest.mark.parametrize(
    ("written", "spelling", "leading", "lengths"),
    [
        ({0: 2}, -1, [], [2, 2, 2]),
        ({0: 2, 2: 2}, [-1, 1], [], [2, 2, 2]),
        ({1: 2}, -1, [4], [4, 2, 2]),
        ({0: 2, 2: 1}, -1, [4, 5, 6], [2, 5, 1]),
        ({}, [3, 1], [], [3, 3, 3]),
        ({0: 2, 2: 1}, -1, [], None),
    ],
)
def test_concat_sizes_unwritten_elements(written, spelling, leading, lengths):
    items = ops.TensorListReserve(-1, 3, rt.float32)
    for index, length in written.items():
        items = ops.TensorListSetItem(items, index, np.ones((length, 1), np.float32))
    arguments = items, spelling, np.int64(leading), rt.float32
    if lengths is None:
        with pytest.raises(errors.InvalidArgumentError, match="never written"):
            ops.TensorListConcatV2(*arguments)
        return
    joined, found = ops.TensorListConcatV2(*arguments)
    assert found.numpy().tolist() == lengths
    assert_same(joined.numpy(), np.float32([[i in written] for i in range(3)]).repeat(lengths, 0))


def negated_row(row):
    _, values = ops.RaggedTensorFromVariant(row, 0, 0, rt.float32)
    return ops.RaggedTensorToVariant([], -values, batched_input=False)


def mapped_through_lists(rows, count):
    source = ops.TensorListFromTensor(rows, np.int32([]))

    def step(i, results):
        row = ops.TensorListGetItem(source, i, -1, rt.variant)
        return i + 1, ops.TensorListSetItem(results, i, negated_row(row))

    empty = ops.TensorListReserve(np.int32([]), count, rt.variant)
    _, results = rt.while_loop(lambda i, _: i < count, step, [0, empty])
    return ops.TensorListStack(results, -1, rt.variant)


def mapped_through_arrays(rows, count):
    (source, flow), (results, empty) = (ops.TensorArrayV3(count, rt.variant, []) for _ in range(2))
    flow = ops.TensorArrayScatterV3(source, ops.Range(0, count, 1), rows, flow)

    def step(i, written):
        row = ops.TensorArrayReadV3(source, i, flow, rt.variant)
        return i + 1, ops.TensorArrayWriteV3(results, i, negated_row(row), written)

    _, written = rt.while_loop(lambda i, _: i < count, step, [0, empty])
    return ops.TensorArrayGatherV3(results, ops.Range(0, count, 1), written, rt.variant)


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("mapped", [mapped_through_lists, mapped_through_arrays])
@pytest.mark.parametrize("splits", [[0, 1, 1, 4], [0]])
def test_loop_that_gives_ragged_rows(splits, mapped, optimize):
    def build(splits, values):
        rows = ops.RaggedTensorToVariant([splits], values, batched_input=True)
        results = mapped(rows, ops.Size(splits) - 1)
        (new_splits,), new_values = ops.RaggedTensorFromVariant(results, 0, 1, rt.float32)
        return [new_splits, new_values]

    values = np.arange(splits[-1], dtype=np.float32) + 1
    found = run(build, np.int64(splits), values, static=False, optimize=optimize)
    assert_same(found, [np.int64(splits), -values])


def test_list_of_lists_is_stacked_and_taken_apart():
    def build(x):
        outer = ops.EmptyTensorList(-1, -1, rt.variant)
        for part in (x, -x):
            outer = ops.TensorListPushBack(outer, ops.TensorListFromTensor(part, -1))
        again = ops.TensorListFromTensor(ops.TensorListStack(outer, -1, rt.variant), -1)
        return [ops.TensorListStack(ops.TensorListGetItem(again, 1, -1, rt.variant), -1, x.dtype)]

    assert_same(run(build, np.float32([1, 2, 3])), [np.float32([-1, -2, -3])])


@pytest.mark.parametrize("dtype", [rt.float32, rt.uint8, rt.complex128])
@pytest.mark.parametrize("shape", [(3,), (3, 7, 9), (3, 0)])
def test_rows_are_scattered_gathered_and_zeroed(is_native, dtype, shape):
    value = sample(shape, dtype) + 1
    with rt.Graph() as graph:
        x, count = rt.placeholder(dtype), rt.placeholder(rt.int32, [])
        empty = ops.TensorListReserve(shape[1:], count, dtype)
        filled = ops.TensorListScatterIntoExistingList(empty, x, [3, 0, 3])
        lists = filled, ops.ZerosLike(filled)
        fetches = [ops.TensorListGather(each, [3, 1, 0, 3], -1, dtype) for each in lists]
    session, feeds = rt.Session(graph), {x: value, count: 4}
    rows = np.stack([value[2], 0 * value[0], value[1], value[2]])
    assert_same(session.run(fetches, feeds), [rows, 0 * rows])
    if is_native:
        assert_native(session, fetches, feeds)
    with graph:
        outside = ops.TensorListGather(filled, [0, 4], -1, dtype)
    with pytest.raises(errors.InvalidArgumentError):
        session.run(outside, feeds)
