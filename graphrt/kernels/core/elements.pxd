# Elements whose dtype is known only at run time. See simd/dtypes.h.
from libc.stdint cimport int64_t


cdef extern from "simd/dtypes.h" nogil:
    int computed_dtype "grt_computed_dtype"(int stored)
    int64_t itemsize "grt_itemsize"(int stored)
    void* element "grt_element"(int stored, const void* data, int64_t index)


cdef inline bint is_narrow(int dtype) noexcept nogil:
    return dtype != computed_dtype(dtype)
