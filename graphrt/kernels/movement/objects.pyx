"""Lets the kernels that only move elements serve strings, by moving the pointers to them.

The GIL is held throughout, so the pointers stay alive until the results have counted them.
"""

cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING
from cpython.object cimport PyObject
from cpython.ref cimport Py_XINCREF
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp

from graphrt.kernels.core.base cimport (
    INT32, INT64, MAX_RANK, OK, Call, Kernel, Result, Task, Value, byte_limit,
)
from graphrt.kernels.core.binding cimport is_hollow
from graphrt.kernels.core.checks cimport checked_size

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    object array_over "PyArray_SimpleNewFromData"(int rank, const void* dims, int kind, void* data)
    object new_array "PyArray_SimpleNew"(int rank, const void* dims, int kind)


cdef class Workspace:
    """The memory of one call."""

    cdef Call call
    cdef Value* values

    def __cinit__(self, int n_inputs, int n_outputs, size_t state_bytes):
        cdef int i, count = n_inputs + n_outputs
        self.values = <Value*>calloc(count, sizeof(Value))
        self.call.inputs = <Value**>calloc(count, sizeof(Value*))
        self.call.results = <Result*>calloc(n_outputs, sizeof(Result))
        self.call.state = calloc(state_bytes + 1, 1)
        if not (self.values and self.call.inputs and self.call.results and self.call.state):
            raise MemoryError
        for i in range(count):
            self.call.inputs[i] = &self.values[i]
        for i in range(n_outputs):
            self.call.results[i].view_of = -1
        self.call.n_inputs, self.call.n_outputs = n_inputs, n_outputs
        self.call.outputs = self.call.inputs + n_inputs
        self.call.threads = self.call.phases = self.call.tasks[0] = 1

    def __dealloc__(self):
        free(self.values)
        free(self.call.inputs)
        free(self.call.results)
        free(self.call.state)
        free(self.call.table)


cdef void point_at(Value* value, cnp.ndarray array) noexcept:
    value.data, value.itemsize = cnp.PyArray_BYTES(array), cnp.PyArray_ITEMSIZE(array)
    value.dtype = INT32 if value.itemsize == 4 else INT64
    value.rank, value.size = cnp.PyArray_NDIM(array), cnp.PyArray_SIZE(array)
    for axis in range(value.rank):
        value.dims[axis] = cnp.PyArray_DIM(array, axis)


cdef object make_output(Call* call, int index, list inputs):
    cdef const Result* result = &call.results[index]
    if result.view_of < 0:
        output = new_array(result.rank, result.dims, cnp.NPY_OBJECT)
        point_at(call.outputs[index], output)
        return output
    cdef char* data = call.inputs[result.view_of].data + result.view_offset
    output = array_over(result.rank, result.dims, cnp.NPY_OBJECT, data)
    cnp.set_array_base(output, inputs[result.view_of])
    cnp.PyArray_CLEARFLAGS(output, cnp.NPY_ARRAY_WRITEABLE)
    return output


cdef bint is_served(int rank, const int64_t* dims) noexcept:
    cdef int64_t size = checked_size(rank, dims), most = byte_limit() // sizeof(PyObject*)
    return rank <= MAX_RANK and 0 <= size <= most and not is_hollow(size, rank, dims)


def move_strings(Kernel kernel not None, list values, int n_outputs):
    """The outputs for arrays of strings and indices, or None if the kernel declines.

    The kernel has one phase and no scratch, and takes each element of each output from an input.
    """
    cdef Workspace workspace = Workspace(len(values), n_outputs, kernel.state_bytes)
    cdef Call* call = &workspace.call
    cdef list inputs = [cnp.PyArray_GETCONTIGUOUS(<cnp.ndarray?>value) for value in values]
    cdef Task task = Task(0, 0, 0, NULL)
    cdef Py_ssize_t i, position
    for i in range(call.n_inputs):
        if not is_served(cnp.PyArray_NDIM(inputs[i]), <int64_t*>cnp.PyArray_DIMS(inputs[i])):
            return None
        point_at(call.inputs[i], inputs[i])
    if kernel.bind(call) != OK:
        return None
    for i in range(n_outputs):
        if not is_served(call.results[i].rank, call.results[i].dims):
            return None
    try:
        outputs = [make_output(call, i, inputs) for i in range(n_outputs)]
    except MemoryError:
        return None
    while task.index < call.tasks[0] and kernel.run(call, &task) == OK:
        task.index += 1
    for i in range(n_outputs):  # after a decline too, since the arrays release what they hold
        for position in range(call.outputs[i].size):
            Py_XINCREF((<PyObject**>call.outputs[i].data)[position])
    return outputs if task.index == call.tasks[0] else None


def compare_strings(cnp.ndarray strings not None, bytes wanted not None, bint if_equal):
    """A bool array that is `if_equal` where the string is `wanted`, and else the opposite."""
    cdef cnp.ndarray dense = cnp.PyArray_GETCONTIGUOUS(strings)
    result = new_array(cnp.PyArray_NDIM(dense), cnp.PyArray_DIMS(dense), cnp.NPY_BOOL)
    cdef PyObject** items = <PyObject**>cnp.PyArray_DATA(dense)
    cdef char* flags = cnp.PyArray_BYTES(result)
    cdef Py_ssize_t position, size = len(wanted)
    cdef const char* text = wanted
    cdef bint is_equal
    if cnp.PyArray_TYPE(dense) != cnp.NPY_OBJECT:
        raise TypeError("strings are arrays of objects")
    for position in range(cnp.PyArray_SIZE(dense)):
        is_equal = items[position] == <PyObject*>wanted or (
            len(<bytes?>items[position]) == size
            and memcmp(PyBytes_AS_STRING(<bytes>items[position]), text, size) == 0
        )
        flags[position] = is_equal == if_equal
    return result
