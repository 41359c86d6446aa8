"""The rarer calls, old stacks and arrays, and state that ends with its run."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from tests.ops.test_datasets import function
from tests.support import run

X = np.float32([[1, 2], [3, 4]])
F32 = [rt.float32]


def test_for_counts_either_way():
    body = function("body", lambda i, x: x * 10 + i, rt.int32, rt.int32)
    for bounds, expected in ((1, 6, 2), 135), ((3, 0, -1), 321), ((2, 2, 0), 0):
        assert run(lambda *given: ops.For(*given, [0], body), *np.int32(bounds)) == [expected]
    with pytest.raises(errors.InvalidArgumentError, match="delta must lead"):
        run(lambda *given: ops.For(*given, [0], body), *np.int32([0, 5, 0]))


def test_calls_give_what_their_function_does():
    times = function("times", lambda a, b: a * b, *F32 * 2)

    def build(x):
        (batch,), index, caller = ops.Batch([x], 1, 8, 10, 10)
        return [
            *ops.BatchFunction([x], [2.0], times, 1, 8, 10, F32),
            *ops.RemoteCall("/cpu:0", [x, 2.0], F32, times),
            *ops.MapDefun([x], [2.0], F32, [[2]], times),
            ops.SymbolicGradient([x, x, ops.OnesLike(x) * 2], F32 * 2, times)[0],
            ops.Unbatch(batch * 2, index, caller, 10),
        ]

    np.testing.assert_array_equal(run(build, X, static=False), [X * 2] * 5)


def test_old_arrays_and_stacks():
    def build(x):
        array, old, stack = (
            ops.TensorArrayV2(2, rt.float32),
            ops.TensorArray(2, rt.float32),
            ops.Stack(rt.float32),
        )
        flow = ops.TensorArrayScatterV2(ops.Identity(array), [1, 0], x, 0.0)
        with rt.control_dependencies([ops.StackPush(stack, x)]):
            return [
                ops.TensorArrayGatherV2(array, [1, 0], flow, rt.float32),
                ops.TensorArrayPack(old, ops.TensorArrayUnpack(old, x, 0.0), rt.float32),
                ops.StackPop(stack, rt.float32),
            ]

    np.testing.assert_array_equal(run(build, X), [X] * 3)


def test_a_batch_of_lists_is_pushed_to():
    def build(x):
        lists = ops.EmptyTensorList(-1, -1, rt.variant)
        for _ in X:
            lists = ops.TensorListPushBack(lists, ops.EmptyTensorList([2], -1, rt.float32))
        pushed = ops.TensorListPushBackBatch(ops.TensorListStack(lists, -1, rt.variant), x)
        last = ops.TensorListGetItem(ops.TensorListFromTensor(pushed, -1), 1, -1, rt.variant)
        return ops.TensorListStack(last, [2], rt.float32)

    np.testing.assert_array_equal(run(build, X), X[1:])


def test_a_temporary_variable_starts_anew_on_each_run():
    with rt.Graph() as graph:
        total = ops.AssignAdd(ops.TemporaryVariable([2, 2], rt.float32), X)
        y = ops.DestroyTemporaryVariable(ops.RefSelect(0, [total]), "")
    session = rt.Session(graph)
    np.testing.assert_array_equal([session.run(y), session.run(y)], [X, X])


def test_a_mutex_keeps_updates_whole_and_is_let_go_on_error():
    with rt.Graph() as graph:
        count, step = ops.VarHandleOp(rt.int32, []), rt.placeholder(rt.int32, [])
        start, held = ops.AssignVariableOp(count, 0), ops.MutexLock(ops.MutexV2())
        with rt.control_dependencies([held]):
            update = ops.AssignVariableOp(count, ops.ReadVariableOp(count, rt.int32) + 1 // step)
        with rt.control_dependencies([update]):
            done = ops.ConsumeMutexLock(held)
        value = ops.ReadVariableOp(count, rt.int32)
    session = rt.Session(graph)
    session.run(start)
    with pytest.raises(errors.InvalidArgumentError) as _kept:
        session.run(done, {step: 0})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: session.run(done, {step: 1}, timeout=5), range(100)))
    assert session.run(value) == 100
