# cython: infer_types=True
"""Kernels that compute on a sparse tensor of float32 or float64, which is their first three inputs."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from graphrt.kernels.core.base cimport (
    DECLINE, FLOAT32, MAX_RANK, OK, Call, Kernel, Task, Value, int_at, set_result,
)
from graphrt.kernels.core.checks cimport checked_axis, set_checked_result
from graphrt.kernels.sparse.places cimport read_sparse


ctypedef fused real:
    float
    double


# Where each entry lies in a dense tensor that lacks some of the axes: those whose step is 0.
ctypedef struct Projection:
    int64_t dims[MAX_RANK]
    int64_t steps[MAX_RANK]


# -1 for an entry outside the sparse tensor's shape.
cdef inline int64_t projected(const Call* call, int64_t entry) noexcept nogil:
    cdef const Projection* onto = <const Projection*>call.state
    cdef int64_t place = 0, rank = call.inputs[2].size
    for axis in range(rank):
        index = (<const int64_t*>call.inputs[0].data)[entry * rank + axis]
        if not 0 <= index < onto.dims[axis]:
            return -1
        place += index * onto.steps[axis]
    return place


cdef int combine(const Call* call, char sign, real* out) noexcept nogil:
    cdef real x, y
    for entry in range(call.inputs[1].size):
        place = projected(call, entry)
        if place < 0:
            return DECLINE
        x, y = (<const real*>call.inputs[1].data)[entry], (<const real*>call.inputs[3].data)[place]
        out[entry] = x + y if sign == b"+" else x * y if sign == b"*" else x / y
    return OK


cdef class WithDense(Kernel):
    """Each value with the element of a fourth, broadcast input. `sign` is +, * or /."""

    cdef char sign

    def __init__(self, sign):
        self.reads_values, self.state_bytes, self.sign = 0b100, sizeof(Projection), ord(sign)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Projection* onto = <Projection*>memset(call.state, 0, sizeof(Projection))
        cdef int64_t step = 1
        rank, dense = read_sparse(call.inputs, onto.dims), call.inputs[3]
        if dense.rank > rank:
            return DECLINE
        for back in range(1, dense.rank + 1):
            size = dense.dims[dense.rank - back]
            if size not in (1, onto.dims[rank - back]):
                return DECLINE
            onto.steps[rank - back], step = step if size > 1 else 0, step * size
        set_result(call, 0, 1, call.inputs[1].dims)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        if call.outputs[0].dtype == FLOAT32:
            return combine(call, self.sign, <float*>call.outputs[0].data)
        return combine(call, self.sign, <double*>call.outputs[0].data)


cdef int add_entries(const Call* call, real* out) noexcept nogil:
    for entry in range(call.inputs[1].size):
        place = projected(call, entry)
        if place < 0:
            return DECLINE
        out[place] += (<const real*>call.inputs[1].data)[entry]
    return OK


cdef class SparseSum(Kernel):
    """Over the axes in a fourth input."""

    cdef bint keeps_dims

    def __init__(self, keeps_dims):
        self.reads_values, self.state_bytes, self.keeps_dims = 0b1100, sizeof(Projection), keeps_dims

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Projection* onto = <Projection*>call.state
        cdef int64_t[MAX_RANK] dims
        cdef int64_t step = 1
        cdef int axis, kept = 0, summed = 0, rank = read_sparse(call.inputs, onto.dims)
        if rank < 0 or call.inputs[3].rank > 1:
            return DECLINE
        for position in range(call.inputs[3].size):
            axis = checked_axis(int_at(call.inputs[3], position), rank)
            if axis < 0:
                return DECLINE
            summed |= 1 << axis
        for axis in range(rank - 1, -1, -1):
            size = 1 if summed >> axis & 1 else onto.dims[axis]
            onto.steps[axis], step = 0 if summed >> axis & 1 else step, step * size
            if self.keeps_dims or not summed >> axis & 1:
                kept += 1
                dims[MAX_RANK - kept] = size
        return set_checked_result(call, 0, kept, dims + MAX_RANK - kept)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        out = call.outputs[0]
        memset(out.data, 0, out.size * out.itemsize)
        if out.dtype == FLOAT32:
            return add_entries(call, <float*>out.data)
        return add_entries(call, <double*>out.data)
