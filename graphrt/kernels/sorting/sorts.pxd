from libc.stdint cimport int32_t, int64_t, uint64_t

from graphrt.kernels.core.base cimport Watch


cdef extern from "sorting/sort_simd.h" nogil:
    enum:
        PADDING "GRT_SORT_PADDING"

    ctypedef struct Order "grt_order":
        int itemsize, is_nan_first
        uint64_t flip, infinity

    ctypedef struct Row "grt_row":
        Order order
        const char* data
        int64_t length
        void* keys
        int index_bits, shift

    ctypedef struct Ranking "grt_ranking":
        char* values
        char* indices
        int index_size
        const int32_t* places


cdef inline Row make_row(const Order* order, const void* data, int64_t length, void* keys) noexcept nogil:
    cdef Row row
    row.order, row.data, row.length, row.keys = order[0], <const char*>data, length, keys
    row.index_bits = row.shift = 0
    return row


# The memory that `find_first` works in. A multiple of 64.
cdef inline int64_t selection_bytes(int64_t length, int itemsize) noexcept nogil:
    return (length + 2 * PADDING) // 64 * 64 * (2 * max(itemsize, 4) + 4 + itemsize)


# Ranks the first `k` elements that come before `bound`, which may be NULL, and gives their number.
# `row.keys` is the memory to work in. If the run is stopped meanwhile, it gives 0.
cdef int64_t find_first(
    Row row, int64_t k, const void* bound, Ranking to, Watch* watch
) noexcept nogil
