"""Callers with mixed thread counts, some of whom fork or time out. Every bit is checked."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import graphrt as rt
from graphrt import errors, ops
from tests.embedding.helpers import eventually, thread_ids, works_in_child

COUNTS = (None, 2, 3, 7)


def stress(callers, rounds):
    rng = np.random.default_rng(0)
    weights = rng.standard_normal((96, 96), np.float32) / 10
    with rt.Graph() as graph:
        x, n = rt.placeholder(rt.float32, [None, 96]), rt.placeholder(rt.int32, [])
        _, y = rt.while_loop(
            lambda i, y: i < n, lambda i, y: [i + 1, ops.Softmax(y @ weights) + y * 0.5], [0, x]
        )
    sessions = [rt.Session(graph, threads=count) for count in COUNTS]
    calls = [session.make_callable(y, [x, n]) for session in sessions]
    inputs = [rng.standard_normal((rows, 96), np.float32) for rows in (1, 40, 301, 1000)]
    expected = [[call(rows, 3) for rows in inputs] for call in calls]

    def is_right(kind, size):
        return np.array_equal(calls[kind](inputs[size], 3), expected[kind][size])

    def keep_calling(caller):
        rng = np.random.default_rng(caller)
        for turn in range(rounds):
            kind, size = rng.integers(len(calls)), rng.integers(len(inputs))
            assert is_right(kind, size)
            if caller == 0 and turn % 4 == 0:
                assert works_in_child(lambda: is_right(1, 3) and is_right(3, 2))
            elif turn % 5 == caller % 5:
                try:
                    calls[kind](inputs[size], 2**31 - 1, timeout=rng.choice([1e-4, 2e-3, 0.03]))
                except errors.DeadlineExceededError:
                    continue
                raise AssertionError("the run did not time out")

    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(keep_calling, range(callers)))
    most = max(session.threads for session in sessions)
    assert eventually(lambda: len(thread_ids()) <= most + 2, seconds=3)  # before they would end
