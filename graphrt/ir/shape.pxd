cimport cython


@cython.final
cdef class Shape:
    cdef readonly tuple dims
