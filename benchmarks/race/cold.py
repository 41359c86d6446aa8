#!/usr/bin/env python3
"""Time from import to first answer, of a compiled model and of the peers' prepared files."""

from __future__ import annotations

import argparse
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import workloads
from runners import RUNNERS, Call

ALLOWANCE_SECONDS = 0.02  # over the fastest peer


def compiled(stem: Path, inputs: list[np.ndarray], threads: int) -> Call:
    import graphrt as rt

    model = rt.load_compiled(stem.with_suffix(".grt"), threads=threads)
    feeds = {f"x{i}": value for i, value in enumerate(inputs)}
    return lambda: model.signatures["serving_default"](**feeds)["Identity"]


def start(engine: str, stem: Path, threads: int) -> float | None:
    """In a process of its own. None if the engine cannot run the workload."""
    with np.load(stem.with_suffix(".npz")) as data:
        inputs, expected = [data[f"arr_{i}"] for i in range(len(data) - 1)], data["expected"]
    began = time.perf_counter()
    try:
        answer = np.asarray(RUNNERS.get(engine, compiled)(stem, inputs, threads)())
    except Exception:
        if engine not in RUNNERS:
            raise
        return None
    seconds = time.perf_counter() - began
    tolerance = 1e-3 * np.abs(expected).max() * (expected.dtype.kind == "f")
    return seconds if np.allclose(answer, expected, rtol=0, atol=tolerance) else None


def best_start(engine: str, stem: Path, threads: int, starts: int) -> float | None:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        times = [pool.apply(start, (engine, stem, threads)) for _ in range(starts)]
    return min(filter(None, times), default=None)


def main() -> None:
    table = workloads.WORKLOADS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(table), help=", ".join(table))
    parser.add_argument("--engines", nargs="*", choices=RUNNERS, default=["onnxruntime", "litert"])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--starts", type=int, default=3)
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "graphrt-race")
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    for name in args.names:
        stem = args.cache / name
        if not stem.with_suffix(".npz").exists():
            workloads.write(table[name], stem)
        dump = [sys.executable, "-m", "graphrt.cli.dump", f"{stem}.pb", "--fetch", "Identity"]
        subprocess.run([*dump, "-o", f"{stem}.grt"], check=True, stdout=subprocess.DEVNULL)
        engines = ["compiled", *args.engines]
        found = {engine: best_start(engine, stem, args.threads, args.starts) for engine in engines}
        times = {engine: seconds for engine, seconds in found.items() if seconds}
        line = "".join(f"  {engine} {seconds * 1e3:6.1f} ms" for engine, seconds in times.items())
        peers = [
            seconds
            for engine, seconds in times.items()
            if not engine.startswith(("comp", "graphrt"))
        ]
        is_late = peers and times["compiled"] > min(peers) + ALLOWANCE_SECONDS
        print(f"{name:14}{line}{'  LATE' if is_late else ''}", flush=True)


if __name__ == "__main__":
    main()
