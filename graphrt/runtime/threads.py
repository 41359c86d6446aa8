"""How many threads a Session uses."""

from __future__ import annotations

import math
import numbers
import os

from graphrt._kernels import MOST_THREADS, openmp_threads
from graphrt.errors import InvalidArgumentError

# Files that hold a CPU quota and its period, for cgroup v2 and v1.
_QUOTA_FILES = (
    ("/sys/fs/cgroup/cpu.max",),
    ("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "/sys/fs/cgroup/cpu/cpu.cfs_period_us"),
)


def thread_count(asked: int | None) -> int:
    """`asked`, or else what OpenMP's settings, the affinity mask and the CPU quota allow."""
    if asked is None or asked == 0:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return max(1, min(openmp_threads(), cores or 1, _quota(), MOST_THREADS))
    if not isinstance(asked, numbers.Integral) or asked < 0:
        raise InvalidArgumentError(
            f"threads is {asked!r}.", "give a positive whole number, or None."
        )
    return min(int(asked), MOST_THREADS)


def _quota() -> int:
    for paths in _QUOTA_FILES:
        try:
            quota, period = (int(word) for path in paths for word in _read(path).split())
        except (OSError, ValueError):  # no such cgroup, or "max"
            continue
        if quota > 0 and period > 0:
            return math.ceil(quota / period)
    return MOST_THREADS


def _read(path: str) -> str:
    with open(path) as file:
        return file.read()
