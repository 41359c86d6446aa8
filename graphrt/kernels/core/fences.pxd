# Lets AddressSanitizer see where a tensor ends, inside an arena or a slot: see docs/fuzzing.md.
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from graphrt.kernels.core.base cimport Value
from graphrt.kernels.core.memory cimport bytes_of, is_inline


cdef extern from "core/fences.h" nogil:
    const bint HAS_FENCES "GRT_HAS_FENCES"
    const int64_t FENCE_BYTES "GRT_FENCE_BYTES"
    void fence "grt_fence"(void* start, int64_t size)
    void unfence "grt_unfence"(void* start, int64_t size)


# Slots are copied whole, so no part of one can be fenced. Its elements move out for a while.
cdef inline void leave_slots(Value** values, int count) noexcept nogil:
    cdef Value* value
    for value in values[: count if HAS_FENCES else 0]:
        if is_inline(value) and value.data == value.small.bytes:
            value.data = <char*>memcpy(malloc(bytes_of(value)), value.data, bytes_of(value))


cdef inline void return_to_slots(Value** values, int count) noexcept nogil:
    cdef Value* value
    for value in values[: count if HAS_FENCES else 0]:
        if is_inline(value) and value.data != value.small.bytes:
            memcpy(value.small.bytes, value.data, bytes_of(value))
            free(value.data)
            value.data = value.small.bytes
