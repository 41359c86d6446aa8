"""Times loading and optimizing a long chain and a wide graph, at two sizes.

    python benchmarks/optimizer_speed.py [--nodes 10000 100000] [--repeats 3]

Each measurement is a new process that has imported graphrt, and nothing more. It exits non-zero
if the smaller graph takes 2 s, or if the time grows 1.2 times as fast as the number of nodes.
"""

from __future__ import annotations

import argparse
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import graphrt as rt
from graphrt import ops

MOST_SECONDS = 2.0
MOST_GROWTH_PER_NODE = 1.2
WIDTH = 8


class Timing(NamedTuple):
    total: float
    load: float
    processor: float  # the total, as time on the processor
    nodes_left: int


def block(x: rt.Tensor, rng: np.random.Generator) -> rt.Tensor:
    """Twelve nodes: an Identity, constants to fold, a repeat and a double negation among them."""
    scale = ops.Exp(rng.normal(size=WIDTH).astype(np.float32))
    y = ops.Identity(x) * scale + rng.normal(size=WIDTH).astype(np.float32)
    return ops.Tanh(ops.Maximum(ops.Relu(y), ops.Neg(ops.Neg(ops.Relu(y)))))


def chain(x: rt.Tensor, blocks: int, rng: np.random.Generator) -> rt.Tensor:
    for _ in range(blocks):
        x = block(x, rng)
    return x


def wide(x: rt.Tensor, blocks: int, rng: np.random.Generator) -> rt.Tensor:
    return ops.AddN([block(x, rng) for _ in range(blocks)])


def write(build: Callable[..., rt.Tensor], nodes: int, path: Path) -> int:
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, WIDTH], name="x")
        ops.Identity(build(x, -(-nodes // 12), np.random.default_rng(0)), name="y")
    rt.save_graph(graph, path)
    return graph.node_count


def measure(path: Path) -> Timing:
    began, began_on_processor = time.perf_counter(), time.process_time()
    graph = rt.load_graph(path)
    loaded = time.perf_counter()
    left = rt.optimize(graph, ["y:0"], ["x:0"]).node_count
    total = time.perf_counter() - began
    return Timing(total, loaded - began, time.process_time() - began_on_processor, left)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, nargs=2, default=[10_000, 100_000])
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print("| Graph | Nodes | Left | Load | Load and optimize | Processor time |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    is_met = True
    processes = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, processes.Pool(1, maxtasksperchild=1) as pool:
        for build in (chain, wide):
            totals = []
            for size in args.nodes:
                path = Path(folder, "graph.pb")
                count = pool.apply(write, (build, size, path))
                best = min(pool.apply(measure, (path,)) for _ in range(args.repeats))
                totals.append(best.total)
                times = f"{best.load:.2f} s | {best.total:.2f} s | {best.processor:.2f} s"
                print(
                    f"| {build.__name__} | {count:,} | {best.nodes_left:,} | {times} |", flush=True
                )
            growth = (totals[1] / args.nodes[1]) / (totals[0] / args.nodes[0])
            is_met &= totals[0] < MOST_SECONDS and growth <= MOST_GROWTH_PER_NODE
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
