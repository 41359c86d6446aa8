cimport cython

from graphrt.ir.graph cimport Graph, Operation


@cython.final
cdef class Anchors:
    cdef Graph _graph
    cdef dict _found, _loop_depths
