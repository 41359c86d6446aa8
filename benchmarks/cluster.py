"""The cost of a step and a transfer on local workers, and batch throughput on one and on two."""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable, Iterable

import numpy as np

import graphrt as rt
from graphrt import ops

FIRST, SECOND = "/job:worker/task:0", "/job:worker/task:1"
BATCH = (32, 128, 128, 3)


def median_seconds(call: Callable[[], object], budget: float = 1.0) -> float:
    call()
    times: list[float] = []
    while len(times) < 5 or sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def graph_step(cluster, elements: int, build: Callable[[list], object]) -> float:
    """A run of `build` on a float32 variable of each task, with nothing fed or fetched."""
    with rt.Graph() as graph:
        variables = []
        for task in (FIRST, SECOND):
            with rt.device(task):
                variables.append(rt.Variable(ops.Fill([elements], 1.0)))
        targets = build(variables)
    with rt.Session(graph, cluster=cluster) as session:
        session.run([variable.initializer for variable in variables])
        return median_seconds(session.make_callable(targets))


def update_one(variables: list) -> object:
    with rt.device(FIRST):
        return variables[0].assign_add(variables[0], read_value=False)


def transfer(variables: list) -> object:
    return variables[1].assign(variables[0], read_value=False)


def average(variables: list) -> object:
    means = rt.distributed.all_reduce(variables, "mean")
    return [v.assign(mean, read_value=False) for v, mean in zip(variables, means, strict=True)]


def costs(cluster) -> None:
    with rt.device(FIRST):
        x = rt.constant(1.0)
    print(f"{'eager op on a task':32}{median_seconds(lambda: -x) * 1e3:9.2f} ms")
    print(f"{'step on one task':32}{graph_step(cluster, 1, update_one) * 1e3:9.2f} ms")
    for name, build in (("a transfer", transfer), ("an all-reduce", average)):
        for size, label in ((4, "4 B"), (1 << 20, "1 MiB"), (64 << 20, "64 MiB")):
            seconds = graph_step(cluster, size // 4, build)
            print(f"{f'step with {name}, {label}':32}{seconds * 1e3:9.2f} ms")


def convolutional_model() -> rt.Graph:
    """Classifies uint8 images with eight 3x3 convolutions, from 32 to 256 channels."""
    rng = np.random.default_rng(0)
    with rt.Graph() as graph:
        y = ops.Cast(rt.placeholder(rt.uint8, [None, *BATCH[1:]]), rt.float32) / 255.0
        for channels in (32, 64, 128, 256):
            for stride in (2, 1):
                shape = (3, 3, y.shape[3], channels)
                weights = rng.standard_normal(shape, np.float32) / (2 * shape[2] ** 0.5)
                y = ops.Relu(ops.Conv2D(y, weights, [1, stride, stride, 1], "SAME") + 0.01)
        ops.Softmax(ops.Mean(y, [1, 2]) @ rng.standard_normal((256, 100), np.float32))
    return graph


def rows_a_second(run: Callable[[], Iterable[np.ndarray]]) -> float:
    """Over the whole call, in which `predict` also freezes, sends and loads the model."""
    start = time.perf_counter()
    return sum(map(len, run())) / (time.perf_counter() - start)


def throughput(cluster, count: int, rounds: int) -> None:
    model = convolutional_model()
    batches = [np.random.default_rng(1).integers(256, size=BATCH, dtype=np.uint8)] * count
    local = rt.Session(model, threads=1).make_callable(
        model.operations[-1].outputs[0], model.operations[0].outputs
    )
    cluster.update({"worker": [0, 1], "alone": [0]})
    ways = {
        "this process, one thread": lambda: map(local, batches),
        "one worker": lambda: cluster.predict(model, batches, job="alone", progress=False),
        "two workers": lambda: cluster.predict(model, batches, job="worker", progress=False),
    }
    rates: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(rounds):  # in turn, so that a busy spell does not favour one
        for name, run in ways.items():
            rates[name].append(rows_a_second(run))
    for name, found in rates.items():
        print(f"{name:32}{max(found):9.0f} rows/s  (median {statistics.median(found):.0f})")
    gain = max(rates["two workers"]) / max(rates["one worker"])
    print(f"{'two workers against one':32}{gain:9.2f} x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with rt.distributed.local_cluster(workers=2, threads=1) as cluster:
        costs(cluster)
        throughput(cluster, arguments.batches, arguments.rounds)


if __name__ == "__main__":
    main()
