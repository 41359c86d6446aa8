# Part of _kernels.pyx: frees the frames whose memory no run has needed lately.
#
# A thread sweeps for as long as frames hold more than an allowance, since a program that has grown
# may never run again. Everything here happens under the GIL.

import _thread
import os
import time
import weakref

cdef enum:
    ALLOWANCE = 32 << 20  # so that a model that is seldom run, and not huge, stays warm
    PATIENCE = 3  # sweeps
cdef double SWEEP_SECONDS = 1

cdef object programs = weakref.WeakValueDictionary()
cdef int64_t bytes_in_frames = 0, sweeps = 0
cdef bint is_sweeping = False


def held_bytes():
    """The memory that the frames of all programs held when their last runs ended."""
    return bytes_in_frames


cdef inline void count_held_bytes(int64_t change) noexcept:
    global bytes_in_frames
    bytes_in_frames += change


# Also true of a frame that is in use, but by runs that a far smaller one would serve.
cdef inline bint is_surplus(Frame frame) noexcept:
    return sweeps - frame.needed_at >= PATIENCE


cdef inline int sweep_if_needed() except -1:
    global is_sweeping
    if bytes_in_frames > ALLOWANCE and not is_sweeping:
        is_sweeping = True
        try:
            _thread.start_new_thread(_keep_sweeping, ())
        except RuntimeError:  # no thread can start now; a later run tries again
            is_sweeping = False
    return 0


def _keep_sweeping():
    global is_sweeping
    try:
        while bytes_in_frames > ALLOWANCE:
            time.sleep(SWEEP_SECONDS)
            sweep()
    finally:
        is_sweeping = False


cdef int64_t bytes_at_last_sweep = 0


def sweep():
    """Count one interval, and free the frames that have been surplus for long enough."""
    global sweeps, bytes_at_last_sweep
    sweeps += 1
    free_idle_frames(True)
    cdef bint has_shrunk = bytes_in_frames + ALLOWANCE // 4 < bytes_at_last_sweep
    bytes_at_last_sweep = bytes_in_frames
    if has_shrunk:  # a frame's first run took its blocks from malloc
        with nogil:
            trim_heaps()


# The smallest stay, as far as the allowance goes.
cdef int free_idle_frames(bint only_surplus) except -1:
    cdef Program program
    cdef Frame frame
    cdef int64_t kept = 0
    found = []
    for reference in programs.valuerefs():
        program = reference()
        for frame in () if program is None else program.idle[:]:
            if is_surplus(frame) or not only_surplus:
                found.append((frame.held_bytes, len(found), program, frame))
    for _, _, program, frame in sorted(found):
        kept += frame.held_bytes
        if kept > ALLOWANCE and frame in program.idle:
            program.idle.remove(frame)
    return 0


# The child has no sweeper, and would have to copy each page of an arena before writing it.
def _after_fork():
    global is_sweeping
    is_sweeping = False
    if bytes_in_frames > ALLOWANCE:
        free_idle_frames(False)


os.register_at_fork(after_in_child=_after_fork)
