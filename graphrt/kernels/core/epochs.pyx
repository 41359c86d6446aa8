"""Keeps runs in step with their Session's state: each starts on a true plan, and spans no restore.

The counts change under the GIL, and in compiled code, where Ctrl-C cannot come between two lines.
"""

cimport cython
from libc.math cimport INFINITY

import os
import threading
import time
import weakref

from graphrt.errors import DeadlineExceededError

cdef double POLL_SECONDS = 0.0005
cdef int64_t RUNS_A_REVIEW = 128
cdef object living = weakref.WeakSet()
cdef set held = set()  # the pauses in force


cdef class Epoch:
    """`value` counts the changes that may outdate a program.

    `running` counts the runs that use state, and `writing` those of them that may change it.
    A `with` block counts as a run that reads.
    """

    def __cinit__(self):
        living.add(self)

    def advance(self):
        atomic_add(&self.value, 1)

    def __enter__(self):
        wait_out_pauses(self, READS, INFINITY)
        self.running += 1

    def __exit__(self, *_):
        self.running -= 1

    def wait(self, seconds):
        """Until no pause holds a run back, for at most `seconds` unless that is None."""
        wait_out_pauses(self, READS, INFINITY if seconds is None else time.monotonic() + seconds)

    def pause(self, Use least):
        """For a `with` block, in which no other thread starts a run of at least that use."""
        return Pause(self, least)


@cython.final
cdef class Pause:
    cdef Epoch epoch
    cdef Use least
    cdef object thread

    def __init__(self, Epoch epoch not None, Use least):
        self.epoch, self.least, self.thread = epoch, least, threading.get_ident()

    def __enter__(self):
        held.add(self)
        self.epoch.pauses += 1

    def __exit__(self, *_):
        self.epoch.pauses -= self in held
        held.discard(self)


cdef bint holds_back(Epoch epoch, Use use) except -1:
    """A signal's handler would wait for ever for the pause that it has interrupted."""
    cdef Pause pause
    if epoch.pauses:
        thread = threading.get_ident()
        threads = [pause.thread for pause in list(held) if pause.epoch is epoch and use >= pause.least]
        return bool(threads) and thread not in threads
    return False


cdef int wait_out_pauses(Epoch epoch, Use use, double deadline) except -1:
    while holds_back(epoch, use):
        if time.monotonic() >= deadline:
            raise DeadlineExceededError(
                "the run's timeout passed while it waited for a save or a restore.",
                "allow it longer.",
            )
        time.sleep(POLL_SECONDS)
    return 0


def forget_other_threads():
    held.clear()
    for epoch in living:
        epoch.running = epoch.writing = epoch.pauses = 0


os.register_at_fork(after_in_child=forget_other_threads)


@cython.final
cdef class CurrentProgram:
    """A planner's program, which is asked for again only when the epoch has moved on."""

    def __init__(self, planner, Epoch epoch not None):
        self.planner, self.epoch, self.checked_at = planner, epoch, -1

    cdef object start_run(self, double deadline, Use* counted):
        cdef Epoch epoch = self.epoch
        cdef int64_t now, restores
        cdef Use use
        self.runs += 1
        if self.runs >= RUNS_A_REVIEW:
            self.runs = 0
            self.planner.review()
        now = epoch.value
        if now != self.checked_at or (epoch.pauses and self.use != NONE):
            restores = epoch.restores
            program, use = self.planner.current_program(deadline)
            wait_out_pauses(epoch, use, deadline)
            if use != NONE and epoch.restores != restores:
                now = epoch.value
                epoch.running += 1  # or restores could outdate each new plan in turn
                try:
                    program, use = self.planner.current_program(deadline)
                finally:
                    epoch.running -= 1
            outdated = self.program  # freeing it here could let another thread in
            self.runs *= program is outdated
            self.program, self.checked_at, self.use = program, now, use
        counted[0] = self.use
        count_runs(epoch, self.use, 1)
        return self.program
