"""The process that runs cases. It says which one it starts, so that a crash can be traced to it."""

from __future__ import annotations

import faulthandler
import importlib
import json
import os
import signal
import sys
import time
import traceback

HANG_SECONDS = 60
_LIMITS = {"tensor_bytes": 1 << 24, "nodes": 20_000}


def main(target: str, first: int, stop: int, seconds: float) -> None:
    reports = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    # The handler needs no GIL. It shows where each thread is, and then lets the signal kill.
    faulthandler.register(signal.SIGALRM, chain=True)
    signal.alarm(HANG_SECONDS)
    import graphrt as rt

    if not rt.__file__.startswith(os.getcwd() + os.sep):
        sys.exit(f"the wrong graphrt was imported: {rt.__file__}")
    rt.limits.configure(**_LIMITS)
    run_case = importlib.import_module(f"tools.fuzz.{target}").run_case
    deadline = time.monotonic() + seconds
    for seed in range(first, stop):
        print(json.dumps({"seed": seed}), file=reports)
        signal.alarm(HANG_SECONDS)
        try:
            run_case(seed)
        except Exception:
            print(json.dumps({"fault": traceback.format_exc()}), file=reports)
        if time.monotonic() > deadline:
            break


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4]))
