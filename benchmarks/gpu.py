"""Times networks on a GPU in graphrt, PyTorch and JAX: `python -m benchmarks.gpu [WORKLOAD ...]`.

Each workload has a process, so that they compile side by side. Then one runs at a time, and its
engines take turns. A time is that of one call until the GPU has finished: the median of the best
turn. Answers are checked against graphrt's on the CPU, in float32.
"""

from __future__ import annotations

import argparse
import multiprocessing
import statistics
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection

import numpy as np

from benchmarks.gpu_engines import ENGINES, Graphrt, Runner
from benchmarks.gpu_workloads import WORKLOADS, Workload

_CALLS_CHECKED = 6  # enough to reach the replays of CUDA graphs
_TURNS, _SECONDS_A_TURN = 3, 0.04


def checked(workload: Workload, engines: Sequence[str], in_half: bool) -> dict[str, Runner | str]:
    """For each engine, its runner or why it has none."""
    call, to_numpy = Graphrt().prepare(workload, "cpu")
    answers = [to_numpy(call()) for _ in range(_CALLS_CHECKED if workload.trains else 1)]
    if in_half:
        weights = {name: array.astype(np.float16) for name, array in workload.weights.items()}
        workload = workload._replace(weights=weights, inputs=[*map(np.float16, workload.inputs)])
    runners: dict[str, Runner | str] = {}
    for engine in engines:
        try:
            runners[engine] = call, to_numpy = ENGINES[engine]().prepare(workload)
            for number in range(_CALLS_CHECKED):
                wanted, got = answers[number % len(answers)], np.float64(to_numpy(call()))
                error = np.linalg.norm(got - wanted) / np.linalg.norm(wanted)
                if got.shape != wanted.shape or not error < (1e-2 if in_half else 3e-5):
                    runners[engine] = f"call {number} is wrong by {error:.1e}"
        except Exception as fault:
            runners[engine] = f"{type(fault).__name__}: {fault}"
    return runners


def turn(runner: Runner) -> float:
    times, end = [], time.perf_counter() + _SECONDS_A_TURN
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        runner.call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def serve(name: str, engines: Sequence[str], pipe: Connection) -> None:
    runners = checked(WORKLOADS[name](), engines, name.endswith("_f16"))
    pipe.send(None)
    pipe.recv()
    working = {engine: runner for engine, runner in runners.items() if isinstance(runner, Runner)}
    turns = [{engine: turn(runner) for engine, runner in working.items()} for _ in range(_TURNS)]
    pipe.send(runners | {engine: min(times[engine] for times in turns) for engine in working})
    pipe.recv()  # leaving would disturb the next one


def race(
    names: Sequence[str],
    engines: Sequence[str],
    patience: float,
    before_timing: Callable[[], object] = int,
) -> int:
    """Prints a table, and gives the number of workloads that graphrt fails."""
    context, pipes, end = multiprocessing.get_context("spawn"), {}, time.monotonic() + patience
    for name in names:
        pipes[name], theirs = context.Pipe()
        context.Process(target=serve, args=(name, engines, theirs), name=name).start()
        theirs.close()
    ready = [name for name, pipe in pipes.items() if pipe.poll(max(end - time.monotonic(), 0))]
    for process in multiprocessing.active_children():
        if process.name not in ready:
            process.kill()
    before_timing()
    print(f"{'µs':20}" + "".join(f"{engine:>10}" for engine in engines) + "  best peer / graphrt")
    failures = 0
    for name, pipe in pipes.items():
        try:
            pipe.recv(), pipe.send(None)
            results = pipe.recv()
        except (EOFError, OSError):
            results = dict.fromkeys(engines, "its process ended, or took too long")
        times = {engine: 1e6 * t for engine, t in results.items() if isinstance(t, float)}
        cells = "".join(f"{times.get(engine, np.nan):10.1f}" for engine in engines)
        ours = times.pop("graphrt", np.nan)
        print(f"{name:20}{cells}{min(times.values(), default=np.nan) / ours:8.2f}", flush=True)
        for engine, fault in results.items():
            if isinstance(fault, str):
                print(f"    {engine}: {' '.join(fault.split())[:300]}")
                failures += engine == "graphrt"
    for process in multiprocessing.active_children():
        process.kill()
    return failures


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--patience", type=float, default=600, help="seconds, for compiling")
    args = parser.parse_args(argv)
    if unknown := set(args.workloads) - WORKLOADS.keys():
        parser.error(f"there is no workload {min(unknown)}")
    return min(race(args.workloads or list(WORKLOADS), args.engines, args.patience), 1)


if __name__ == "__main__":
    raise SystemExit(main())
