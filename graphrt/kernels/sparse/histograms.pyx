# cython: infer_types=True
"""Kernels that sort values into bins, and count them."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from graphrt.kernels.core.base cimport (
    DECLINE, FLOAT32, FLOAT64, INT32, MAX_RANK, OK, Call, Kernel, Span, Task, Value, int_at,
    set_result, share_work, span_of,
)
from graphrt.kernels.core.checks cimport checked_size, read_ints, same_dims, set_checked_result
from graphrt.kernels.sparse.splits cimport take_splits


ctypedef fused number:
    float
    double
    int32_t
    int64_t

ctypedef fused real:
    float
    double


cdef inline bint add_up(const Call* call, Span items, bint is_binary, number* bins, int64_t size) noexcept nogil:
    cdef Value values = call.inputs[0][0]  # a copy, which the stores below cannot alias
    cdef const number* weights = <const number*>call.inputs[2].data if call.inputs[2].size else NULL
    cdef int64_t i, value
    for i in range(items.start, items.stop):
        value = int_at(&values, i)
        if value < 0:
            return False
        if value < size:
            bins[value] = 1 if is_binary else bins[value] + (1 if weights == NULL else weights[i])
    return True


cdef class Bincount(Kernel):
    """Inputs: values, the number of bins, and weights or nothing. All values count into one row.

    A subclass has rows, which tasks share.
    """

    cdef bint is_binary

    def __init__(self, is_binary):
        self.is_binary = is_binary
        self.reads_values |= 0b10

    cdef int bind(self, Call* call) noexcept nogil:
        return self.bind_rows(call, 1, 1)

    cdef int bind_rows(self, Call* call, int rank, int64_t rows) noexcept nogil:
        values, weights = call.inputs[0], call.inputs[2]
        if weights.size and not (weights.rank == values.rank and same_dims(weights.dims, values.dims, values.rank)):
            return DECLINE
        cdef int64_t[2] dims = [rows, int_at(call.inputs[1], 0) if call.inputs[1].rank == 0 else -1]
        share_work(call, 2 * values.size + max(checked_size(2, dims), 0) * weights.itemsize // 32, rows)
        return set_checked_result(call, 0, rank, dims + 2 - rank)

    cdef Span items_of(self, const Call* call, int64_t row) noexcept nogil:
        return Span(0, call.inputs[0].size)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        out = call.outputs[0]
        mine = span_of(out.dims[0] if out.rank == 2 else 1, task.index, call.tasks[0])
        size = out.dims[out.rank - 1] * out.itemsize
        memset(out.data + mine.start * size, 0, (mine.stop - mine.start) * size)
        for row in range(mine.start, mine.stop):
            if not self.count(call, self.items_of(call, row), row):
                return DECLINE
        return OK

    cdef bint count(self, const Call* call, Span items, int64_t row) noexcept nogil:
        out = call.outputs[0]
        size = out.dims[out.rank - 1]
        if out.dtype == FLOAT32:
            return add_up(call, items, self.is_binary, <float*>out.data + row * size, size)
        if out.dtype == FLOAT64:
            return add_up(call, items, self.is_binary, <double*>out.data + row * size, size)
        if out.dtype == INT32:
            return add_up(call, items, self.is_binary, <int32_t*>out.data + row * size, size)
        return add_up(call, items, self.is_binary, <int64_t*>out.data + row * size, size)


cdef class DenseBincount(Bincount):
    cdef int bind(self, Call* call) noexcept nogil:
        values = call.inputs[0]
        if values.rank not in (1, 2):
            return DECLINE
        return self.bind_rows(call, values.rank, values.dims[0] if values.rank == 2 else 1)

    cdef Span items_of(self, const Call* call, int64_t row) noexcept nogil:
        width = call.inputs[0].dims[call.inputs[0].rank - 1]
        return Span(row * width, (row + 1) * width)


cdef class RaggedBincount(Bincount):
    """A fourth input is the row splits, of which the table has a copy."""

    def __cinit__(self):
        self.reads_values = 0b1000

    cdef int bind(self, Call* call) noexcept nogil:
        if not take_splits(call, call.inputs[3], call.inputs[0].size):
            return DECLINE
        return self.bind_rows(call, 2, call.inputs[3].size - 1)

    cdef Span items_of(self, const Call* call, int64_t row) noexcept nogil:
        return Span((<const int64_t*>call.table)[row], (<const int64_t*>call.table)[row + 1])


cdef class SparseBincount(Bincount):
    """Further inputs: the indices and the dense shape, which the state has. There is one task."""

    def __cinit__(self):
        self.reads_values, self.state_bytes = 0b10000, MAX_RANK * sizeof(int64_t)

    cdef int bind(self, Call* call) noexcept nogil:
        values, indices, dims = call.inputs[0], call.inputs[3], <int64_t*>call.state
        rank = read_ints(call.inputs[4], dims)
        if rank not in (1, 2) or values.rank != 1 or indices.rank != 2 or checked_size(rank, dims) < 0:
            return DECLINE
        if indices.dims[0] != values.size or indices.dims[1] != rank:
            return DECLINE
        status = self.bind_rows(call, rank, dims[0] if rank == 2 else 1)
        call.tasks[0] = 1
        return status

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        out, dims = call.outputs[0], <const int64_t*>call.state
        indices = <const int64_t*>call.inputs[3].data
        memset(out.data, 0, out.size * out.itemsize)
        for i in range(call.inputs[0].size):
            row, column = indices[i * out.rank], indices[(i + 1) * out.rank - 1]
            if not (0 <= row < dims[0] and 0 <= column < dims[out.rank - 1]):
                return DECLINE
            if not self.count(call, Span(i, i + 1), row if out.rank == 2 else 0):
                return DECLINE
        return OK


# How many of the rising `boundaries` are not above `x`. The search has no branch to mispredict.
cdef inline int32_t bucket_of(real x, const real* boundaries, int64_t count) noexcept nogil:
    cdef int64_t half, start = 0
    while count > 1:
        half = count // 2
        start += half * (not x < boundaries[start + half - 1])
        count -= half
    return <int32_t>(start + (count > 0 and not x < boundaries[start]))


cdef class Bucketize(Kernel):
    """`boundaries` are the bytes of float64s for such values, and else of float32s."""

    cdef bytes kept
    cdef const char* boundaries
    cdef int64_t count

    def __init__(self, bytes boundaries, count):
        self.kept, self.boundaries, self.count = boundaries, boundaries, count

    cdef int bind(self, Call* call) noexcept nogil:
        set_result(call, 0, call.inputs[0].rank, call.inputs[0].dims)
        share_work(call, 16 * call.inputs[0].size, call.inputs[0].size)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Value x = call.inputs[0][0]
        cdef float single
        mine, out = span_of(x.size, task.index, call.tasks[0]), <int32_t*>call.outputs[0].data
        for i in range(mine.start, mine.stop):
            if x.dtype == FLOAT64:
                out[i] = bucket_of((<double*>x.data)[i], <const double*>self.boundaries, self.count)
            else:
                single = (<const float*>x.data)[i] if x.dtype == FLOAT32 else <float>int_at(&x, i)
                out[i] = bucket_of(single, <const float*>self.boundaries, self.count)
        return OK
