"""Keeps runs in step with their Session's state: each starts on a true plan, and spans no restore.

The counts change under the GIL, and in compiled code, where Ctrl-C cannot come between two lines.
"""

cimport cython
from libc.math cimport INFINITY

import os
import threading
import time
import weakref

cdef double POLL_SECONDS = 0.0005
cdef object living = weakref.WeakSet()
cdef set held = set()  # the pauses in force


cdef class Epoch:
    """`value` counts the changes that may outdate a program, and `running` the runs that use state.

    None of those starts while there are `pauses`. A `with` block counts as one.
    """

    def __cinit__(self):
        living.add(self)

    def advance(self):
        atomic_add(&self.value, 1)

    def __enter__(self):
        wait_out_pauses(self, INFINITY)
        self.running += 1

    def __exit__(self, *_):
        self.running -= 1

    def pause(self):
        """For a `with` block, in which no other thread starts a run that uses state."""
        return Pause(self)


@cython.final
cdef class Pause:
    cdef Epoch epoch
    cdef object thread

    def __init__(self, Epoch epoch not None):
        self.epoch, self.thread = epoch, threading.get_ident()

    def __enter__(self):
        held.add(self)
        self.epoch.pauses += 1

    def __exit__(self, *_):
        self.epoch.pauses -= self in held
        held.discard(self)


cdef bint holds_back(Epoch epoch) except -1:
    """A signal's handler would wait for ever for the pause that it has interrupted."""
    cdef Pause pause
    if epoch.pauses:
        thread = threading.get_ident()
        threads = [pause.thread for pause in list(held) if pause.epoch is epoch]
        return bool(threads) and thread not in threads
    return False


cdef int wait_out_pauses(Epoch epoch, double deadline) except -1:
    while holds_back(epoch) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    return 0


def forget_other_threads():
    held.clear()
    for epoch in living:
        epoch.running = epoch.pauses = 0


os.register_at_fork(after_in_child=forget_other_threads)


@cython.final
cdef class CurrentProgram:
    """A planner's program, which is asked for again only when the epoch has moved on."""

    def __init__(self, planner, Epoch epoch not None):
        self.planner, self.epoch, self.checked_at = planner, epoch, -1

    cdef object start_run(self, double deadline, bint* counted):
        cdef Epoch epoch = self.epoch
        cdef int64_t now = epoch.value, restores
        cdef bint uses_state
        if now != self.checked_at or (epoch.pauses and self.uses_state):
            restores = epoch.restores
            program, uses_state = self.planner.current_program(deadline)
            if uses_state:
                wait_out_pauses(epoch, deadline)
                if holds_back(epoch):
                    raise self.planner.timed_out()
            if uses_state and epoch.restores != restores:
                now = epoch.value
                epoch.running += 1  # or restores could outdate each new plan in turn
                try:
                    program, uses_state = self.planner.current_program(deadline)
                finally:
                    epoch.running -= 1
            outdated = self.program  # freeing it here could let another thread in
            self.program, self.checked_at, self.uses_state = program, now, uses_state
        counted[0] = self.uses_state
        epoch.running += self.uses_state
        return self.program
