cimport cython


@cython.final
cdef class DType:
    cdef readonly object name, number, kind, itemsize
    cdef object _numpy
