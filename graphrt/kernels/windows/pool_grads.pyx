# cython: infer_types=True
# simd: pool_grads_simd.c (float32 float64)
"""The gradients of pools, in float32 or float64, channels last. Tasks share the output's rows."""

from libc.stdint cimport INT32_MAX, int64_t

from graphrt.kernels.core.base cimport (
    DECLINE, OK, Call, Kernel, Span, Task, Value, Watch, set_result, share_work, simd_level,
    span_of, watch_of,
)
from graphrt.kernels.core.checks cimport checked_size, read_ints, same_dims
from graphrt.kernels.core.elements cimport element
from graphrt.kernels.products.gemm cimport parts_of
from graphrt.kernels.windows.pools cimport Geometry, Windows, measure_pool, read_windows, taps_of


cdef extern from "windows/pool_grads_simd.h" nogil:
    ctypedef struct Tensors "grt_pooled":
        const void* image
        const void* maxima
        const void* grad
        void* out

    ctypedef struct Loops "grt_pool_grads_table":
        void (*band)(const Geometry*, const Tensors*, int64_t, int64_t, int64_t, Watch*) noexcept nogil

    const Loops* grt_pool_grads_for(int level, int dtype)


cdef class PoolGradient(Kernel):
    """Inputs: the images and their maxima, or for an average their sizes; then the gradient.

    The arguments are those of a Pool. Empty images are declined.
    """

    cdef Windows windows
    cdef bint is_average
    cdef int dtype
    cdef const Loops* loops

    def __init__(self, axes, is_average, dtype):
        self.windows, self.is_average, self.dtype = read_windows(axes), is_average, dtype.number
        self.state_bytes, self.reads_values = sizeof(Geometry), self.is_average
        self.loops = grt_pool_grads_for(simd_level(), self.dtype)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Geometry* pool = <Geometry*>call.state
        cdef Value images = call.inputs[0][0]
        cdef int rank = self.windows.rank
        cdef int64_t pooled[5]
        if self.is_average:
            images.rank = read_ints(call.inputs[0], images.dims)
        if images.rank != rank or checked_size(rank, images.dims) <= 0:
            return DECLINE
        if not measure_pool(pool, pooled, &self.windows, &images) or taps_of(pool) > INT32_MAX:
            return DECLINE
        for index in range(1, call.n_inputs):
            if call.inputs[index].rank != rank or not same_dims(call.inputs[index].dims, pooled, rank):
                return DECLINE
        set_result(call, 0, rank, images.dims)
        # Every band that a window touches searches all of it, so long work is not cut finer.
        cdef int64_t bands = min(pooled[0] * pool.z.length * pool.y.length, 4 * call.threads)
        share_work(call, call.inputs[1].size * min(taps_of(pool), 4096) // 2, bands)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Geometry* pool = <const Geometry*>call.state
        cdef int64_t height = pool.y.length, depth = pool.z.length
        cdef Span rows = span_of(call.outputs[0].dims[0] * depth * height, task.index, call.tasks[0])
        cdef Tensors tensors = Tensors(NULL, NULL, NULL, NULL)
        for slice_ in range(rows.start // height, parts_of(rows.stop, height)):
            picture, top = slice_ // depth, slice_ * height
            tensors.out = self.part_of(call.outputs[0], picture)
            tensors.grad = self.part_of(call.inputs[call.n_inputs - 1], picture)
            if not self.is_average:
                tensors.image = self.part_of(call.inputs[0], picture)
                if self.windows.rank == 5:
                    tensors.maxima = self.part_of(call.inputs[1], picture)
            self.loops.band(
                pool, &tensors, slice_ % depth, max(rows.start - top, 0),
                min(rows.stop - top, height), watch_of(call, task.thread),
            )
        return OK

    cdef inline void* part_of(self, const Value* batch, int64_t picture) noexcept nogil:
        return element(self.dtype, batch.data, picture * (batch.size // batch.dims[0]))
