# cython: infer_types=True
"""The axes along which a gradient is led back through a broadcast."""

from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport DECLINE, MAX_RANK, OK, Call, Kernel, Task, set_result
from graphrt.kernels.core.checks cimport put_int, read_ints, same_dims


ctypedef struct BroadcastAxes:
    int64_t counts[2]
    int64_t axes[2][MAX_RANK]


cdef class BroadcastGradientArgs(Kernel):
    def __cinit__(self):
        self.state_bytes, self.reads_values = sizeof(BroadcastAxes), 0b11

    cdef int bind(self, Call* call) noexcept nogil:
        cdef BroadcastAxes* found = <BroadcastAxes*>call.state
        cdef int64_t dims[2][MAX_RANK]
        cdef int64_t sizes[2]
        cdef int[2] ranks = [read_ints(call.inputs[0], dims[0]), read_ints(call.inputs[1], dims[1])]
        cdef int rank = max(ranks[0], ranks[1])
        if min(ranks[0], ranks[1]) < 0:
            return DECLINE
        cdef bint are_equal = ranks[0] == ranks[1] and same_dims(dims[0], dims[1], rank)
        found.counts[0] = found.counts[1] = 0
        for axis in range(rank):
            for side in range(2):
                own_axis = axis - rank + ranks[side]
                sizes[side] = dims[side][own_axis] if own_axis >= 0 else 1
                if sizes[side] == 1 and not are_equal:
                    found.axes[side][found.counts[side]] = axis
                    found.counts[side] += 1
            if min(sizes[0], sizes[1]) < 0 or (1 != sizes[0] != sizes[1] != 1):
                return DECLINE
        for side in range(2):
            set_result(call, side, 1, &found.counts[side])
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const BroadcastAxes* found = <const BroadcastAxes*>call.state
        for side in range(2):
            for place in range(found.counts[side]):
                put_int(call.outputs[side], place, found.axes[side][place])
        return OK
