import time

import graphrt as rt
from graphrt import ops

TASKS = [f"/job:worker/task:{index}" for index in range(3)]


def on(index):
    return rt.device(TASKS[index])


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def endless_loop():
    """An int32 that never arrives."""
    (count,) = rt.while_loop(lambda i: i >= 0, lambda i: [ops.BitwiseXor(i, 1)], [rt.constant(0)])
    return count


def count(cluster, index, what):
    return cluster.statistics(TASKS[index])[what]
