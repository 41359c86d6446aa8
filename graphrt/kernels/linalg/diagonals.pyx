# cython: infer_types=True
"""Builds, reads, replaces and keeps bands of diagonals. ops/arrays/diagonals.py describes them.

Aliasing  An output of the shape of the input's matrices may be that input.
Threads   Split by row of the output.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from graphrt.kernels.core.base cimport (
    DECLINE, MAX_RANK, OK, Call, Kernel, Task, Value, int_at, set_result, share_work, span_of,
)
from graphrt.kernels.core.checks cimport checked_size, same_dims, set_checked_result


ctypedef struct Band:
    int64_t lower, upper  # the diagonals at its ends; 1 lies above the main one
    int64_t rows, columns
    int64_t count         # of diagonals
    int64_t longest
    int64_t lines         # rows of the output, over all its matrices


cdef class BandPart(Kernel):
    def __init__(self):
        self.state_bytes, self.reads_values = sizeof(Band), 0b110

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Band* b = <Band*>call.state
        cdef const Value* x = call.inputs[0]
        if x.rank < 2 or x.size == 0 or call.inputs[1].rank or call.inputs[2].rank:
            return DECLINE
        b.rows, b.columns = x.dims[x.rank - 2], x.dims[x.rank - 1]
        below, above = int_at(call.inputs[1], 0), int_at(call.inputs[2], 0)
        if below > b.rows or above > b.columns:
            return DECLINE
        b.lower, b.upper = -b.rows if below < 0 else -below, b.columns if above < 0 else above
        set_result(call, 0, x.rank, x.dims).may_overwrite = 1
        share_lines(b, call, x.size // b.columns, b.columns * x.itemsize // 16)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Band* b = <const Band*>call.state
        cdef int64_t size = call.inputs[0].itemsize, width = b.columns * size
        mine = span_of(b.lines, task.index, call.tasks[0])
        for line in range(mine.start, mine.stop):
            to, source = call.outputs[0].data + line * width, call.inputs[0].data + line * width
            start = min(max(line % b.rows + b.lower, 0), b.columns) * size
            stop = min(line % b.rows + b.upper + 1, b.columns) * size
            memset(to, 0, start)
            if to != source:
                memcpy(to + start, source + start, stop - start)
            memset(to + stop, 0, width - stop)
        return OK


cdef class _Packing(Kernel):
    """The arguments say whether short diagonals above and below the main one are padded first."""

    cdef bint pads_above, pads_below

    def __init__(self, bint pads_above, bint pads_below):
        self.pads_above, self.pads_below, self.state_bytes = pads_above, pads_below, sizeof(Band)
        self.reads_values = 0b100 if isinstance(self, SetDiag) else 0b10
        if isinstance(self, Diag):
            self.reads_values = 0b1110

    # Where the element of diagonal `k` in `row` is, or would be, among one matrix's packed ones.
    cdef inline int64_t place_of(self, const Band* b, int64_t k, int64_t row) noexcept nogil:
        cdef int64_t place = (b.upper - k) * b.longest + row + min(k, 0)
        if (k < 0 or self.pads_above) and (k > 0 or self.pads_below):
            place += b.longest - min(b.rows + min(k, 0), b.columns - max(k, 0))
        return place

    # Write the band into a task's rows of the output.
    cdef void spread(
        self, const Call* call, const Value* packed, int64_t start, int64_t stop
    ) noexcept nogil:
        cdef const Band* b = <const Band*>call.state
        cdef int64_t size = packed.itemsize, matrix = start // b.rows, row = start % b.rows, line, k
        for line in range(start, stop):
            to = call.outputs[0].data + (line * b.columns + row) * size
            source = packed.data + matrix * b.count * b.longest * size
            for k in range(max(b.lower, -row), min(b.upper + 1, b.columns - row)):
                copy_element(to + k * size, source + self.place_of(b, k, row) * size, size)
            row += 1
            if row == b.rows:
                matrix, row = matrix + 1, 0


cdef class Diag(_Packing):
    """Inputs: the diagonals; and perhaps k, the numbers of rows and columns, and the padding."""

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Band* b = <Band*>call.state
        cdef const Value* packed = call.inputs[0]
        cdef int64_t dims[MAX_RANK + 1]
        b.rows = b.columns = -1
        if call.n_inputs > 1:
            if call.inputs[2].rank or call.inputs[3].rank or call.inputs[4].rank:
                return DECLINE
            b.rows, b.columns = int_at(call.inputs[2], 0), int_at(call.inputs[3], 0)
        if not read_ends(b, call, 1) or packed.size == 0:
            return DECLINE
        cdef int batch = packed.rank - 1 - (b.count > 1)
        if batch < 0 or (b.count > 1 and packed.dims[batch] != b.count):
            return DECLINE
        b.longest = packed.dims[packed.rank - 1]
        rows, columns = b.longest - min(b.upper, 0), b.longest + max(b.lower, 0)
        if b.rows == -1 and b.columns == -1:
            b.rows = b.columns = max(rows, columns)
        b.rows, b.columns = rows if b.rows == -1 else b.rows, columns if b.columns == -1 else b.columns
        if min(b.rows - rows, b.columns - columns) != 0:
            return DECLINE
        memcpy(dims, packed.dims, batch * sizeof(int64_t))
        dims[batch], dims[batch + 1] = b.rows, b.columns
        if set_checked_result(call, 0, batch + 2, dims) != OK:
            return DECLINE
        share_lines(b, call, checked_size(batch + 1, dims), b.columns * packed.itemsize // 32 + b.count)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Band* b = <const Band*>call.state
        mine = span_of(b.lines, task.index, call.tasks[0])
        pad(call, 4, mine.start * b.columns, mine.stop * b.columns)
        self.spread(call, call.inputs[0], mine.start, mine.stop)
        return OK


cdef class SetDiag(_Packing):
    """Inputs: the matrices, the diagonals, and perhaps k."""

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Band* b = <Band*>call.state
        cdef const Value* x = call.inputs[0]
        cdef const Value* packed = call.inputs[1]
        cdef int64_t dims[MAX_RANK]
        cdef int rank = packed_shape(b, call, 2, dims)
        if rank != packed.rank or not same_dims(dims, packed.dims, rank):
            return DECLINE
        set_result(call, 0, x.rank, x.dims).may_overwrite = 1
        share_lines(b, call, x.size // b.columns, b.columns * x.itemsize // 16 + b.count)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Band* b = <const Band*>call.state
        cdef int64_t width = b.columns * call.inputs[0].itemsize
        mine = span_of(b.lines, task.index, call.tasks[0])
        to, source = call.outputs[0].data + mine.start * width, call.inputs[0].data + mine.start * width
        if to != source:
            memcpy(to, source, (mine.stop - mine.start) * width)
        self.spread(call, call.inputs[1], mine.start, mine.stop)
        return OK


cdef class DiagPart(_Packing):
    """Inputs: the matrices; and perhaps k and the padding."""

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Band* b = <Band*>call.state
        cdef int64_t dims[MAX_RANK]
        cdef int rank = packed_shape(b, call, 1, dims)
        if rank < 0 or (call.n_inputs > 1 and call.inputs[2].rank):
            return DECLINE
        set_result(call, 0, rank, dims)
        share_lines(b, call, checked_size(rank - 1, dims), 4 * b.longest)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Band* b = <const Band*>call.state
        cdef int64_t size = call.inputs[0].itemsize, line, row
        mine = span_of(b.lines, task.index, call.tasks[0])
        if b.count > 1:
            pad(call, 2, mine.start * b.longest, mine.stop * b.longest)
        for line in range(mine.start, mine.stop):
            matrix, k = line // b.count, b.upper - line % b.count
            place = matrix * b.count * b.longest + self.place_of(b, k, 0)
            for row in range(max(-k, 0), min(b.rows, b.columns - k)):
                source = call.inputs[0].data + ((matrix * b.rows + row) * b.columns + row + k) * size
                copy_element(call.outputs[0].data + (place + row) * size, source, size)
        return OK


# From the input at `position`, or the main diagonal if there is none. False if it names no band.
cdef bint read_ends(Band* b, const Call* call, int position) noexcept nogil:
    b.lower = b.upper = 0
    if position < call.n_inputs:
        k = call.inputs[position]
        if k.rank > 1 or not 1 <= k.size <= 2:
            return False
        b.lower, b.upper = int_at(k, 0), int_at(k, k.size - 1)
    b.count = b.upper - b.lower + 1
    return b.count > 0


# Write the shape of a band of input 0, and give its rank; or -1 if there is no such band.
cdef int packed_shape(Band* b, const Call* call, int position, int64_t* dims) noexcept nogil:
    cdef const Value* x = call.inputs[0]
    if x.rank < 2 or x.size == 0 or not read_ends(b, call, position):
        return -1
    b.rows, b.columns = x.dims[x.rank - 2], x.dims[x.rank - 1]
    if b.lower <= -b.rows or b.upper >= b.columns:
        return -1
    b.longest = min(b.rows + min(b.upper, 0), b.columns - max(b.lower, 0))
    cdef int rank = x.rank - (b.count == 1)
    memcpy(dims, x.dims, x.rank * sizeof(int64_t))
    dims[x.rank - 2] = b.count
    dims[rank - 1] = b.longest
    return rank


cdef void share_lines(Band* b, Call* call, int64_t lines, int64_t work_of_each) noexcept nogil:
    b.lines = lines
    share_work(call, lines * (work_of_each + 8), lines)


# Fill some of the output with the input at `position`, or with zeros if there is none.
cdef void pad(const Call* call, int position, int64_t start, int64_t stop) noexcept nogil:
    cdef int64_t size = call.outputs[0].itemsize, index
    cdef bint is_zero = True
    for index in range(size if position < call.n_inputs else 0):
        is_zero &= call.inputs[position].data[index] == 0
    if is_zero:
        memset(call.outputs[0].data + start * size, 0, (stop - start) * size)
        return
    for index in range(start, stop):
        copy_element(call.outputs[0].data + index * size, call.inputs[position].data, size)


cdef inline void copy_element(char* to, const char* source, int64_t size) noexcept nogil:
    if size == 4:
        memcpy(to, source, 4)
    elif size == 8:
        memcpy(to, source, 8)
    else:
        memcpy(to, source, size)
