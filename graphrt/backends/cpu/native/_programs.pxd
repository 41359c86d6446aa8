cimport cython

from graphrt.ir.dtypes cimport DType
from graphrt.ir.scalars cimport Term

cdef bint _widens(Term term) except -1
cdef bint _narrows(Term term) except -1
cdef tuple _forms(Term term, DType accumulator)


@cython.final
cdef class _Compiler:
    cdef DType _dtype
    cdef list[Term] _outputs, _terms
    cdef list _steps, _free, _operands
    cdef dict _uses_left, _slots, _constants
    cdef Py_ssize_t _first_temporary, _slot_count
