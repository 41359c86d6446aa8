# cython: infer_types=True
"""Kernels that rearrange the entries of sparse tensors of any dtype.

`run` checks each index again before it writes by it, since a feed's owner may change it meanwhile.
"""

from libc.stdint cimport INT32_MAX, int64_t, uint8_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

from graphrt.kernels.core.base cimport (
    DECLINE, MAX_RANK, OK, Call, Kernel, Span, Task, Value, reserve_table, set_result,
)
from graphrt.kernels.core.checks cimport (
    checked_axis, checked_size, read_ints, read_reshaped, same_dims, set_checked_result,
)
from graphrt.kernels.core.resizing cimport resize_output
from graphrt.kernels.core.strings cimport String, put_bytes
from graphrt.kernels.sparse.filling cimport fill_with
from graphrt.kernels.sparse.places cimport has_coordinates, place_of, read_sparse


cdef inline void move_element(Value* out, int64_t place, const Value* values, int64_t entry) noexcept nogil:
    cdef int64_t size = values.itemsize
    put_bytes(<uint8_t*>out.data + place * size, String(<const uint8_t*>values.data + entry * size, size))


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
        cdef int rank = read_sparse(call.inputs, dense)
        if rank < 0 or call.inputs[3].rank != 0:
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
        cdef Span* free = <Span*>task.scratch  # each row's places that are not yet written
        cdef int64_t entry, row, axis, place = 0, rows = call.outputs[2].size
        cdef int64_t rank = call.inputs[2].size
        for row in range(rows):
            free[row] = Span(place, place + sizes[row])
            call.outputs[2].data[row] = sizes[row] == 0
            if sizes[row] == 0:
                memset(filled + place * rank, 0, rank * sizeof(int64_t))
                filled[place * rank] = row
                move_element(call.outputs[1], place, call.inputs[3], 0)
            place += max(sizes[row], 1)
        for entry in range(call.inputs[1].size):
            row = indices[entry * rank]
            if not 0 <= row < rows or free[row].start == free[row].stop:
                return DECLINE
            place = (<int64_t*>call.outputs[3].data)[entry] = free[row].start
            free[row].start += 1
            for axis in range(rank):
                filled[place * rank + axis] = indices[entry * rank + axis]
            move_element(call.outputs[1], place, call.inputs[1], entry)
        return OK


