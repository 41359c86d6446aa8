# The geometry that pools and their gradients share.
from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport Value


cdef extern from "windows/pool_simd.h" nogil:
    ctypedef struct Axis "grt_pool_axis":
        int64_t length, count, size, stride, before

    ctypedef struct Geometry "grt_pool":
        Axis z, y, x
        int64_t channels
        bint is_average
        int dtype
        double lowest


# A window along one axis. Its paddings are less than its size, or -1 for SAME.
ctypedef struct Window:
    int64_t size, stride, before, after


ctypedef struct Windows:
    int rank
    Window z, y, x


# From two or three `axes`, each with the fields of a Window, which fit in 32 bits.
cdef inline Windows read_windows(axes):
    cdef Windows windows
    z, y, x = axes if len(axes) == 3 else [(1, 1, 0, 0)] + list(axes)
    windows.rank, windows.z = len(axes) + 2, Window(z[0], z[1], z[2], z[3])
    windows.y, windows.x = Window(y[0], y[1], y[2], y[3]), Window(x[0], x[1], x[2], x[3])
    return windows


# Fill the axes and channels of `pool`, and the sizes of its result. False if no window fits.
cdef inline bint measure_pool(
    Geometry* pool, int64_t* dims, const Windows* windows, const Value* images
) noexcept nogil:
    cdef int last = windows.rank - 1
    if images.rank != windows.rank:
        return False
    pool.z = slide(windows.z, images.dims[1] if last == 4 else 1)
    pool.y, pool.x = slide(windows.y, images.dims[last - 2]), slide(windows.x, images.dims[last - 1])
    dims[0], dims[1], pool.channels = images.dims[0], pool.z.count, images.dims[last]
    dims[last - 2], dims[last - 1], dims[last] = pool.y.count, pool.x.count, pool.channels
    return pool.z.count > 0 and pool.y.count > 0 and pool.x.count > 0


# The most pixels in a window.
cdef inline int64_t taps_of(const Geometry* pool) noexcept nogil:
    cdef int64_t slices = min(pool.z.size, pool.z.length)
    return slices * min(pool.y.size, pool.y.length) * min(pool.x.size, pool.x.length)


cdef inline Axis slide(Window window, int64_t length) noexcept nogil:
    cdef int64_t count, before = window.before
    if before < 0:
        count = (length + window.stride - 1) // window.stride
        before = max((count - 1) * window.stride + window.size - length, 0) // 2
    else:
        count = (length + before + window.after - window.size + window.stride) // window.stride
    return Axis(length, count if length else 0, window.size, window.stride, before)
