"""Times graphs at 1 to 16 threads beside ONNX Runtime: `python -m benchmarks.scaling`.

It reads the files that `race/race.py` has written to its cache, and needs no TensorFlow.
"""

from __future__ import annotations

import argparse
import importlib.util
import multiprocessing
import os
import statistics
import time
from pathlib import Path

import numpy as np

from benchmarks.race.runners import RUNNERS

GRAPHS = ["mlp_1", "mlp_256", "lstm_loop", "mobilenet_v2", "resnet50", "transformer", "decoder"]


def microseconds(engine: str, stem: Path, threads: int, seconds: float) -> float:
    """The median call, once its answer has been checked."""
    stored = np.load(stem.with_suffix(".npz"))
    inputs, expected = [stored[f"arr_{i}"] for i in range(len(stored) - 1)], stored["expected"]
    call = RUNNERS[engine](stem, inputs, threads)
    np.testing.assert_allclose(call(), expected, rtol=0, atol=1e-3 * np.abs(expected).max())
    times, end = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < 5:
        call()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=GRAPHS)
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "graphrt-race")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2, 4, 8, 16])
    parser.add_argument("--seconds", type=float, default=0.5, help="for each figure")
    args = parser.parse_args()
    counts = [count for count in args.threads if count <= len(os.sched_getaffinity(0))]
    print(f"| Microseconds | Engine | {' | '.join(map(str, counts))} | Gain |")
    print(f"| --- | --- |{' --: |' * (len(counts) + 1)}")
    for graph in args.graphs:
        stem = args.cache / graph
        has_peer = importlib.util.find_spec("onnxruntime") and stem.with_suffix(".onnx").exists()
        for engine in ["graphrt", "onnxruntime"] if has_peer else ["graphrt"]:
            # A process each, so that neither meets the other's spinning threads.
            with multiprocessing.get_context("spawn").Pool(1) as process:
                row = [process.apply(microseconds, (engine, stem, n, args.seconds)) for n in counts]
            cells = " | ".join(f"{time:,.0f}" for time in row)
            print(f"| `{graph}` | {engine} | {cells} | {row[0] / row[-1]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
