# What the runtime has done so far, for `graphrt.monitoring`. Written only with the GIL held.

cdef enum:
    LATENCY_BOUNDS = 26
cdef double FIRST_BOUND = 1e-6  # seconds; each further one is twice the last


@cython.final
cdef class Totals:
    cdef public int64_t session_runs, eager_runs, failed_runs, first_runs
    cdef public int64_t steps_without_kernel, steps_declined, nodes_left_to_host
    cdef public int64_t bytes_converted, bytes_to_device, bytes_to_host
    cdef readonly double seconds
    cdef int64_t latencies[LATENCY_BOUNDS + 1]

    cdef inline void add_latency(self, double seconds) noexcept:
        cdef double bound = FIRST_BOUND
        cdef int bucket = 0
        while seconds > bound and bucket < LATENCY_BOUNDS:
            bound, bucket = bound * 2, bucket + 1
        self.latencies[bucket] += 1
        self.seconds += seconds

    def latency_buckets(self):
        """Each bucket's upper bound, and the runs in that bucket alone."""
        bounds = [FIRST_BOUND * (1 << bucket) for bucket in range(LATENCY_BOUNDS)]
        return list(zip([*bounds, INFINITY], self.latencies))


cdef Totals totals = Totals()
TOTALS = totals
