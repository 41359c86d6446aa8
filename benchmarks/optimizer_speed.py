"""Times loading and planning large graphs, and measures the memory that it adds at its peak.

    python benchmarks/optimizer_speed.py [--nodes 20000 200000] [--beside FOLDER] [GRAPH ...]

Each measurement is a new process, which has planned a small graph of the same kind. FOLDER holds
another build of graphrt, which takes turns with this one.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import graphrt as rt
from graphrt import ops

WIDTH = 8
RNG = np.random.default_rng(0)


def random(*shape: int) -> np.ndarray:
    return (RNG.normal(size=shape) / WIDTH).astype(np.float32)


def block(x: rt.Tensor) -> rt.Tensor:
    """Twelve nodes: an Identity, constants to fold, a repeat and a double negation among them."""
    y = ops.Identity(x) * ops.Exp(random(WIDTH)) + random(WIDTH)
    return ops.Tanh(ops.Maximum(ops.Relu(y), ops.Neg(ops.Neg(ops.Relu(y)))))


def repeated(step: Callable[[rt.Tensor], rt.Tensor], x: rt.Tensor, times: int) -> rt.Tensor:
    for _ in range(times):
        x = step(x)
    return x


def called(step: Callable[[rt.Tensor], rt.Tensor], x: rt.Tensor) -> rt.Tensor:
    """`step`, as a function of its own."""
    with rt.Graph() as body:
        argument = rt.placeholder(rt.float32, [None, WIDTH])
        result = step(argument)
    name = f"function_{len(x.graph.functions)}"
    x.graph.add_function(rt.GraphToFunction(body, name, [argument], [result]))
    return x.graph.add(name, [x]).outputs[0]


def layer(x: rt.Tensor) -> rt.Tensor:
    return ops.Relu(ops.BiasAdd(ops.MatMul(x, random(WIDTH, WIDTH)), random(WIDTH)))


def shift(x: rt.Tensor) -> rt.Tensor:
    return ops.Tanh(x + random())


def five_blocks(x: rt.Tensor) -> rt.Tensor:
    return repeated(block, x, 5)


GRAPHS: dict[str, Callable[[rt.Tensor, int], rt.Tensor]] = {
    "chain": lambda x, nodes: repeated(shift, x, nodes // 3),
    "blocks": lambda x, nodes: repeated(block, x, nodes // 12),
    "layers": lambda x, nodes: repeated(layer, x, nodes // 5),
    "wide": lambda x, nodes: ops.AddN([block(x) for _ in range(nodes // 12)]),
    "functions": lambda x, nodes: repeated(lambda y: called(five_blocks, y), x, nodes // 62),
    "small_functions": lambda x, nodes: repeated(lambda y: called(shift, y), x, nodes // 5),
}


def write(name: str, nodes: int, path: Path) -> None:
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, WIDTH], name="x")
        ops.Identity(GRAPHS[name](x, nodes), name="y")
    rt.save_graph(graph, path)


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(small: str, large: str) -> tuple[float, float]:
    rt.Session(rt.load_graph(small)).make_callable("y:0", ["x:0"])
    before, began = peak_megabytes(), time.perf_counter()
    rt.Session(rt.load_graph(large)).make_callable("y:0", ["x:0"])
    return time.perf_counter() - began, peak_megabytes() - before


def measure_apart(build: Path, *graphs: Path) -> tuple[float, float]:
    command = [sys.executable, __file__, "--measure", *graphs]
    environment = os.environ | {"PYTHONPATH": str(build)}
    return tuple(json.loads(subprocess.check_output(command, env=environment)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(GRAPHS), help=", ".join(GRAPHS))
    parser.add_argument("--nodes", type=int, nargs="+", default=[20_000, 200_000])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--beside", type=Path)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        print(json.dumps(measure(*args.measure)))
        return
    builds = [Path(rt.__file__).parents[1], *filter(None, [args.beside])]
    heads = ["Graph", "Nodes", "Seconds", "MB"]
    heads += ["Times as fast", "Share of the memory"] if args.beside else []
    print("|", " | ".join(heads), "|\n| ---", "| --: " * (len(heads) - 1) + "|")
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.pb"), Path(folder, "large.pb")
        for name, nodes in ((name, nodes) for name in args.names for nodes in args.nodes):
            write(name, 200, small)
            write(name, nodes, large)
            turns = [[measure_apart(b, small, large) for b in builds] for _ in range(args.repeats)]
            (seconds, memory), *others = np.min(turns, axis=0)
            cells = [f"`{name}`", f"{nodes:,}", f"{seconds:.2f}", f"{memory:.0f}"]
            for their_seconds, their_memory in others:
                cells += [f"{their_seconds / seconds:.1f}", f"{memory / their_memory:.2f}"]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
