cimport cython

from graphrt.ir.dtypes cimport DType


@cython.final
cdef class Term:
    cdef readonly object name, payload
    cdef readonly DType dtype
    cdef readonly tuple[Term, ...] args
