"""Times published models in graphrt and TensorFlow, in turns, on the inputs of their cases.

Needs TensorFlow, and a conformance folder: `casefile.py`, `engines.py` and `models/*/*/case.npz`.
"""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

TURNS, TURN_SECONDS, SETTLE_SECONDS = 5, 0.15, 0.03


def median_time(call: Callable[[], object]) -> float:
    time.sleep(SETTLE_SECONDS)  # lets the other engine's threads stop spinning
    times, end = [], time.perf_counter() + TURN_SECONDS
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conformance", type=Path)
    parser.add_argument("names", nargs="*", help="only these models")
    args = parser.parse_args()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    sys.path.insert(0, str(args.conformance))
    import casefile
    from engines import ENGINES

    print("| Model | graphrt, µs | TensorFlow, µs | Ratio | Least ratio of one input |")
    print("| --- | --: | --: | --: | --: |")
    for path in sorted(args.conformance.glob("models/*/*/case.npz")):
        if args.names and path.parent.name not in args.names:
            continue
        case = casefile.load(path)
        engines = [ENGINES[name](case, path.parent) for name in ("graphrt", "tensorflow")]
        pairs = []
        for step in (step for step in case.steps if not step.error):
            calls = [lambda run=run, step=step: run(step) for run in engines]
            turns = [[median_time(call) for call in calls] for _ in range(TURNS)]
            pairs.append([statistics.median(times) for times in zip(*turns, strict=True)])
        ours, theirs = (statistics.mean(times) for times in zip(*pairs, strict=True))
        least = min(b / a for a, b in pairs)
        figures = f"{ours * 1e6:,.0f} | {theirs * 1e6:,.0f} | {theirs / ours:.1f} | {least:.1f}"
        print(f"| `{path.parent.name}` | {figures} |", flush=True)


if __name__ == "__main__":
    main()
