"""The kernels of a sparse embedding lookup. A size that depends on data is found in `bind`.

`run` checks each index again before it writes by it, since a feed's owner may change it meanwhile.
"""

from libc.math cimport sqrt
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from graphrt.kernels.core.base cimport (
    DECLINE, FLOAT32, MAX_RANK, OK, Call, Kernel, Span, Task, Value, int_at, reserve_table,
    set_result, share_work, span_of,
)
from graphrt.kernels.core.checks cimport (
    checked_size, put_int, read_ints, read_reshaped, set_checked_result,
)


ctypedef fused real:
    float
    double


cdef inline bint has_coordinates(const Value* indices, const Value* dense_shape) noexcept nogil:
    return indices.rank == 2 and dense_shape.rank == 1 and 0 < indices.dims[1] == dense_shape.size


ctypedef struct Shapes:
    int64_t old[MAX_RANK]
    int64_t new[MAX_RANK]


cdef class SparseReshape(Kernel):
    def __cinit__(self):
        self.reads_values = 0b110
        self.state_bytes = sizeof(Shapes)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Shapes* shapes = <Shapes*>call.state
        cdef int old_rank = read_ints(call.inputs[1], shapes.old)
        if old_rank < 0 or not has_coordinates(call.inputs[0], call.inputs[1]):
            return DECLINE
        cdef int64_t size = checked_size(old_rank, shapes.old)
        cdef int new_rank = read_reshaped(call.inputs[2], size, shapes.new)
        cdef int64_t[2] dims = [call.inputs[0].dims[0], new_rank]
        if new_rank < 1:
            return DECLINE
        set_result(call, 0, 2, dims)
        set_result(call, 1, 1, &dims[1])
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Shapes shapes = (<const Shapes*>call.state)[0]
        cdef const int64_t* given = <const int64_t*>call.inputs[0].data
        cdef int64_t* moved = <int64_t*>call.outputs[0].data
        cdef int64_t _, axis, place, old_rank = call.inputs[1].size, new_rank = call.outputs[1].size
        memcpy(call.outputs[1].data, shapes.new, new_rank * sizeof(int64_t))
        for _ in range(call.inputs[0].dims[0]):
            place = 0
            for axis in range(old_rank):
                if not 0 <= given[axis] < shapes.old[axis]:
                    return DECLINE
                place = place * shapes.old[axis] + given[axis]
            for axis in range(new_rank - 1, 0, -1):
                place, moved[axis] = place // shapes.new[axis], place % shapes.new[axis]
            moved[0] = place
            given, moved = given + old_rank, moved + new_rank
        return OK


cdef class SparseFillEmptyRows(Kernel):
    """The table has the number of entries in each row."""

    def __cinit__(self):
        self.reads_values = 0b101

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* indices = call.inputs[0]
        cdef int64_t[MAX_RANK] dense
        cdef int64_t entry, row, count = call.inputs[1].size
        cdef int rank = read_ints(call.inputs[2], dense)
        if rank < 0 or not has_coordinates(indices, call.inputs[2]) or indices.dims[0] != count:
            return DECLINE
        if call.inputs[1].rank != 1 or call.inputs[3].rank != 0 or checked_size(rank, dense) < 0:
            return DECLINE
        if dense[0] > INT32_MAX or not reserve_table(call, dense[0] * sizeof(int64_t)):
            return DECLINE
        cdef int64_t* sizes = <int64_t*>memset(call.table, 0, dense[0] * sizeof(int64_t))
        cdef int64_t[2] dims = [dense[0], rank]
        for entry in range(count):
            row = (<const int64_t*>indices.data)[entry * rank]
            if not 0 <= row < dense[0]:
                return DECLINE
            dims[0] += sizes[row] > 0
            sizes[row] += 1
        set_result(call, 0, 2, dims)
        set_result(call, 1, 1, dims)
        set_result(call, 2, 1, dense)
        set_result(call, 3, 1, &count)
        call.scratch_bytes = dense[0] * sizeof(Span)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const int64_t* sizes = <const int64_t*>call.table
        cdef const int64_t* indices = <const int64_t*>call.inputs[0].data
        cdef int64_t* filled = <int64_t*>call.outputs[0].data
        cdef char* values = call.outputs[1].data
        cdef Span* free = <Span*>task.scratch  # each row's places that are not yet written
        cdef int64_t entry, row, axis, place = 0, rows = call.outputs[2].size
        cdef int64_t rank = call.inputs[2].size, itemsize = call.inputs[1].itemsize
        for row in range(rows):
            free[row] = Span(place, place + sizes[row])
            call.outputs[2].data[row] = sizes[row] == 0
            if sizes[row] == 0:
                memset(filled + place * rank, 0, rank * sizeof(int64_t))
                filled[place * rank] = row
                memcpy(values + place * itemsize, call.inputs[3].data, itemsize)
            place += max(sizes[row], 1)
        for entry in range(call.inputs[1].size):
            row = indices[entry * rank]
            if not 0 <= row < rows or free[row].start == free[row].stop:
                return DECLINE
            place = (<int64_t*>call.outputs[3].data)[entry] = free[row].start
            free[row].start += 1
            for axis in range(rank):
                filled[place * rank + axis] = indices[entry * rank + axis]
            memcpy(values + place * itemsize, call.inputs[1].data + entry * itemsize, itemsize)
        return OK


