"""The base class of kernels, and the instruction set and limit that they all use."""

import os

from graphrt import limits
from graphrt.errors import InvalidArgumentError


cdef extern from "simd/level.h" nogil:
    int grt_best_level()


LEVELS = ("baseline", "avx2", "avx512")


cdef class Kernel:
    cdef int bind(self, Call* call) noexcept nogil:
        return DECLINE

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        return DECLINE


cdef int choose_level() except -1:
    cap = os.environ.get("GRAPHRT_SIMD", "").lower() or "avx512"
    if cap not in LEVELS:
        raise InvalidArgumentError(
            f"GRAPHRT_SIMD is {cap!r}.", f"unset it, or use one of {', '.join(LEVELS)}."
        )
    return min(grt_best_level(), LEVELS.index(cap))


cdef int level = choose_level()


cdef int simd_level() noexcept nogil:
    return level


cdef int64_t tensor_bytes


cdef int64_t byte_limit() noexcept nogil:
    return tensor_bytes


def _follow_limits(current):
    global tensor_bytes
    tensor_bytes = current.tensor_bytes


limits.follow(_follow_limits)


def active_level():
    """The instruction set that kernels use."""
    return LEVELS[level]


def machine_levels():
    """The instruction sets that this machine can run."""
    return LEVELS[: grt_best_level() + 1]
