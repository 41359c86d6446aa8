# cython: infer_types=True
# simd: pool_grads_simd.c
"""MaxPoolGrad and AvgPoolGrad on float32 NHWC images. Tasks share the output's rows."""

from libc.stdint cimport INT32_MAX, int64_t

from graphrt.kernels.core.base cimport (
    DECLINE, OK, Call, Kernel, Span, Task, Value, Watch, set_result, share_work, simd_level,
    span_of, watch_of,
)
from graphrt.kernels.core.checks cimport checked_size, read_ints, same_dims
from graphrt.kernels.products.gemm cimport parts_of
from graphrt.kernels.windows.pools cimport Geometry, Window, slide


cdef extern from "windows/pool_grads_simd.h" nogil:
    ctypedef struct Loops "grt_pool_grads_table":
        void (*band)(
            const Geometry*, const float*, const float*, float*, int64_t, int64_t, Watch*
        ) noexcept nogil

    const Loops* grt_pool_grads_for(int level)


cdef const Loops* loops = grt_pool_grads_for(simd_level())


cdef class PoolGradient(Kernel):
    """Inputs: the images and their maxima, or for an average their sizes; then the gradient.

    The arguments are those of a Pool. Empty images are declined.
    """

    cdef Window y, x
    cdef bint is_average

    def __init__(self, y, x, is_average):
        self.y = Window(y[0], y[1], y[2], y[3])
        self.x = Window(x[0], x[1], x[2], x[3])
        self.is_average = is_average
        self.state_bytes, self.reads_values = sizeof(Geometry), self.is_average

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Geometry* pool = <Geometry*>call.state
        cdef Value images = call.inputs[0][0]
        if self.is_average:
            images.rank = read_ints(call.inputs[0], images.dims)
        if images.rank != 4 or checked_size(4, images.dims) <= 0:
            return DECLINE
        pool.y, pool.x = slide(self.y, images.dims[1]), slide(self.x, images.dims[2])
        pool.channels, pool.is_average = images.dims[3], self.is_average
        cdef int64_t taps = min(pool.y.size, pool.y.length) * min(pool.x.size, pool.x.length)
        cdef int64_t[4] pooled = [images.dims[0], pool.y.count, pool.x.count, pool.channels]
        if pool.y.count <= 0 or pool.x.count <= 0 or taps > INT32_MAX:
            return DECLINE
        for index in range(1, call.n_inputs):
            if call.inputs[index].rank != 4 or not same_dims(call.inputs[index].dims, pooled, 4):
                return DECLINE
        set_result(call, 0, 4, images.dims)
        # Every band that a window touches searches all of it, so long work is not cut finer.
        cdef int64_t bands = min(pooled[0] * pool.y.length, 4 * call.threads)
        share_work(call, call.inputs[1].size * min(taps, 4096) // 2, bands)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Geometry* pool = <const Geometry*>call.state
        cdef const Value* grad = call.inputs[call.n_inputs - 1]
        cdef int64_t height = pool.y.length, size = height * pool.x.length * pool.channels
        cdef Span rows = span_of(grad.dims[0] * height, task.index, call.tasks[0])
        for picture in range(rows.start // height, parts_of(rows.stop, height)):
            loops.band(
                pool,
                NULL if self.is_average else <float*>call.inputs[0].data + picture * size,
                <const float*>grad.data + picture * (grad.size // grad.dims[0]),
                <float*>call.outputs[0].data + picture * size,
                max(rows.start - picture * height, 0), min(rows.stop - picture * height, height),
                watch_of(call, task.thread),
            )
        return OK