cdef class Unique(Kernel):
    """Of int32 or int64. The table has the distinct values, each element's number among them, and
    an open hash table of those numbers.
    """

    def __cinit__(self):
        self.reads_values = 0b1

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Value x = call.inputs[0][0]
        cdef int64_t position, value, count = 0
        cdef uint64_t slot, bits = 4
        if x.rank != 1 or x.size > INT32_MAX:
            return DECLINE
        while <int64_t>1 << bits < 2 * x.size:
            bits += 1
        if not reserve_table(call, 12 * x.size + (<size_t>4 << bits)):
            return DECLINE
        cdef int64_t* distinct = <int64_t*>call.table
        cdef int32_t* numbers = <int32_t*>(distinct + x.size)
        cdef int32_t* slots = <int32_t*>memset(numbers + x.size, -1, <size_t>4 << bits)
        for position in range(x.size):
            value = int_at(&x, position)
            slot = <uint64_t>value * 0x9E3779B97F4A7C15ULL >> (64 - bits)
            while slots[slot] >= 0 and distinct[slots[slot]] != value:
                slot = (slot + 1) & ((<uint64_t>1 << bits) - 1)
            if slots[slot] < 0:
                slots[slot], distinct[count] = <int32_t>count, value
                count += 1
            numbers[position] = slots[slot]
        set_result(call, 0, 1, &count)
        set_result(call, 1, 1, x.dims)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const int64_t* distinct = <const int64_t*>call.table
        cdef int64_t position, size = call.inputs[0].size
        for position in range(call.outputs[0].size):
            put_int(call.outputs[0], position, distinct[position])
        for position in range(size):
            put_int(call.outputs[1], position, (<const int32_t*>(distinct + size))[position])
        return OK


cdef class Bincount(Kernel):
    """Into int32 or int64 bins, without weights."""

    def __cinit__(self):
        self.reads_values = 0b10

    cdef int bind(self, Call* call) noexcept nogil:
        if call.inputs[1].rank != 0 or call.inputs[2].size != 0:
            return DECLINE
        cdef int64_t size = int_at(call.inputs[1], 0)
        return set_checked_result(call, 0, 1, &size)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Value* bins = call.outputs[0]
        cdef int64_t position, value
        memset(bins.data, 0, bins.size * bins.itemsize)
        for position in range(call.inputs[0].size):
            value = int_at(call.inputs[0], position)
            if value < 0:
                return DECLINE
            if value < bins.size:
                put_int(bins, value, int_at(bins, value) + 1)
        return OK


cdef int64_t first_at_least(const Value* ascending, int64_t least) noexcept nogil:
    cdef int64_t middle, start = 0, stop = ascending.size
    while start < stop:
        middle = (start + stop) // 2
        if int_at(ascending, middle) < least:
            start = middle + 1
        else:
            stop = middle
    return start


cdef enum Divisor:
    ONE
    COUNT
    ROOT_OF_COUNT


cdef int sum_segments(const Call* call, Span mine, Divisor kind, real* out) noexcept nogil:
    cdef const Value* data = call.inputs[0]
    cdef const Value* ids = call.inputs[2]
    cdef int64_t segment, index, column, first, width = data.size // data.dims[0]
    cdef int64_t position = first_at_least(ids, mine.start)
    cdef const real* row
    cdef real divisor
    out += mine.start * width
    memset(out, 0, (mine.stop - mine.start) * width * sizeof(real))
    for segment in range(mine.start, mine.stop):
        first = position
        while position < ids.size and int_at(ids, position) == segment:
            index = int_at(call.inputs[1], position)
            if not 0 <= index < data.dims[0]:
                return DECLINE
            row = <const real*>data.data + index * width
            for column in range(width):
                out[column] += row[column]
            position += 1
        if kind != ONE and position > first:
            divisor = <real>(position - first if kind == COUNT else sqrt(position - first))
            for column in range(width):
                out[column] /= divisor
        out += width
    return OK


cdef class SparseSegments(Kernel):
    """Inputs: float32 or float64 data, indices, segment_ids. Tasks share the segments."""

    cdef Divisor divisor

    def __init__(self, reduction):
        self.reads_values = 0b100
        self.divisor = {"Sum": ONE, "Mean": COUNT, "SqrtN": ROOT_OF_COUNT}[reduction]

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* data = call.inputs[0]
        cdef const Value* ids = call.inputs[2]
        cdef int64_t position, last = 0
        if data.rank == 0 or data.size == 0 or ids.rank != 1 or call.inputs[1].rank != 1:
            return DECLINE
        if call.inputs[1].size != ids.size:
            return DECLINE
        for position in range(ids.size):
            if not last <= int_at(ids, position) < INT32_MAX:
                return DECLINE
            last = int_at(ids, position)
        cdef int64_t* dims = set_result(call, 0, data.rank, data.dims).dims
        dims[0] = last + (ids.size > 0)
        share_work(call, ids.size * (4 + data.size // data.dims[0] // 4), dims[0])
        return set_checked_result(call, 0, data.rank, dims)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Value* out = call.outputs[0]
        cdef Span mine = span_of(out.dims[0], task.index, call.tasks[0])
        if out.dtype == FLOAT32:
            return sum_segments(call, mine, self.divisor, <float*>out.data)
        return sum_segments(call, mine, self.divisor, <double*>out.data)
