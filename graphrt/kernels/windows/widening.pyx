# cython: infer_types=True
"""Runs a float32 kernel on float16 or bfloat16 tensors."""

from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport (
    DECLINE, FLOAT32, OK, Call, Kernel, Span, Task, Value, span_of,
)
from graphrt.kernels.core.checks cimport checked_size
from graphrt.kernels.products.epilogues cimport Epilogue, no_epilogue
from graphrt.kernels.products.gemm cimport Gemm, Matrix, gemm_table, parts_of, round_up, take


cdef enum:
    MOST_TENSORS = 12
    TASK_ELEMENTS = 1 << 16


cdef const Gemm* gemm = gemm_table(FLOAT32)


cdef class Widened(Kernel):
    """A phase before those of `kernel` widens whole inputs, and one after them narrows outputs.

    `are_narrow` tells of each input and then each output. `kernel` must give no views.
    """

    cdef Kernel kernel
    cdef bint are_narrow[MOST_TENSORS]

    def __init__(self, Kernel kernel, are_narrow):
        cdef int index
        if len(are_narrow) > MOST_TENSORS:
            raise ValueError("too many tensors")
        self.kernel, self.reads_values = kernel, kernel.reads_values
        self.state_bytes = kernel.state_bytes
        for index, is_narrow in enumerate(are_narrow):
            self.are_narrow[index] = is_narrow

    cdef int bind(self, Call* call) noexcept nogil:
        cdef int64_t size, total = 0
        if self.kernel.bind(call) != OK:
            return DECLINE
        for index in range(call.n_inputs + call.n_outputs):
            if index < call.n_inputs:
                size = call.inputs[index].size
            else:
                result = &call.results[index - call.n_inputs]
                size, result.may_overwrite = checked_size(result.rank, result.dims), 0
            total += round_up(size, 16) * self.are_narrow[index]
        for phase in range(call.phases, 0, -1):
            call.tasks[phase] = call.tasks[phase - 1]
        call.tasks[0] = call.tasks[call.phases + 1] = parts_of(total, TASK_ELEMENTS)
        call.phases += 2
        call.work += total // 4
        call.shared_bytes += total * sizeof(float)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Value wide[MOST_TENSORS]
        cdef Value* tensors[MOST_TENSORS]
        cdef Call inner = call[0]
        cdef bint is_input
        for index in range(call.n_inputs + call.n_outputs):
            is_input = index < call.n_inputs
            given = call.inputs[index] if is_input else call.outputs[index - call.n_inputs]
            tensors[index] = &wide[index] if self.are_narrow[index] else given
            if not self.are_narrow[index]:
                continue
            wide[index] = given[0]
            wide[index].dtype, wide[index].itemsize = FLOAT32, sizeof(float)
            wide[index].data = <char*>take(&inner.shared, given.size * sizeof(float))
            if task.phase == (0 if is_input else call.phases - 1):
                convert(given, <float*>wide[index].data, is_input, task.index, call.tasks[0])
        if task.phase == 0 or task.phase == call.phases - 1:
            return OK
        inner.inputs, inner.outputs, inner.phases = tensors, &tensors[call.n_inputs], call.phases - 2
        for phase in range(inner.phases):
            inner.tasks[phase] = call.tasks[phase + 1]
        cdef Task own = task[0]
        own.phase -= 1
        return self.kernel.run(&inner, &own)


cdef void convert(Value* narrow, float* wide, bint widens, int64_t part, int64_t parts) noexcept nogil:
    cdef Span mine = span_of(narrow.size, part, parts)
    cdef int64_t count = mine.stop - mine.start
    cdef char* data = narrow.data + mine.start * narrow.itemsize
    cdef Matrix row = Matrix(data, narrow.dtype, 0, 0, 1)
    cdef Epilogue plain = no_epilogue(narrow.dtype)
    if widens:
        gemm.gather(wide + mine.start, 0, &row, 1, count)
    else:
        gemm.apply_epilogue(&plain, data, count, wide + mine.start, 1, count)
