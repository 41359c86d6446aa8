"""How many threads a Session uses."""

from __future__ import annotations

import functools
import numbers
import os
import re
import warnings

from graphrt import _kernels
from graphrt.errors import InvalidArgumentError
from graphrt.runtime.cgroups import cpu_quota


def thread_count(asked: int | None) -> int:
    """`asked`, or else what the process has and OpenMP allows this thread at the moment."""
    if asked is None or (isinstance(asked, numbers.Integral) and asked == 0):
        return min(_process_threads(), _kernels.openmp_threads())
    if not isinstance(asked, numbers.Integral) or asked < 0:
        raise InvalidArgumentError(
            f"threads is {asked!r}.", "give a positive whole number, or None."
        )
    return _within_build(int(asked))


def start_eager_threads() -> int:
    """What eager ops use for now. The affinity mask and OpenMP's limit apply as each op runs."""
    _kernels.set_most_eager_threads(min(_within_quota(os.cpu_count() or 1), _kernels.MOST_THREADS))
    return _process_threads()


def _process_threads() -> int:
    return _within_build(_within_quota(_kernels.core_count()))


def _within_quota(cores: int) -> int:
    """The least of `cores`, the cgroup quota and OMP_NUM_THREADS."""
    return min(filter(None, (cores, cpu_quota(), _from_environment())), default=1)


def _from_environment() -> int | None:
    """OpenMP reads it only as it loads. In a list, the first number is for the outermost team."""
    found = re.match(r"\s*\+?([0-9]{1,9})\s*(,|$)", os.environ.get("OMP_NUM_THREADS", ""))
    return int(found[1]) if found else None


def _within_build(count: int) -> int:
    if count > 1 and _kernels.MOST_THREADS == 1:
        _warn_of_serial_build()
    return min(count, _kernels.MOST_THREADS)


@functools.cache
def _warn_of_serial_build() -> None:
    warnings.warn(
        "graphrt was built without OpenMP, so it runs on one thread. Build it again with GCC, or "
        "with Clang and libomp; or set OMP_NUM_THREADS=1 to silence this.",
        RuntimeWarning,
        stacklevel=5,
    )
