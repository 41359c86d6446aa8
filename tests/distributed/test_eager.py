import gc

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from tests.distributed.helpers import TASKS, count, eventually, on


def device(index):
    return f"/job:worker/replica:0/task:{index}/device:CPU:0"


def test_ops_run_on_the_task_and_results_stay_there(cluster):
    assert {device(0), device(2)} <= {found.name for found in rt.list_devices()}
    with on(1):
        x = rt.constant([[1.0, 2.0], [3.0, 4.0]])
        words = ops.StringJoin([["a", "b"], "!"])
    y = x @ x + 1.0
    assert (y.device, y.shape.dims) == (device(1), (2, 2))
    assert y.numpy().tolist() == [[8, 11], [16, 23]]
    assert words.numpy().tolist() == [b"a!", b"b!"]
    with pytest.raises(errors.InvalidArgumentError, match="task:1"):
        x + rt.constant([1.0, 2.0, 3.0])
    with pytest.raises(errors.NotFoundError), rt.device("/job:worker/task:9"):
        rt.constant(1.0)


def test_a_handle_is_mirrored_once_and_freed_with_its_mirrors(cluster):
    gc.collect()
    held = [count(cluster, index, "tensors_held") for index in (0, 1)]
    received = count(cluster, 1, "tensors_received")
    with on(0):
        x = ops.Range(0, 5, 1)
    with on(1):
        assert [ops.Sum(x * factor, 0).numpy() for factor in (1, 2, 3)] == [10, 20, 30]
    assert x.copy_to_device(TASKS[1]).numpy().tolist() == [0, 1, 2, 3, 4]
    assert count(cluster, 1, "tensors_received") == received + 1
    assert [count(cluster, index, "tensors_held") - held[index] for index in (0, 1)] == [1, 1]
    del x
    peers = [cluster._peer(task) for task in TASKS[:2]]  # asked without prompting them to free
    eventually(lambda: [peer.call("statistics")["tensors_held"] for peer in peers] == held)


def test_variables_tapes_and_functions_on_a_task(cluster):
    with on(1):
        weights = rt.Variable([1.0, 2.0])

    @rt.function
    def step(x):
        with rt.GradientTape() as tape:
            loss = ops.Sum(weights * weights * x, 0)
        weights.assign_sub(0.25 * tape.gradient(loss, weights))
        return loss

    x = rt.constant([1.0, 1.0])
    losses = [step(x), step(x)]
    assert [float(loss) for loss in losses] == [5, 1.25]
    assert losses[0].device == weights.device == device(1)
    with rt.GradientTape() as tape:
        y = rt.function(lambda: ops.Sum(weights * weights, 0))()
    assert tape.gradient(y, weights).numpy().tolist() == [0.5, 1.0]


def test_a_function_spans_the_tasks_of_its_variables_and_nodes(cluster):
    with on(0):
        total = rt.Variable(1.0)

    @rt.function
    def accumulate(x):
        with on(2):
            squared = x * x
        return total.assign_add(squared), -squared

    before = count(cluster, 0, "parts_registered")
    with on(1):
        results = [accumulate(rt.constant(value)) for value in (2.0, 3.0)]
    assert [[float(y) for y in pair] for pair in results] == [[5, -4], [14, -9]]
    assert results[0][0].device == device(1)
    assert count(cluster, 0, "parts_registered") == before + 1


def test_a_function_goes_to_the_task_that_its_body_names(cluster):
    @rt.function
    def negate(x):
        with on(2):
            return -x

    result = negate(rt.constant(1.0))
    assert (float(result), result.device) == (-1, device(2))


def test_a_local_variable_is_not_copied_silently(cluster):
    local = rt.Variable(1.0)
    bump = rt.function(lambda: local.assign_add(1.0))
    with on(1):
        assert float(local * 2.0) == 2
        with pytest.raises(errors.InvalidArgumentError, match="cannot be used by"):
            bump()


def test_an_asynchronous_executor_runs_remote_ops(cluster):
    with rt.eager.Executor(asynchronous=True):
        y = rt.constant(np.float32(0))
        for index in (0, 1, 2, 0):
            with on(index):
                y = y + 1.0
    assert (float(y), y.device) == (4, device(0))


def test_variables_on_one_task_are_apart(cluster):
    with on(0):
        variables = [rt.Variable(float(n)) for n in range(3)]
    assert list(map(float, variables)) == [0, 1, 2]
