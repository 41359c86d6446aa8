# simd: pool_simd.c (float32 float64)
"""MaxPool and AvgPool on NHWC images. Tasks share the output's rows."""

from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport (
    DECLINE, OK, Call, Kernel, Span, Task, Value, Watch, share_work, simd_level, span_of, watch_of,
)
from graphrt.kernels.core.checks cimport set_checked_result
from graphrt.kernels.core.elements cimport computed_dtype, element, itemsize
from graphrt.kernels.windows.pools cimport Axis, Geometry, Window, slide


cdef extern from "windows/pool_simd.h" nogil:
    ctypedef struct Pooling "grt_pool_table":
        void (*row)(const Geometry*, const void*, int64_t, void*, void*, Watch*) noexcept nogil

    const Pooling* grt_pooling_for(int level, int dtype)


cdef class Pool(Kernel):
    """`y` and `x` are (size, stride, before, after), as for a Window, and fit in 32 bits.

    A maximum starts from `lowest`.
    """

    cdef Window y, x
    cdef bint is_average
    cdef int dtype
    cdef double lowest
    cdef const Pooling* pooling

    def __init__(self, y, x, is_average, dtype, double lowest):
        self.state_bytes = sizeof(Geometry)
        self.y = Window(y[0], y[1], y[2], y[3])
        self.x = Window(x[0], x[1], x[2], x[3])
        self.is_average, self.dtype, self.lowest = is_average, dtype.number, lowest
        self.pooling = grt_pooling_for(simd_level(), self.dtype)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* images = call.inputs[0]
        if images.rank != 4 or images.dims[1] == 0 or images.dims[2] == 0:
            return DECLINE
        cdef Axis y = slide(self.y, images.dims[1]), x = slide(self.x, images.dims[2])
        cdef int64_t[4] dims = [images.dims[0], y.count, x.count, images.dims[3]]
        if y.count <= 0 or x.count <= 0 or set_checked_result(call, 0, 4, dims) != OK:
            return DECLINE
        cdef Geometry* pool = <Geometry*>call.state
        pool.y, pool.x, pool.channels, pool.is_average = y, x, dims[3], self.is_average
        pool.dtype, pool.lowest = self.dtype, self.lowest
        cdef int64_t rows = dims[0] * y.count if images.size else 0
        cdef int64_t taps = min(min(y.size, y.length) * min(x.size, x.length), 4096)
        share_work(call, rows * x.count * dims[3] * (taps + 2) // 8, rows)
        if rows:
            call.scratch_bytes = (2 * x.length + x.count) * dims[3] * itemsize(computed_dtype(self.dtype))
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Geometry* pool = <const Geometry*>call.state
        cdef int64_t row, image_size = pool.y.length * pool.x.length * pool.channels
        cdef Span mine = span_of(call.inputs[0].dims[0] * pool.y.count, task.index, call.tasks[0])
        for row in range(mine.start, mine.stop):
            self.pooling.row(
                pool, element(pool.dtype, call.inputs[0].data, row // pool.y.count * image_size),
                row % pool.y.count,
                element(pool.dtype, call.outputs[0].data, row * pool.x.count * pool.channels),
                task.scratch, watch_of(call, task.thread),
            )
        return OK
