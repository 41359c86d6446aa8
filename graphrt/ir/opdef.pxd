cimport cython

from graphrt.ir.dtypes cimport DType


@cython.final
cdef class OpDef:
    cdef readonly object name, declaration, traits, only_output
    cdef readonly tuple inputs, outputs
    cdef readonly dict attrs
    cdef readonly bint is_built_in, is_stateful, is_commutative, takes_references
    cdef list[tuple] _constrained_attrs, _stored_types, _input_types
    cdef bint _has_list_inputs, _has_function_attrs

    cpdef complete_attrs(self, dict attrs)
    cpdef bint may_call(self, dict attrs) except -1
    cpdef tuple key_of(self, attrs)
    cpdef list unknown_attrs(self, attrs)
    cpdef _check(self, attrs, list[DType] input_dtypes)
