# cython: infer_types=True
"""Kernels on sparse tensors of any dtype. A size that depends on data is found in `bind`.

`run` checks each index again before it writes by it, since a feed's owner may change it meanwhile.
"""

from libc.stdint cimport INT32_MAX, int64_t, uint8_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

from graphrt.kernels.core.base cimport (
    DECLINE, FLOAT32, MAX_RANK, OK, Call, Kernel, Span, Task, Value, int_at, must_stop,
    reserve_table, set_result, watch_of,
)
from graphrt.kernels.core.checks cimport checked_size, read_ints, read_reshaped, set_checked_result
from graphrt.kernels.core.strings cimport String, put_bytes
from graphrt.kernels.sparse.filling cimport fill_with


ctypedef fused real:
    float
    double


cdef inline void move_element(Value* out, int64_t place, const Value* values, int64_t entry) noexcept nogil:
    cdef int64_t size = values.itemsize
    put_bytes(<uint8_t*>out.data + place * size, String(<const uint8_t*>values.data + entry * size, size))


# The row-major position of an entry, or -1 if it lies outside `dims`, whose size is checked.
cdef inline int64_t place_of(const Value* indices, int64_t entry, int rank, const int64_t* dims) noexcept nogil:
    cdef int64_t place = 0
    for axis in range(rank):
        index = int_at(indices, entry * rank + axis)
        if not 0 <= index < dims[axis]:
            return -1
        place = place * dims[axis] + index
    return place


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


cdef int compare_spans(const void* a, const void* b) noexcept nogil:
    cdef Span x = (<const Span*>a)[0], y = (<const Span*>b)[0]
    return -1 if x.start < y.start or (x.start == y.start and x.stop < y.stop) else 1


cdef class SparseReorder(Kernel):
    """The scratch has each entry's position and number. They are nearly always in order already."""

    def __cinit__(self):
        self.reads_values, self.state_bytes = 0b100, MAX_RANK * sizeof(int64_t)

    cdef int bind(self, Call* call) noexcept nogil:
        indices, values, dims = call.inputs[0], call.inputs[1], <int64_t*>call.state
        rank = read_ints(call.inputs[2], dims)
        if rank < 0 or not has_coordinates(indices, call.inputs[2]) or checked_size(rank, dims) < 0:
            return DECLINE
        set_result(call, 0, 2, indices.dims)
        set_result(call, 1, 1, indices.dims)
        call.scratch_bytes = values.size * sizeof(Span)
        return OK if values.rank == 1 and values.size == indices.dims[0] else DECLINE

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Span* order = <Span*>task.scratch
        cdef bint is_sorted = True
        indices, count, rank = call.inputs[0], call.inputs[1].size, call.inputs[2].size
        for entry in range(count):
            order[entry] = Span(place_of(indices, entry, <int>rank, <const int64_t*>call.state), entry)
            if order[entry].start < 0:
                return DECLINE
            is_sorted &= entry == 0 or order[entry - 1].start <= order[entry].start
        if not is_sorted:
            qsort(order, count, sizeof(Span), compare_spans)
        for entry in range(count):
            move_element(call.outputs[1], entry, call.inputs[1], order[entry].stop)
            for axis in range(rank):
                move_element(call.outputs[0], entry * rank + axis, indices, order[entry].stop * rank + axis)
        return OK


cdef int add_products(const Call* call, bint is_transposed, real* out) noexcept nogil:
    cdef const Value* dense = call.inputs[3]
    cdef int64_t entry, column, row, inner, width = dense.dims[1]
    cdef const real* terms
    cdef real factor
    watch = watch_of(call, 0)
    for entry in range(call.inputs[1].size):
        row = int_at(call.inputs[0], 2 * entry + is_transposed)
        inner = int_at(call.inputs[0], 2 * entry + 1 - is_transposed)
        if not (0 <= row < call.outputs[0].dims[0] and 0 <= inner < dense.dims[0]) or must_stop(watch, 8 + width):
            return DECLINE
        factor, terms = (<const real*>call.inputs[1].data)[entry], <const real*>dense.data + inner * width
        for column in range(width):
            out[row * width + column] += factor * terms[column]
    return OK


cdef class SparseMatMul(Kernel):
    """A sparse matrix of float32 or float64, perhaps transposed, times a dense one."""

    cdef bint is_transposed

    def __init__(self, is_transposed):
        self.reads_values, self.is_transposed = 0b100, is_transposed

    cdef int bind(self, Call* call) noexcept nogil:
        cdef int64_t[MAX_RANK] dims
        indices, values, dense = call.inputs[0], call.inputs[1], call.inputs[3]
        if read_ints(call.inputs[2], dims) != 2 or not has_coordinates(indices, call.inputs[2]):
            return DECLINE
        if values.rank != 1 or values.size != indices.dims[0] or dense.rank != 2:
            return DECLINE
        if dims[1 - self.is_transposed] != dense.dims[0]:
            return DECLINE
        dims[0], dims[1] = dims[self.is_transposed], dense.dims[1]
        call.work = <int64_t>min(values.size * (8 + dims[1] / 4.0), 1e18)
        return set_checked_result(call, 0, 2, dims)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        out = call.outputs[0]
        memset(out.data, 0, out.size * out.itemsize)
        if out.dtype == FLOAT32:
            return add_products(call, self.is_transposed, <float*>out.data)
        return add_products(call, self.is_transposed, <double*>out.data)
