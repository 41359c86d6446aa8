"""The base class of actions, and those that read a condition or a selector."""

from graphrt.kernels.core.base cimport BOOL, DECLINE, FLOAT32, FLOAT64, INT32, INT64, OK, OPAQUE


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
