"""Softmax and layer norm. Narrow floats are widened a few rows at a time."""
# simd: normalize_simd.c (float32 float64)
#
# Layout    The last axes form contiguous rows.
# Aliasing  The output may be the input.
# Threads   Split by row, so the result is the same for any team.

from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport (
    DECLINE, OK, Call, Kernel, Span, Task, Value, set_result, share_work, simd_level,
    span_of,
)


cdef extern from "reducing/normalize_simd.h" nogil:
    enum:
        WIDENED_ELEMENTS "GRT_WIDENED_ELEMENTS"

    ctypedef struct Norm "grt_norm":
        const void* scale
        const void* offset
        double epsilon
        bint is_centered

    ctypedef void (*Function "grt_rows_function")(
        void*, const void*, int64_t, int64_t, const Norm*
    ) noexcept nogil

    ctypedef struct Functions "grt_normalize_table":
        Function softmax, log_softmax, layer_norm
        void (*apply)(
            Function, int, void*, const void*, int64_t, int64_t, const Norm*, void*
        ) noexcept nogil

    const Functions* grt_normalize_for(int level, int dtype)


cdef class ByRows(Kernel):
    cdef const Functions* functions
    cdef Function function
    cdef Norm norm

    def __init__(self, dtype):
        self.state_bytes = sizeof(int64_t)  # the width
        self.functions = grt_normalize_for(simd_level(), dtype.number)

    cdef int bind_rows(self, Call* call, int64_t width, int64_t cycles_per_8) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef int64_t rows = x.size // width if x.size else 0
        (<int64_t*>call.state)[0] = width
        if rows and x.itemsize < 4:
            call.scratch_bytes = 4 * max(width, WIDENED_ELEMENTS)
        set_result(call, 0, x.rank, x.dims).may_overwrite = 1
        share_work(call, x.size * cycles_per_8 // (4 if x.itemsize == 8 else 8) + 30 * rows, rows)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef int64_t width = (<const int64_t*>call.state)[0]
        cdef Span mine = span_of(x.size // width, task.index, call.tasks[0])
        cdef int64_t start = mine.start * width * x.itemsize
        self.functions.apply(
            self.function, x.dtype, call.outputs[0].data + start, x.data + start,
            mine.stop - mine.start, width, &self.norm, task.scratch,
        )
        return OK


cdef class Softmax(ByRows):
    def __init__(self, dtype, bint is_log):
        super().__init__(dtype)
        self.function = self.functions.log_softmax if is_log else self.functions.softmax

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        return DECLINE if x.rank < 1 else self.bind_rows(call, x.dims[x.rank - 1], 12)


cdef class LayerNorm(ByRows):
    """`scale` and `offset` have the computed dtype, and the shape of the axes that are normalized.

    Those are the input's last. A second and third input are only checked to have an element for
    each row.
    """

    cdef const unsigned char[::1] scale
    cdef const unsigned char[::1] offset
    cdef int rank
    cdef int64_t width
    cdef int64_t dims[8]

    def __init__(self, dtype, scale, offset, double epsilon, bint is_centered):
        super().__init__(dtype)
        self.function = self.functions.layer_norm
        self.scale, self.offset = scale.ravel().view("B"), offset.ravel().view("B")
        self.norm = Norm(&self.scale[0], &self.offset[0], epsilon, is_centered)
        self.rank, self.width = scale.ndim, scale.size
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
            if call.inputs[position].size * self.width != x.size:
                return DECLINE
        return self.bind_rows(call, self.width, 5)
