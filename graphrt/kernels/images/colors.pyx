# simd: colors_simd.c
"""Colour spaces and adjustments of float32 images. Tasks share the pixels."""

from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport (
    DECLINE, OK, Call, Kernel, Span, Task, Value, set_result, share_work, simd_level, span_of,
)


cdef extern from "images/colors_simd.h" nogil:
    ctypedef struct Colors "grt_color_table":
        void (*change)(int, float, const float*, int64_t, float*) noexcept nogil

    const Colors* grt_colors_for(int level)


cdef class Recolor(Kernel):
    """Inputs: the images and, for an adjustment, its amount. colors_simd.h numbers the operations."""

    cdef int operation

    def __init__(self, int operation):
        self.operation = operation

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        if x.rank == 0 or x.dims[x.rank - 1] != 3:
            return DECLINE
        if call.n_inputs == 2 and (x.rank < 3 or call.inputs[1].rank != 0):
            return DECLINE
        set_result(call, 0, x.rank, x.dims).may_overwrite = 1
        share_work(call, x.size, x.size // 3)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Span mine = span_of(call.outputs[0].size // 3, task.index, call.tasks[0])
        cdef float amount = (<const float*>call.inputs[1].data)[0] if call.n_inputs == 2 else 0
        grt_colors_for(simd_level()).change(
            self.operation, amount, <const float*>call.inputs[0].data + 3 * mine.start,
            mine.stop - mine.start, <float*>call.outputs[0].data + 3 * mine.start,
        )
        return OK
