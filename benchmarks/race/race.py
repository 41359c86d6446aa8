#!/usr/bin/env python3
"""Time graphrt beside its peers: one process an engine, taking turns, every answer checked."""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
import re
import statistics
import time
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import workloads
from runners import RUNNERS

TURN_SECONDS = 0.25
SETTLE_SECONDS = 0.06  # lets the last engine's threads stop spinning


def contestant(pipe: Connection, engine: str, stem: Path, threads: int) -> None:
    """Report the cold start, then the median call time of each turn that is asked for."""
    with np.load(stem.with_suffix(".npz")) as data:
        inputs, expected = [data[f"arr_{i}"] for i in range(len(data) - 1)], data["expected"]
    start = time.perf_counter()
    try:
        call = RUNNERS[engine](stem, inputs, threads)
        answer = np.asarray(call())
        cold = time.perf_counter() - start
        np.testing.assert_allclose(
            answer,
            expected,
            rtol=0,
            atol=1e-3 * np.abs(expected).max() * (expected.dtype.kind == "f"),
        )
    except Exception as error:
        pipe.send({"failed": " ".join(f"{type(error).__name__}: {error}".split())[:200]})
        return
    peak_kib = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    pipe.send({"cold_s": cold, "peak_mb": int(peak_kib) / 1024})
    while pipe.recv():
        times, end = [], time.perf_counter() + TURN_SECONDS
        while len(times) < 3 or time.perf_counter() < end:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        pipe.send(statistics.median(times))


def race(stem: Path, engines: list[str], threads: int, turns: int) -> dict[str, dict]:
    spawn = multiprocessing.get_context("spawn")
    results, pipes = {}, {}
    for engine in engines:
        pipe, far_end = spawn.Pipe()
        spawn.Process(target=contestant, args=(far_end, engine, stem, threads), daemon=True).start()
        far_end.close()
        try:
            results[engine] = pipe.recv()
        except EOFError:
            results[engine] = {"failed": "crashed"}
        if "failed" not in results[engine]:
            pipes[engine] = pipe
    times: dict[str, list[float]] = {engine: [] for engine in pipes}
    for _ in range(turns):
        for engine, pipe in pipes.items():
            time.sleep(SETTLE_SECONDS)
            pipe.send(True)
            times[engine].append(pipe.recv())
    for engine, pipe in pipes.items():
        pipe.send(False)
        results[engine]["call_s"] = statistics.median(times[engine])
    for process in multiprocessing.active_children():
        process.join()  # or its exit would slow the next cold start
    return results


def report(name: str, results: dict[str, dict]) -> None:
    ours = results.get("graphrt", {}).get("call_s")
    print(name)
    for engine, r in results.items():
        if "failed" in r:
            print(f"  {engine:12} failed: {r['failed']}")
            continue
        lead = (
            f"  graphrt is {r['call_s'] / ours:.2f}x as fast"
            if ours and engine != "graphrt"
            else ""
        )
        print(
            f"  {engine:12}{r['call_s'] * 1e6:12.1f} us  "
            f"cold {r['cold_s']:6.2f} s  peak {r['peak_mb']:5.0f} MB{lead}",
            flush=True,
        )


def main(table: dict[str, workloads.Workload]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(table), help=", ".join(table))
    parser.add_argument("--engines", nargs="+", choices=RUNNERS, default=list(RUNNERS))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--turns", type=int, default=7)
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "graphrt-race")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    args = parser.parse_args()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    args.cache.mkdir(parents=True, exist_ok=True)
    for name in args.names:
        if not (args.cache / f"{name}.npz").exists():
            workloads.write(table[name], args.cache / name)
    figures = {}
    for name in args.names:
        figures[name] = race(args.cache / name, args.engines, args.threads, args.turns)
        report(name, figures[name])
    if args.json:
        args.json.write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main(workloads.WORKLOADS)
