"""What a server sees: the import, new input shapes, and two callers of one Session.

The last needs the race's `mobilenet_v2`, which `race/race.py mobilenet_v2` writes to its cache.
"""

from __future__ import annotations

import argparse
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import graphrt as rt
from graphrt import ops

TIMED_IMPORT = (
    "import time, numpy; start = time.perf_counter(); import graphrt; "
    "print(time.perf_counter() - start)"
)


def import_seconds() -> float:
    command = [sys.executable, "-c", TIMED_IMPORT]
    return statistics.median(float(subprocess.check_output(command)) for _ in range(9))


def resident_mb() -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def timed(call, *values) -> float:
    start = time.perf_counter()
    call(*values)
    return time.perf_counter() - start


def new_shapes() -> None:
    rng = np.random.default_rng(0)
    with rt.Graph() as graph:
        x = y = rt.placeholder(rt.float32, [1, None, None, 8])
        while graph.node_count < 500:
            weights = 0.1 * rng.standard_normal((3, 3, 8, 8), np.float32)
            y = y + ops.Tanh(ops.Conv2D(y, weights, [1, 1, 1, 1], "SAME") + weights[0, 0, 0])
    call = rt.Session(graph).make_callable(y, [x])
    sizes = rng.permutation([(h, w) for h in range(8, 48) for w in range(8, 58)])
    extra, memory = [], []
    for height, width in sizes:
        image = np.ones((1, height, width, 8), np.float32)
        extra.append(timed(call, image) - timed(call, image))
        memory.append(resident_mb())
    median, slow = np.percentile(extra[1:], [50, 99]) * 1e3
    print(
        f"a new shape, {graph.node_count} nodes: {median:.2f} ms more; 99th percentile {slow:.2f}"
    )
    print(f"memory after 100 shapes: {memory[99]:.1f} MB; after {len(sizes)}: {memory[-1]:.1f} MB")


def two_callers(model: Path) -> None:
    call = rt.Session(rt.load_graph(model), threads=1).make_callable("Identity:0", ["x0:0"])
    image = np.load(model.with_suffix(".npz"))["arr_0"]

    def rate(callers: int) -> float:
        with ThreadPoolExecutor(callers) as pool:
            work = [image] * 50 * callers
            return len(work) / timed(lambda: list(pool.map(call, work)))

    gains = [rate(2) / rate(1) for _ in range(7)]
    print(f"two callers, threads=1: {statistics.median(gains):.2f} times the throughput of one")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "graphrt-race")
    args = parser.parse_args()
    print(f"import graphrt: {import_seconds() * 1e3:.0f} ms beyond NumPy")
    new_shapes()
    two_callers(args.cache / "mobilenet_v2.pb")


if __name__ == "__main__":
    main()
