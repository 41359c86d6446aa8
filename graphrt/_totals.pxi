# What this process has done so far, for `graphrt.monitoring`. Written only with the GIL held.
#
# Each total is a double behind a pointer, so that it can lie in a file that other processes read.

import os

cdef enum:
    SESSION_RUNS, EAGER_RUNS, FAILED_RUNS, FIRST_RUNS, LATER_RUNS
    STEPS_WITHOUT_KERNEL, STEPS_DECLINED, NODES_LEFT_TO_HOST, BRANCHES
    BYTES_CONVERTED, BYTES_TO_DEVICE, BYTES_TO_HOST
    RUN_SECONDS
    LATENCIES  # the first bucket
    LATENCY_BOUNDS = 26
    TOTAL_COUNT = LATENCIES + LATENCY_BOUNDS + 1
cdef double FIRST_BOUND = 1e-6  # seconds; each further one is twice the last

# A total's key is its name, or the upper bound of the runs that lie in that bucket alone.
cdef dict TOTAL_INDEXES = {
    "session_runs": SESSION_RUNS, "eager_runs": EAGER_RUNS, "failed_runs": FAILED_RUNS,
    "first_runs": FIRST_RUNS, "later_runs": LATER_RUNS,
    "steps_without_kernel": STEPS_WITHOUT_KERNEL, "steps_declined": STEPS_DECLINED,
    "nodes_left_to_host": NODES_LEFT_TO_HOST, "bytes_converted": BYTES_CONVERTED,
    "bytes_to_device": BYTES_TO_DEVICE, "bytes_to_host": BYTES_TO_HOST, "run_seconds": RUN_SECONDS,
    "branches": BRANCHES,
}
LATENCY_LIMITS = (*[FIRST_BOUND * 2.0**bucket for bucket in range(LATENCY_BOUNDS)], INFINITY)
TOTAL_INDEXES.update(zip(LATENCY_LIMITS, range(LATENCIES, TOTAL_COUNT)))


@cython.final
cdef class Totals:
    cdef double* cells[TOTAL_COUNT]
    cdef double own[TOTAL_COUNT]
    cdef list lenders

    def __cinit__(self):
        self.start_afresh()

    cdef inline void count(self, int total, double amount) noexcept:
        self.cells[total][0] += amount

    cdef inline void add_latency(self, double seconds) noexcept:
        cdef double bound = FIRST_BOUND
        cdef int bucket = 0
        while seconds > bound and bucket < LATENCY_BOUNDS:
            bound, bucket = bound * 2, bucket + 1
        self.count(LATENCIES + bucket, 1)
        self.count(RUN_SECONDS, seconds)

    def add(self, key, double amount):
        self.count(TOTAL_INDEXES[key], amount)

    def read(self, key):
        return self.cells[<int>TOTAL_INDEXES[key]][0]

    def move(self, key, cnp.ndarray cell not None):
        """Keep a total in `cell`, an array of one float64, from now on."""
        cdef int total = TOTAL_INDEXES[key]
        if cnp.PyArray_TYPE(cell) != cnp.NPY_FLOAT64 or cell.size != 1 or not cnp.PyArray_ISCARRAY(cell):
            raise TypeError("a total needs one aligned float64 that can be written")
        self.lenders.append(cell)
        cdef double* place = <double*>cnp.PyArray_DATA(cell)
        place[0] = self.cells[total][0]
        self.cells[total] = place

    def start_afresh(self):
        cdef int total
        for total in range(TOTAL_COUNT):
            self.own[total], self.cells[total] = 0, &self.own[total]
        self.lenders = []


cdef Totals totals = Totals()
TOTALS = totals
os.register_at_fork(after_in_child=totals.start_afresh)  # the parent reports its own runs