cdef class SparseToDense(Kernel):
    cdef bint needs_order

    def __init__(self, needs_order):
        self.reads_values, self.needs_order = 0b10, needs_order

    cdef int bind(self, Call* call) noexcept nogil:
        cdef int64_t[MAX_RANK] dims
        indices, values = call.inputs[0], call.inputs[2]
        rank = read_ints(call.inputs[1], dims)
        if indices.rank > 2 or rank < 1 or rank != (indices.dims[1] if indices.rank == 2 else 1):
            return DECLINE
        if call.inputs[3].rank or values.rank > 1 or (values.rank and values.size * rank != indices.size):
            return DECLINE
        return set_checked_result(call, 0, rank, dims)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Value indices = call.inputs[0][0], values = call.inputs[2][0], out = call.outputs[0][0]
        cdef int64_t last = -1
        fill_with(out.data, out.size, call.inputs[3].data, out.itemsize)
        for entry in range(indices.size // out.rank):
            place = place_of(&indices, entry, out.rank, out.dims)
            if place <= last:
                return DECLINE
            move_element(&out, place, &values, entry * values.rank)
            last = place if self.needs_order else -1
        return OK


ctypedef struct Entry:
    int64_t place
    int64_t part
    int64_t number


cdef int compare_entries(const void* a, const void* b) noexcept nogil:
    cdef Entry x = (<const Entry*>a)[0], y = (<const Entry*>b)[0]
    if x.place != y.place:
        return -1 if x.place < y.place else 1
    return -1 if x.number < y.number else 1


cdef class SparseConcat(Kernel):
    """Inputs: the indices, values and shape of each tensor in turn. The entries come out in
    row-major order, so with one tensor and no third output this is SparseReorder.

    The table has the result's shape, then each tensor's.
    """

    cdef int64_t axis

    def __init__(self, axis):
        self.reads_values, self.axis = ~<unsigned long long>0, axis

    cdef int bind(self, Call* call) noexcept nogil:
        cdef int64_t[2] parts = [0, call.inputs[2].size]
        dims = <int64_t*>reserve_table(call, (1 + call.n_inputs // 3) * MAX_RANK * sizeof(int64_t))
        rank = read_sparse(call.inputs, dims) if dims != NULL else -1
        axis = checked_axis(self.axis, rank)
        if axis < 0:
            return DECLINE
        cdef int64_t total = 0
        for part in range(call.n_inputs // 3):
            own = dims + (1 + part) * MAX_RANK
            if read_sparse(call.inputs + 3 * part, own) != rank:
                return DECLINE
            dims[axis] = own[axis]
            if not same_dims(dims, own, rank):
                return DECLINE
            total, parts[0] = total + own[axis], parts[0] + call.inputs[3 * part + 1].size
        dims[axis] = total
        set_result(call, 0, 2, parts)
        set_result(call, 1, 1, parts)
        if call.n_outputs == 3:
            set_result(call, 2, 1, parts + 1)
        call.scratch_bytes = parts[0] * sizeof(Entry)
        return OK if checked_size(rank, dims) >= 0 else DECLINE

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Entry* entries = <Entry*>task.scratch
        cdef int64_t count = 0, start = 0, place
        cdef bint is_sorted = True
        cdef int rank = <int>call.inputs[2].size, axis = checked_axis(self.axis, rank)
        dims, out = <const int64_t*>call.table, <int64_t*>call.outputs[0].data
        for part in range(call.n_inputs // 3):
            own, given = dims + (1 + part) * MAX_RANK, <const int64_t*>call.inputs[3 * part].data
            for number in range(call.inputs[3 * part + 1].size):
                place = 0
                for k in range(rank):
                    index = given[number * rank + k]
                    if not 0 <= index < own[k]:
                        return DECLINE
                    place = place * dims[k] + index + (start if k == axis else 0)
                is_sorted &= count == 0 or entries[count - 1].place <= place
                entries[count] = Entry(place, part, number)
                count += 1
            start += own[axis]
        if not is_sorted:
            qsort(entries, count, sizeof(Entry), compare_entries)
        for i in range(count):
            move_element(call.outputs[1], i, call.inputs[3 * entries[i].part + 1], entries[i].number)
            place = entries[i].place
            for k in range(rank - 1, 0, -1):
                out[i * rank + k], place = place % dims[k], place // dims[k]
            out[i * rank] = place
        if call.n_outputs == 3:
            memcpy(call.outputs[2].data, dims, rank * sizeof(int64_t))
        return OK


ctypedef struct Box:
    int64_t dims[MAX_RANK]
    int64_t start[MAX_RANK]
    int64_t size[MAX_RANK]


cdef class SparseSlice(Kernel):
    """The scratch has the numbers of the entries that are kept."""

    def __cinit__(self):
        self.reads_values, self.state_bytes = 0b11100, sizeof(Box)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Box* box = <Box*>call.state
        cdef int64_t rank = read_sparse(call.inputs, box.dims)
        if rank < 0 or not read_ints(call.inputs[3], box.start) == read_ints(call.inputs[4], box.size) == rank:
            return DECLINE
        for axis in range(rank):
            if min(box.start[axis], box.size[axis]) < 0:
                return DECLINE
        set_result(call, 2, 1, &rank)
        call.scratch_bytes = call.inputs[1].size * sizeof(int64_t)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Box* box = <const Box*>call.state
        cdef int64_t[2] dims = [0, call.inputs[2].size]
        cdef bint is_inside
        indices, kept, rank = <const int64_t*>call.inputs[0].data, <int64_t*>task.scratch, dims[1]
        for entry in range(call.inputs[1].size):
            is_inside = True
            for axis in range(rank):
                index = indices[entry * rank + axis]
                is_inside &= index >= box.start[axis] and index - box.start[axis] < box.size[axis]
            kept[dims[0]] = entry
            dims[0] += is_inside
        if not (resize_output(call, 0, 2, dims) and resize_output(call, 1, 1, dims)):
            return DECLINE
        moved, shape = <int64_t*>call.outputs[0].data, <int64_t*>call.outputs[2].data
        for entry in range(dims[0]):
            move_element(call.outputs[1], entry, call.inputs[1], kept[entry])
            for axis in range(rank):
                moved[entry * rank + axis] = indices[kept[entry] * rank + axis] - box.start[axis]
        for axis in range(rank):
            shape[axis] = min(max(box.dims[axis] - box.start[axis], 0), box.size[axis])
        return OK
