# simd: pool_simd.c (float32 float64)
"""Maximum and average pools, channels last. Tasks share the output's rows."""

from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport (
    DECLINE, OK, Call, Kernel, Span, Task, Value, Watch, share_work, simd_level, span_of, watch_of,
)
from graphrt.kernels.core.checks cimport set_checked_result
from graphrt.kernels.core.elements cimport computed_dtype, element, itemsize
from graphrt.kernels.windows.pools cimport Geometry, Windows, measure_pool, read_windows, taps_of


cdef extern from "windows/pool_simd.h" nogil:
    ctypedef struct Pooling "grt_pool_table":
        void (*row)(const Geometry*, const void*, int64_t, void*, void*, Watch*) noexcept nogil

    const Pooling* grt_pooling_for(int level, int dtype)


cdef class Pool(Kernel):
    """See pools.pxd for `axes`. A maximum starts from `lowest`."""

    cdef Windows windows
    cdef bint is_average
    cdef int dtype
    cdef double lowest
    cdef const Pooling* pooling

    def __init__(self, axes, is_average, dtype, double lowest):
        self.state_bytes, self.windows = sizeof(Geometry), read_windows(axes)
        self.is_average, self.dtype, self.lowest = is_average, dtype.number, lowest
        self.pooling = grt_pooling_for(simd_level(), self.dtype)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* images = call.inputs[0]
        cdef Geometry* pool = <Geometry*>call.state
        cdef int64_t dims[5]
        if not measure_pool(pool, dims, &self.windows, images):
            return DECLINE
        if set_checked_result(call, 0, images.rank, dims) != OK:
            return DECLINE
        pool.is_average, pool.dtype, pool.lowest = self.is_average, self.dtype, self.lowest
        cdef int64_t rows = dims[0] * pool.z.count * pool.y.count if images.size else 0
        cdef int64_t each = pool.channels * itemsize(computed_dtype(self.dtype))
        share_work(call, rows * pool.x.count * pool.channels * (min(taps_of(pool), 4096) + 2) // 8, rows)
        if rows:
            call.scratch_bytes = (2 * pool.x.length + pool.x.count) * each
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Geometry* pool = <const Geometry*>call.state
        cdef int64_t images = call.inputs[0].dims[0], height = pool.z.count * pool.y.count
        cdef int64_t row, image_size = call.inputs[0].size // images
        cdef Span mine = span_of(images * height, task.index, call.tasks[0])
        for row in range(mine.start, mine.stop):
            self.pooling.row(
                pool, element(pool.dtype, call.inputs[0].data, row // height * image_size),
                row % height,
                element(pool.dtype, call.outputs[0].data, row * pool.x.count * pool.channels),
                task.scratch, watch_of(call, task.thread),
            )
        return OK
