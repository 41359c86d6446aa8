from libc.stdint cimport int64_t


cdef extern from * nogil:
    int64_t atomic_add "__sync_add_and_fetch"(int64_t* count, int64_t amount)


cdef class Epoch:
    cdef readonly int64_t value
    cdef public int64_t running, pauses, restores
    cdef object __weakref__


cdef class CurrentProgram:
    cdef readonly object planner
    cdef Epoch epoch
    cdef object program
    cdef int64_t checked_at
    cdef bint uses_state

    # The program for a run, which must take what it finds in `counted` off `epoch.running` as it ends.
    cdef object start_run(self, double deadline, bint* counted)
