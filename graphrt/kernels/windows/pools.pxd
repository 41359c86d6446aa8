# The geometry that pools and their gradients share.
from libc.stdint cimport int64_t


cdef extern from "windows/pool_simd.h" nogil:
    ctypedef struct Axis "grt_pool_axis":
        int64_t length, count, size, stride, before

    ctypedef struct Geometry "grt_pool":
        Axis y, x
        int64_t channels
        bint is_average
        int dtype
        double lowest


# A window along one axis. Its paddings are less than its size, or -1 for SAME.
ctypedef struct Window:
    int64_t size, stride, before, after


# Its `count` is not positive if the window does not fit.
cdef inline Axis slide(Window window, int64_t length) noexcept nogil:
    cdef int64_t count, before = window.before
    if before < 0:
        count = (length + window.stride - 1) // window.stride
        before = max((count - 1) * window.stride + window.size - length, 0) // 2
    else:
        count = (length + before + window.after - window.size + window.stride) // window.stride
    return Axis(length, count, window.size, window.stride, before)
