"""What graphrt costs the process around it: memory under load, idle CPU time, and forks' delay.

Run it from the repository's root, on Linux: `python -m benchmarks.neighbour`.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import threading
import time

import numpy as np

import graphrt as rt
from tests.embedding.helpers import is_right, parallel_call, resident_bytes, thread_ids
from tests.embedding.mixed_load import MixedLoad

IDLE = """
import time
from tests.embedding.helpers import is_right, parallel_call
call = parallel_call(threads=4)
assert all(is_right(call, n) for n in range(200))
start = time.process_time()
time.sleep(2)
print((time.process_time() - start) * 1e3)
"""


def megabytes() -> str:
    return f"{resident_bytes() / 2**20:.1f}"


def shared_session() -> None:
    load, sizes = MixedLoad(), []
    for first in range(0, 200_000, 50_000):
        load.run(50_000, first)
        sizes.append(megabytes())
    print(f"eight threads, MiB after each 50,000 runs: {', '.join(sizes)}")


def dropped_sessions() -> None:
    sizes = []
    for _ in range(4):
        assert all(is_right(parallel_call(threads=2)) for _ in range(250))
        sizes.append(f"{megabytes()} ({len(thread_ids())} threads)")
    print(f"MiB after each 250 Sessions made and dropped: {', '.join(sizes)}")


def idle_time() -> None:
    for settings in ({}, {"OMP_WAIT_POLICY": "active", "GOMP_SPINCOUNT": "infinite"}):
        environment = os.environ | settings | {"OPENBLAS_NUM_THREADS": "1"}
        spent = float(subprocess.check_output([sys.executable, "-c", IDLE], env=environment))
        print(f"CPU time in 2 s after a four-thread run, with {settings}: {spent:.1f} ms")


def fork_delay() -> None:
    with rt.Graph() as graph:
        weights = rt.Variable(np.zeros(1 << 20, np.float32))
        step = weights.assign_add(np.ones(1 << 20), read_value=False)
    session, is_done, delays = rt.Session(graph), threading.Event(), []
    session.run(weights.initializer)

    def update() -> None:
        while not is_done.is_set():
            session.run(step)

    threading.Thread(target=update).start()
    for _ in range(30):
        start = time.perf_counter()
        if (child := os.fork()) == 0:
            os._exit(0)
        delays.append((time.perf_counter() - start) * 1e3)
        os.waitpid(child, 0)
    is_done.set()
    median = statistics.median(delays)
    print(f"a fork while a 4 MiB variable is updated: {median:.1f} ms; at most {max(delays):.1f}")


if __name__ == "__main__":
    for measure in (shared_session, dropped_sessions, idle_time, fork_delay):
        measure()
