"""The base class of actions, those that read a condition or a selector, and a check of shapes."""

from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport (
    BOOL, DECLINE, FLOAT32, FLOAT64, INT32, INT64, OK, OPAQUE, Call, Kernel, Task,
)

import numpy as np


cdef class Action:
    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        return DECLINE


cdef class Truth(Action):
    """Whether a scalar is nonzero, or another tensor non-empty, into a bool scalar's slot."""

    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        cdef Value* value = inputs[0]
        cdef bint holds
        if value.rank == OPAQUE:
            return DECLINE
        if value.rank:
            holds = value.size > 0
        elif value.dtype == BOOL:
            holds = value.small.b != 0
        elif value.dtype == INT32:
            holds = value.small.i32 != 0
        elif value.dtype == INT64:
            holds = value.small.i64 != 0
        elif value.dtype == FLOAT32:
            holds = value.small.f32 != 0
        elif value.dtype == FLOAT64:
            holds = value.small.f64 != 0
        else:
            return DECLINE
        outputs[0].small.b = holds
        return OK


cdef class AsScalar(Action):
    """A tensor of unknown rank into a scalar's slot, if it is one."""

    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        if inputs[0].rank != 0:
            return DECLINE
        outputs[0].small = inputs[0].small
        return OK


cdef class Assert(Action):
    """Does nothing if its first input is one true bool."""

    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        cdef const Value* condition = inputs[0]
        return OK if 0 <= condition.rank <= 1 and condition.size == 1 and condition.small.b else DECLINE


cdef class Promised(Kernel):
    """`kernel`, which declines unless its results have `shapes`. A shape or a size may be None."""

    cdef Kernel kernel
    cdef const int64_t[::1] shapes  # the rank of each, and then its sizes; -1 is any

    def __init__(self, Kernel kernel not None, shapes):
        self.kernel = kernel
        self.state_bytes, self.reads_values = kernel.state_bytes, kernel.reads_values
        flat = [n for dims in shapes for n in ((None,) if dims is None else (len(dims), *dims))]
        self.shapes = np.array([-1 if n is None else n for n in flat], np.int64)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const int64_t* shape = &self.shapes[0]
        cdef int output, axis
        if self.kernel.bind(call) != OK:
            return DECLINE
        for output in range(call.n_outputs):
            if shape[0] not in (-1, call.results[output].rank):
                return DECLINE
            for axis in range(shape[0]):
                if shape[1 + axis] not in (-1, call.results[output].dims[axis]):
                    return DECLINE
            shape += 1 + max(shape[0], 0)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        return self.kernel.run(call, task)
