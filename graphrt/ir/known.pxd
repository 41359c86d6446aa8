cimport cython

from graphrt.ir.dtypes cimport DType
from graphrt.ir.shape cimport Shape


@cython.final
cdef class Known:
    cdef public DType dtype
    cdef public Shape shape
    cdef public Known item
    cdef public object constant, partial, resource
