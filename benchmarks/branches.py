"""Times graphs with independent branches on one thread, and on several with and without forks.

`python -m benchmarks.branches [--threads N]`
"""

from __future__ import annotations

import argparse
import functools
import statistics
import time
from unittest import mock

import numpy as np

import graphrt as rt
from graphrt import ops

RNG = np.random.default_rng(0)


def normal(*shape: int) -> np.ndarray:
    return RNG.standard_normal(shape, np.float32) / np.float32(np.sqrt(shape[0]))


def dense(x, width: int):
    return ops.Tanh(ops.MatMul(x, normal(x.shape[-1], width)) + normal(width))


def towers(x, count: int, width: int):
    stem = dense(x, width)
    tops = [functools.reduce(dense, [width] * 4, stem) for _ in range(count)]
    return dense(ops.ConcatV2(tops, 1), 1)


def lookups(x):
    ids = ops.Cast(ops.Abs(x) * 100, rt.int32) % 1000
    tables = [ops.GatherV2(normal(1000, 32), (ids + n) % 1000, 0) for n in range(16)]
    return ops.AddN([dense(ops.Mean(rows, 1), 32) for rows in tables])


def two_directions(x):
    def direction():
        weights = normal(128, 128)
        start = dense(x, 128)

        def step(i, state):
            return i + 1, ops.Tanh(ops.MatMul(state, weights) + start)

        return rt.while_loop(lambda i, _: i < 50, step, [0, start])[1]

    return direction() + direction()


GRAPHS = {
    "8 towers of 128, 1 row": (lambda x: towers(x, 8, 128), 1),
    "8 towers of 128, 16 rows": (lambda x: towers(x, 8, 128), 16),
    "2 towers of 256, 1 row": (lambda x: towers(x, 2, 256), 1),
    "2 towers of 256, 64 rows": (lambda x: towers(x, 2, 256), 64),
    "16 lookups, 8 rows": (lookups, 8),
    "2 loops, 4 rows": (two_directions, 4),
}


def microseconds(call, value: np.ndarray, seconds: float) -> float:
    times, end = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        call(value)
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.04, help="of each turn")
    args = parser.parse_args()
    print(f"| Microseconds | 1 thread | {args.threads}, step by step | Side by side | Gain |")
    print("| --- | --: | --: | --: | --: |")
    for name, (build, rows) in GRAPHS.items():
        with rt.Graph() as graph:
            y = build(x := rt.placeholder(rt.float32, [None, 64]))
        value, counts = normal(rows, 64), (1, args.threads, args.threads)
        calls = [rt.Session(graph, threads=count).make_callable(y, [x]) for count in counts]
        with mock.patch("graphrt.runtime.plan.fork_join.with_forks", return_value=None):
            expected = [calls[1](value) for _ in range(300)][-1]
        assert all(np.array_equal(calls[2](value), expected) for _ in range(300))
        turns = [[microseconds(c, value, args.seconds) for c in calls] for _ in range(args.turns)]
        one, plain, forked = np.median(turns, axis=0)
        print(f"| {name} | {one:,.1f} | {plain:,.1f} | {forked:,.1f} | {plain / forked:.2f} |")


if __name__ == "__main__":
    main()
