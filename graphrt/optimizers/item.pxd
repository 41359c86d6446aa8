from graphrt.ir.graph cimport Function, Graph, Operation, TensorBase
from graphrt.ir.known cimport Known
from graphrt.optimizers.anchors cimport Anchors


cdef class Item:
    cdef dict __dict__
    cdef Graph _graph
    cdef readonly Anchors anchors
    cdef readonly Function function
    cdef readonly dict analyses
    cdef readonly object _ends
    cdef dict _last_read
