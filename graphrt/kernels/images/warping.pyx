# simd: warp_simd.c
"""Projective transforms of images in uint8, float32 or a narrow float. Tasks share the pixels."""

from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport (
    DECLINE, OK, Call, Kernel, Span, Task, Value, int_at, share_work, simd_level, span_of,
)
from graphrt.kernels.core.checks cimport checked_size, set_checked_result, size_of


cdef extern from "images/warp_simd.h" nogil:
    ctypedef struct Warp "grt_warp":
        int dtype, itemsize, is_bilinear, fill_mode
        float fill
        int64_t height, width, channels, columns
        const float* transform
        const char* image
        const char* end

    ctypedef struct Warps "grt_warp_table":
        void (*warp)(const Warp*, int64_t, int64_t, char*, char*) noexcept nogil

    const Warps* grt_warps_for(int level)
    int64_t grt_warp_part_bytes(int64_t channels)


cdef class Project(Kernel):
    """Inputs: images, transforms, a size and perhaps a fill value. warp_simd.h numbers the modes."""

    cdef bint is_bilinear
    cdef int fill_mode

    def __init__(self, bint is_bilinear, int fill_mode):
        self.is_bilinear, self.fill_mode, self.reads_values = is_bilinear, fill_mode, 1 << 2

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef const Value* transforms = call.inputs[1]
        cdef const Value* size = call.inputs[2]
        if x.rank != 4 or x.size == 0 or size.rank != 1 or size.size != 2:
            return DECLINE
        if transforms.rank != 2 or transforms.dims[1] != 8 or transforms.dims[0] not in (1, x.dims[0]):
            return DECLINE
        if (call.n_inputs == 4 and call.inputs[3].rank != 0) or size_of(x.dims, 1, 4) * x.itemsize >> 31:
            return DECLINE
        cdef int64_t[4] dims = [x.dims[0], int_at(size, 0), int_at(size, 1), x.dims[3]]
        if min(dims[1], dims[2]) < 1 or max(dims[1], dims[2], x.dims[1], x.dims[2]) >> 23:
            return DECLINE
        if set_checked_result(call, 0, 4, dims) != OK:
            return DECLINE
        cdef int64_t pixels = checked_size(3, dims)
        call.scratch_bytes = 9 * grt_warp_part_bytes(dims[3])
        share_work(call, pixels * (4 + dims[3]) * (1 + self.is_bilinear), pixels)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef const Value* out = call.outputs[0]
        cdef int64_t area = out.dims[1] * out.dims[2], image, count
        cdef Span mine = span_of(out.dims[0] * area, task.index, call.tasks[0])
        cdef Warp warp
        warp.dtype, warp.itemsize = x.dtype, x.itemsize
        warp.is_bilinear, warp.fill_mode = self.is_bilinear, self.fill_mode
        warp.height, warp.width, warp.channels = x.dims[1], x.dims[2], x.dims[3]
        warp.columns, warp.end = out.dims[2], x.data + x.size * x.itemsize
        warp.fill = (<const float*>call.inputs[3].data)[0] if call.n_inputs == 4 else 0
        if x.itemsize == 1 and not 0 <= warp.fill < 256:
            return DECLINE
        while mine.start < mine.stop:
            image = mine.start // area
            count = min(mine.stop, (image + 1) * area) - mine.start
            warp.image = x.data + image * size_of(x.dims, 1, 4) * x.itemsize
            warp.transform = <const float*>call.inputs[1].data + 8 * (image % call.inputs[1].dims[0])
            grt_warps_for(simd_level()).warp(
                &warp, mine.start % area, count, task.scratch,
                out.data + mine.start * x.dims[3] * x.itemsize,
            )
            mine.start += count
        return OK
