cimport cython

from graphrt.ir.dtypes cimport DType
from graphrt.ir.known cimport Known
from graphrt.ir.opdef cimport OpDef

cdef class Operation
cdef class Graph
cdef class Function


cdef class TensorBase:
    cdef readonly Operation op
    cdef public DType dtype
    cdef readonly Py_ssize_t index
    cdef public bint is_ref
    cdef Operation _user
    cdef Py_ssize_t _position
    cdef dict _uses

    @cython.final
    cdef _add_use(self, Operation op, Py_ssize_t position)
    @cython.final
    cdef _remove_use(self, Operation op, Py_ssize_t position)
    cpdef list[Operation] users(self)
    cpdef bint is_read_outside(self, group) except -1


@cython.final
cdef class Operation:
    cdef readonly Graph graph
    cdef readonly OpDef definition
    cdef readonly object name, type, traits, control_inputs, control_outputs
    cdef dict _attrs
    cdef TensorBase _first, _second, _output
    cdef list[TensorBase] _inputs, _outputs
    cdef public list[Known] inferred, assumed
    cdef public object extra, instance
    cdef public bint is_checked
    cdef bint _shares_attrs, _is_in_graph
    cdef object _device
    cdef tuple _callees

    cpdef TensorBase output(self, index)
    cpdef list[Operation] sources(self)
    cpdef check_signature(self)
    cpdef add_input(self, TensorBase tensor)
    cpdef set_input(self, Py_ssize_t position, TensorBase tensor)
    cpdef add_control_input(self, Operation op)
    cpdef disconnect(self)
    cdef _edited(self)
    cdef list[TensorBase] _list_inputs(self)
    cdef list[TensorBase] _list_outputs(self)
    cdef _append_input(self, TensorBase tensor)
    cdef Operation _twin(self, Graph graph, name)


cdef class Graph:
    cdef dict __dict__
    cdef object __weakref__
    cdef public dict functions, extra, captures, awaited
    cdef public list inner_functions
    cdef public Graph outer
    cdef public object folder
    cdef readonly dict _watches
    cdef dict _ops, _name_counts

    cdef _enter(self, Operation op)


@cython.final
cdef class Function:
    cdef object __weakref__
    cdef public Graph graph
    cdef public list[TensorBase] inputs, outputs
    cdef public list[Operation] control_outputs
    cdef public list output_names
    cdef public dict attrs, extra
    cdef public bint drops_loose_effects
    cdef public object name, _origin, _extent
    cdef object _definition, _has_effects
    cdef dict _inferences
