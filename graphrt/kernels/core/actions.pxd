from cpython.object cimport PyObject, PyTypeObject
from libc.stdint cimport uint64_t

from graphrt.kernels.core.base cimport Value
from graphrt.kernels.core.memory cimport IN_OBJECT, Buffer


# A native instruction that moves whole values about, of any dtype, and computes nothing on them.
#
# `act` fills the outputs and returns OK, or returns DECLINE before it has changed any state.
# Bit i of `dying` says that nothing reads input i's slot afterwards, so it may be taken.
cdef class Action:
    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil


cdef extern from "Python.h":
    # Reads only the types, which do not change, so it needs no GIL.
    bint is_instance "PyObject_TypeCheck"(PyObject* value, PyTypeObject* kind) nogil


# The object that `handle` holds if it is of that type, or NULL.
cdef inline void* instance_behind(const Value* handle, PyTypeObject* kind) noexcept nogil:
    cdef Buffer* owner = <Buffer*>handle.owner
    if owner == NULL or owner.kind != IN_OBJECT or not is_instance(<PyObject*>owner.source, kind):
        return NULL
    return owner.source
