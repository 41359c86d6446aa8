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

import graphrt as rt

_LIMITS = {"tensor_bytes": 1 << 24, "nodes": 20_000}


def main(module: str, first: int, stop: int, seconds: float, patience: int) -> None:
    reports = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    # The handler needs no GIL. It shows where each thread is, and then lets the signal kill.
    faulthandler.register(signal.SIGALRM, chain=True)
    rt.limits.configure(**_LIMITS)
    run_case = importlib.import_module(module).run_case
    deadline = time.monotonic() + seconds
    for seed in range(first, stop):
        print(json.dumps({"seed": seed}), file=reports)
        signal.alarm(patience)
        try:
            run_case(seed)
        except Exception:
            print(json.dumps({"fault": traceback.format_exc()}), file=reports)
        if time.monotonic() > deadline:
            break


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
