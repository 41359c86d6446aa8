from libc.stdint cimport int64_t


cdef extern from * nogil:
    int64_t atomic_add "__sync_add_and_fetch"(int64_t* count, int64_t amount)


# What a run does with its Session's variables and tables.
cpdef enum Use:
    NONE
    READS
    WRITES


cdef class Epoch:
    cdef readonly int64_t value
    cdef public int64_t running, writing, pauses, restores
    cdef object __weakref__


cdef class CurrentProgram:
    cdef readonly object planner
    cdef Epoch epoch
    cdef object program
    cdef int64_t checked_at, runs
    cdef Use use

    # The program for a run. As that ends, it must call `count_runs(epoch, counted, -1)`.
    cdef object start_run(self, double deadline, Use* counted)


cdef inline void count_runs(Epoch epoch, Use use, int more) noexcept:
    epoch.running += more * (use != NONE)
    epoch.writing += more * (use == WRITES)
