"""The kernels of a sparse embedding lookup. A size that depends on data is found in `bind`.

`run` checks each index again before it writes by it, since a feed's owner may change it meanwhile.
"""

from libc.stdint cimport INT32_MAX, int64_t
from libc.string cimport memcpy, memset

from graphrt.kernels.core.base cimport (
    DECLINE, MAX_RANK, OK, Call, Kernel, Span, Task, Value, int_at, reserve_table,
    set_result,
)
from graphrt.kernels.core.checks cimport (
    checked_size, put_int, read_ints, read_reshaped, set_checked_result,
)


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
