from libc.stdint cimport uint64_t

from graphrt.kernels.base cimport Value


# A native instruction that moves whole values about, of any dtype, and computes nothing on them.
#
# `act` fills the outputs and returns OK, or returns DECLINE before it has changed any state.
# Bit i of `dying` says that nothing reads input i's slot afterwards, so it may be taken.
cdef class Action:
    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil
