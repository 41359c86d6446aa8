"""What the scripts of these tests share. It does not import pytest, so that they start quickly."""

import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

import graphrt as rt
from graphrt import ops


def parallel_graph():
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, 64], name="x")
        ops.Sum(ops.Relu(x @ np.eye(64, dtype=np.float32)) + 1.0, 1, name="y")
    return graph


def parallel_call(**options):
    return rt.Session(parallel_graph(), **options).make_callable("y:0", ["x:0"])


def is_right(call, n=1):
    return bool(np.all(call(np.full((500 + n, 64), n, np.float32)) == 64 * (n + 1)))


def thread_ids():
    return set(os.listdir("/proc/self/task"))


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def eventually(holds, seconds=20):
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True


def works_in_child(work):
    """Whether `work()` is true in a forked child. One that hangs is ended by its alarm."""
    if (pid := os.fork()) == 0:
        is_good = False
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(30)
            is_good = work()
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(not is_good)
    return os.waitpid(pid, 0)[1] == 0
