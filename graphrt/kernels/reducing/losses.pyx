# cython: infer_types=True
# simd: losses_simd.c
"""Losses in float32. Their outputs overlap no input."""

from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport (
    DECLINE, OK, Call, Kernel, Span, Task, Value, int_at, set_result, share_work, simd_level,
    span_of,
)
from graphrt.kernels.core.checks cimport same_dims
from graphrt.kernels.core.partials cimport count_parts


cdef extern from "reducing/losses_simd.h" nogil:
    ctypedef struct Losses "grt_losses_table":
        float (*dense)(const float*, const float*, int64_t, float*) noexcept nogil
        float (*sparse)(const float*, int64_t, int64_t, float*) noexcept nogil
        double (*sum_squares)(const float*, int64_t) noexcept nogil

    const Losses* grt_losses_for(int level)


cdef const Losses* losses = grt_losses_for(simd_level())


cdef class CrossEntropy(Kernel):
    """Inputs: logits, and labels of their shape or, if `is_sparse`, a class for each row.

    Threads   Split by row.
    """

    cdef bint is_sparse

    def __init__(self, bint is_sparse):
        self.is_sparse = is_sparse

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* logits = call.inputs[0]
        cdef const Value* labels = call.inputs[1]
        if logits.rank != 2 or logits.dims[1] == 0 or labels.rank != 2 - self.is_sparse:
            return DECLINE
        if not same_dims(logits.dims, labels.dims, labels.rank):
            return DECLINE
        set_result(call, 0, 1, logits.dims)
        set_result(call, 1, 2, logits.dims)
        share_work(call, logits.dims[0] * (2 * logits.dims[1] + 50), logits.dims[0])
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef int64_t classes = call.inputs[0].dims[1]
        cdef Span rows = span_of(call.inputs[0].dims[0], task.index, call.tasks[0])
        cdef float* loss = <float*>call.outputs[0].data
        for row in range(rows.start, rows.stop):
            logits = <const float*>call.inputs[0].data + row * classes
            grad = <float*>call.outputs[1].data + row * classes
            if not self.is_sparse:
                labels = <const float*>call.inputs[1].data + row * classes
                loss[row] = losses.dense(logits, labels, classes, grad)
                continue
            label = int_at(call.inputs[1], row)
            if not 0 <= label < classes:
                return DECLINE
            loss[row] = losses.sparse(logits, label, classes, grad)
        return OK


cdef class L2Loss(Kernel):
    """Tasks sum parts of the input (see partials.pxd), and a second phase adds those up."""

    cdef int bind(self, Call* call) noexcept nogil:
        call.work = call.inputs[0].size // 4
        call.phases, call.tasks[1] = 2, 1
        call.tasks[0] = count_parts(call.work, call.inputs[0].size, 1)
        call.shared_bytes = call.tasks[0] * sizeof(double)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const float* x = <const float*>call.inputs[0].data
        cdef Span mine = span_of(call.inputs[0].size, task.index, call.tasks[0])
        cdef double* sums = <double*>call.shared
        if task.phase == 0:
            sums[task.index] = losses.sum_squares(x + mine.start, mine.stop - mine.start)
            return OK
        for part in range(1, call.tasks[0]):
            sums[0] += sums[part]
        (<float*>call.outputs[0].data)[0] = <float>sums[0] / 2
        return OK
