cimport cython

from graphrt.ir.graph cimport Function, Operation


@cython.final
cdef class GraphEnds:
    cdef readonly list fetches, feeds
    cdef readonly frozenset preserved
    cdef dict _ports
    cdef set _fed


@cython.final
cdef class BodyEnds:
    cdef Function _function
    cdef set _fed, _awaited
    cdef dict _positions
    cdef frozenset _preserved
