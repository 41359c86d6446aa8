# Long sums, which tasks share by each adding up a part of the terms.
#
# The number of parts follows from the shapes alone, so the sum is the same with any threads.
from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport PARALLEL_WORK


cdef enum:
    MOST_PARTS = 16
    MOST_PARTIAL_SUMS = 1 << 18  # in all the parts together, so that they stay in the caches


# Into how many parts to cut `terms`, for `size` sums that take `work` in all. A power of two.
cdef inline int64_t count_parts(int64_t work, int64_t terms, int64_t size) noexcept nogil:
    cdef int64_t parts = 2 if work >= PARALLEL_WORK and terms > 1 else 1
    cdef int64_t most = min(work // (4 * PARALLEL_WORK), terms, <int64_t>MOST_PARTS)
    while 2 * parts <= most:
        parts *= 2
    while parts > 1 and parts * size > MOST_PARTIAL_SUMS:
        parts //= 2
    return parts
