"""Softmax and layer norm, of float32."""
# simd: normalize_simd.c
#
# Layout    The last axes form contiguous rows.
# Aliasing  The output may be the input.
# Threads   Split by row, so the result is the same for any team.

from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport (
    DECLINE, OK, Call, Kernel, Span, Task, Value, set_result, share_work, simd_level, span_of
)


cdef extern from "reducing/normalize_simd.h" nogil:
    ctypedef struct Norm "grt_norm":
        const float* scale
        const float* offset
        float epsilon
        bint is_centered

    ctypedef struct Functions "grt_normalize_table":
        void (*softmax)(float*, const float*, int64_t, int64_t) noexcept nogil
        void (*log_softmax)(float*, const float*, int64_t, int64_t) noexcept nogil
        void (*layer_norm)(float*, const float*, int64_t, int64_t, const Norm*) noexcept nogil

    const Functions* grt_normalize_for(int level)


cdef const Functions* functions = grt_normalize_for(simd_level())


ctypedef struct Rows:
    float* out
    const float* x
    int64_t count


cdef void bind_rows(Call* call, int64_t width, int64_t cycles_per_8) noexcept nogil:
    cdef const Value* x = call.inputs[0]
    cdef int64_t rows = x.size // width if x.size else 0
    set_result(call, 0, x.rank, x.dims).may_overwrite = 1
    share_work(call, x.size * cycles_per_8 // 8 + 30 * rows, rows)


cdef Rows rows_of_task(const Call* call, const Task* task, int64_t width) noexcept nogil:
    cdef Span mine = span_of(call.inputs[0].size // width, task.index, call.tasks[0])
    return Rows(
        <float*>call.outputs[0].data + mine.start * width,
        <const float*>call.inputs[0].data + mine.start * width,
        mine.stop - mine.start,
    )


cdef class Softmax(Kernel):
    cdef bint is_log

    def __init__(self, bint is_log):
        self.is_log = is_log

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        if x.rank < 1:
            return DECLINE
        bind_rows(call, x.dims[x.rank - 1], 12)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef int64_t width = call.inputs[0].dims[call.inputs[0].rank - 1]
        cdef Rows rows = rows_of_task(call, task, width)
        if self.is_log:
            functions.log_softmax(rows.out, rows.x, rows.count, width)
        else:
            functions.softmax(rows.out, rows.x, rows.count, width)
        return OK


cdef class LayerNorm(Kernel):
    """`scale` and `offset` have the shape of the input's last axes, which are normalized.

    A second and third input are only checked to have an element for each row.
    """

    cdef const float[::1] scale
    cdef const float[::1] offset
    cdef Norm norm
    cdef int rank
    cdef int64_t dims[8]

    def __init__(self, scale, offset, float epsilon, bint is_centered):
        self.scale, self.offset, self.rank = scale.ravel(), offset.ravel(), scale.ndim
        self.norm = Norm(&self.scale[0], &self.offset[0], epsilon, is_centered)
        for axis, size in enumerate(scale.shape[:8]):
            self.dims[axis] = size

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef int axis, position
        if x.rank < self.rank:
            return DECLINE
        for axis in range(self.rank):
            if x.dims[x.rank - self.rank + axis] != self.dims[axis]:
                return DECLINE
        for position in range(1, min(call.n_inputs, 3)):
            if call.inputs[position].size * self.scale.shape[0] != x.size:
                return DECLINE
        bind_rows(call, self.scale.shape[0], 5)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Rows rows = rows_of_task(call, task, self.scale.shape[0])
        functions.layer_norm(rows.out, rows.x, rows.count, self.scale.shape[0], &self.norm)
        return OK
