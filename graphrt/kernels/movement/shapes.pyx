"""Kernels that give a tensor another shape without copying it, or that report its shape."""

from libc.stdint cimport INT32_MAX, int64_t
from libc.string cimport memcpy

from graphrt.kernels.core.base cimport (
    DECLINE, INT32, MAX_RANK, OK, Call, Kernel, Task, Value, int_at, set_result,
)
from graphrt.kernels.core.checks cimport (
    checked_axis, insert_dim, put_int, read_reshaped, set_checked_result,
)


cdef int set_view(Call* call, int rank, const int64_t* dims) noexcept nogil:
    call.tasks[0] = 0
    call.results[0].view_of = 0
    call.results[0].view_offset = 0
    return set_checked_result(call, 0, rank, dims)


cdef class Reshape(Kernel):
    def __cinit__(self):
        self.reads_values = 0b10

    cdef int bind(self, Call* call) noexcept nogil:
        cdef int64_t[MAX_RANK] dims
        cdef int rank = read_reshaped(call.inputs[1], call.inputs[0].size, dims)
        return set_view(call, rank, dims) if rank >= 0 else DECLINE


cdef class ExpandDims(Kernel):
    def __cinit__(self):
        self.reads_values = 0b10

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef int64_t[MAX_RANK + 1] dims
        if call.inputs[1].size != 1 or call.inputs[1].rank > 1:
            return DECLINE
        cdef int axis = checked_axis(int_at(call.inputs[1], 0), x.rank + 1)
        if axis < 0:
            return DECLINE
        insert_dim(x, axis, 1, dims)
        return set_view(call, x.rank + 1, dims)


cdef class Squeeze(Kernel):
    """Drops the listed axes, at most MAX_RANK, or with none listed every axis of size 1."""

    cdef int count
    cdef int64_t[MAX_RANK] axes

    def __init__(self, axes):
        self.count = len(axes)
        self.axes = [*axes, *[0] * (MAX_RANK - len(axes))]

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef int64_t[MAX_RANK] dims
        cdef int position, axis, rank = 0, droppable = 0 if self.count else -1
        for position in range(self.count):
            axis = checked_axis(self.axes[position], x.rank)
            if axis < 0 or x.dims[axis] != 1:
                return DECLINE
            droppable |= 1 << axis
        for axis in range(x.rank):
            if x.dims[axis] != 1 or not droppable >> axis & 1:
                dims[rank] = x.dims[axis]
                rank += 1
        return set_view(call, rank, dims)


cdef class EnsureShape(Kernel):
    """`dims` has at most MAX_RANK sizes, with -1 for any."""

    cdef int rank
    cdef int64_t[MAX_RANK] dims

    def __init__(self, dims):
        self.rank = -1 if dims is None else len(dims)
        if dims is not None:
            self.dims = [*dims, *[0] * (MAX_RANK - len(dims))]

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef int axis
        if self.rank >= 0 and self.rank != x.rank:
            return DECLINE
        for axis in range(self.rank):
            if self.dims[axis] >= 0 and self.dims[axis] != x.dims[axis]:
                return DECLINE
        return set_view(call, x.rank, x.dims)


cdef class Bitcast(Kernel):
    """Wider elements are copied, since the input need not be aligned for them."""

    cdef int64_t itemsize

    def __init__(self, itemsize):
        self.itemsize = itemsize

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef int64_t[MAX_RANK + 1] dims
        if self.itemsize <= x.itemsize:
            insert_dim(x, x.rank, x.itemsize // self.itemsize, dims)
            return set_view(call, x.rank + (self.itemsize < x.itemsize), dims)
        if x.rank == 0 or x.dims[x.rank - 1] != self.itemsize // x.itemsize:
            return DECLINE
        set_result(call, 0, x.rank - 1, x.dims)
        call.tasks[0] = x.size > 0
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        memcpy(call.outputs[0].data, x.data, x.size * x.itemsize)
        return OK


cdef inline int put_size(Value* output, int position, int64_t size) noexcept nogil:
    put_int(output, position, size)
    return OK if size <= INT32_MAX or output.dtype != INT32 else DECLINE


cdef class Shape(Kernel):
    """The shape of each input."""

    cdef int bind(self, Call* call) noexcept nogil:
        cdef int64_t rank
        cdef int index
        for index in range(call.n_inputs):
            rank = call.inputs[index].rank
            set_result(call, index, 1, &rank)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef int index, axis
        for index in range(call.n_inputs):
            for axis in range(call.inputs[index].rank):
                if put_size(call.outputs[index], axis, call.inputs[index].dims[axis]) != OK:
                    return DECLINE
        return OK


cdef class Size(Kernel):
    cdef int bind(self, Call* call) noexcept nogil:
        set_result(call, 0, 0, NULL)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        return put_size(call.outputs[0], 0, call.inputs[0].size)


cdef class Rank(Size):
    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        return put_size(call.outputs[0], 0, call.inputs[0].rank)
