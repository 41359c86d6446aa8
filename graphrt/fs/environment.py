"""The clock, and threads with TensorFlow's options."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

from graphrt import forking
from graphrt.errors import InvalidArgumentError, ResourceExhaustedError

_NUMA_NODES = Path("/sys/devices/system/node")
_starting = forking.lock()  # the stack size is a setting of the whole process


def now_nanos() -> int:
    """Nanoseconds since 1970."""
    return time.time_ns()


def now_micros() -> int:
    return now_nanos() // 1_000


def now_seconds() -> int:
    return now_nanos() // 1_000_000_000


def start_thread(
    work: Callable[[], object], name: str | None = None, *, stack_size: int = 0, numa_node: int = -1
) -> threading.Thread:
    """Run `work` on a new thread, to be joined by the caller.

    `stack_size` is in bytes, and 0 is the system's default. `numa_node` is a hint: the thread
    keeps to that node's cores if there is such a node and the process may use them.
    """
    if not callable(work):
        raise InvalidArgumentError(f"{work!r} cannot be called.", "give a function.")

    def run() -> None:
        if numa_node >= 0:
            _keep_to_node(numa_node)
        work()

    thread = threading.Thread(target=run, name=name)
    with _starting:
        try:
            previous = threading.stack_size(stack_size)
        except (ValueError, TypeError, OverflowError):
            raise InvalidArgumentError(
                f"stack_size is {stack_size!r}.", "give 0, or at least 32768 bytes."
            ) from None
        try:
            thread.start()
        except RuntimeError:
            raise ResourceExhaustedError(
                "the system cannot start the thread.", "use fewer threads, or a smaller stack."
            ) from None
        finally:
            threading.stack_size(previous)
    return thread


def _keep_to_node(node: int) -> None:
    with contextlib.suppress(OSError, ValueError):  # only Linux has the file
        cores: set[int] = set()
        for span in (_NUMA_NODES / f"node{node}" / "cpulist").read_text().split(","):
            first, _, last = span.partition("-")
            cores.update(range(int(first), int(last or first) + 1))
        os.sched_setaffinity(0, cores & os.sched_getaffinity(0))
