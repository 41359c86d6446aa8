"""The way from `ops.X(...)` or an operator to a kernel, with no Python on it.

A call is looked up by the kinds of its inputs and the values of its attributes. Whatever is new or
unusual (a device, an executor, a tape) goes to `slow`, which is the module `execution`.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, int64_t, uint64_t
from libc.stdlib cimport free, malloc

from graphrt._kernels cimport run_on_values
from graphrt.eager.handles cimport Handle, from_array, is_plain, new_handle
from graphrt.kernels.core.base cimport FLOAT32, FLOAT64, INT32, INT64, OPAQUE, Value
from graphrt.kernels.core.memory cimport make_tensor
from graphrt.kernels.core.epochs cimport CurrentProgram, Epoch, Use, count_runs

import threading

import numpy as np

from graphrt.builder.apply import apply_op
from graphrt.ir import dtypes
from graphrt.ir.graph import scopes
from graphrt.ir.operators import Concrete, TensorOperators
from graphrt.ir.shape import Shape

cnp.import_array()

cdef enum:
    MOST_CALLS_KEPT = 4096
    MOST_ITEMS_IN_KEY = 64
    MOST_RANKS_IN_KEY = 16  # four bits for each

cdef object slow = None
cdef object local = threading.local()
cdef dict calls = {}
cdef dict NO_ATTRS = {}
cdef object END = object()
cdef object DType = dtypes.DType, float32 = dtypes.float32, float64 = dtypes.float64
cdef object int32 = dtypes.int32, int64 = dtypes.int64, string = dtypes.string


def set_slow_path(module):
    global slow
    slow = module


@cython.final
cdef class ThreadState:
    """This thread's open `with` blocks, innermost last. The lists are never replaced."""

    cdef readonly list graphs, devices, tapes, executors, variable_lists

    def __init__(self):
        self.graphs, self.devices, self.tapes = scopes.graphs, scopes.devices, scopes.tapes
        self.variable_lists, self.executors = scopes.variable_lists, []


cpdef ThreadState thread_state():
    try:
        return <ThreadState>local.state
    except AttributeError:
        local.state = ThreadState()
        return local.state


@cython.final
cdef class Runner:
    """Runs a Session's planner on tensors that are on the host and fit its feeds."""

    cdef CurrentProgram current
    cdef list output_dtypes
    cdef Py_ssize_t input_count

    def __init__(self, planner, Epoch epoch not None, list output_dtypes not None):
        self.current, self.output_dtypes = CurrentProgram(planner, epoch), output_dtypes
        self.input_count = len(planner.feeds)

    cpdef list run(self, list inputs):
        cdef Use counted = Use.NONE
        cdef Py_ssize_t i, count = len(inputs)
        cdef Value* few[16]
        cdef Value** values = few
        cdef object lenders = None
        if count != self.input_count:
            raise self.current.planner.wrong_feed_count(count)
        cdef list outputs = [new_handle(dtype) for dtype in self.output_dtypes]
        if count + len(outputs) > 16:
            values = <Value**>malloc((count + len(outputs)) * sizeof(Value*))
            if values == NULL:
                raise MemoryError
        try:
            program = self.current.start_run(INFINITY, &counted)
            for i in range(count):
                values[i] = (<Handle?>inputs[i]).on_host()
                if (<Handle>inputs[i]).lender is not None:  # another thread may release the tensor
                    lenders = (lenders, (<Handle>inputs[i]).lender)
            for i in range(len(outputs)):
                values[count + i] = &(<Handle>outputs[i]).value
            run_on_values(program, values, values + count)
        finally:
            count_runs(self.current.epoch, counted, -1)
            if values != few:
                free(values)
        return outputs


cdef class Prepared:
    """An op with all of its attributes. It has a Runner for each set of input ranks."""

    cdef public list input_dtypes, takes_list
    cdef public bint has_one_result, is_special
    cdef dict runners
    cdef Runner last
    cdef uint64_t last_ranks

    def __cinit__(self):
        self.runners = {}

    cpdef list run_kernels(self, list inputs):
        cdef uint64_t ranks = 0
        cdef int i, count = min(len(inputs), MOST_RANKS_IN_KEY)
        for i in range(count):
            ranks = ranks << 4 | <uint64_t>((<Handle?>inputs[i]).on_host().rank - OPAQUE)
        cdef Runner runner = self.last
        if runner is None or ranks != self.last_ranks:
            runner = self.runners.get(ranks)
            if runner is None:
                known = [(<Handle>inputs[i]).value.rank for i in range(count)]
                runner = self.make_runner([None if rank == OPAQUE else rank for rank in known])
                self.runners[ranks] = runner
            self.last, self.last_ranks = runner, ranks
        return runner.run(inputs)


cdef inline bint needs_routing(ThreadState state, list tensors) except -1:
    if state.devices or state.executors:
        return True
    for tensor in tensors:
        if not isinstance(tensor, Handle) or not is_plain(<Handle>tensor):
            return True
    return False


def runs_directly(list tensors):
    """Whether no graph, device, executor or tape has a say in what is done with `tensors`."""
    cdef ThreadState state = thread_state()
    return not (state.graphs or state.tapes or state.variable_lists or needs_routing(state, tensors))


# Add to `key` all that decides the dtype of an input. False if that cannot be told cheaply.
cdef bint describe_input(list key, object value) except -1:
    if isinstance(value, Handle):
        key.append((<Handle>value).dtype)
        return True
    kind = type(value)
    if kind is int and not INT32_MIN <= value <= INT32_MAX:
        return False
    if kind is float or kind is int or kind is bool:
        key.append(kind)
    elif kind is list or kind is tuple:
        if len(value) > MOST_ITEMS_IN_KEY:
            return False
        key.append(list)
        for item in value:
            if not describe_input(key, item):
                return False
        key.append(END)
    elif kind is cnp.ndarray:
        if not cnp.PyArray_ISFLOAT(value) and (value.dtype.metadata or value.dtype.names):
            return False  # quantized
        key.append(cnp.PyArray_TYPE(value))
    elif isinstance(value, np.generic):
        key.append(kind)
    elif isinstance(value, Concrete):
        key.append((kind, value.dtype))
    else:
        return False
    return True


cdef bint describe_attr(list key, object value) except -1:
    kind = type(value)
    key.append(kind)
    if kind is list or kind is tuple:
        for item in value:
            if not describe_attr(key, item):
                return False
        key.append(END)
    elif kind is DType or kind is bool or kind is int or kind is str or value is None:
        key.append(value)
    elif kind is float:
        key.append(value or repr(value))  # -0.0 equals 0.0
    elif kind is bytes or kind is type or kind is Shape or isinstance(value, np.dtype):
        key.append(value)
    else:
        return False
    return True


cdef object key_of(object op_type, object inputs, object attrs):
    cdef list key = [op_type]
    for value in inputs:
        if not describe_input(key, value):
            return None
    if attrs:
        for name, value in attrs.items():
            key.append(name)
            if not describe_attr(key, value):
                return None
    return tuple(key)


cdef Handle scalar(object number, object dtype):
    cdef Handle handle = new_handle(dtype)
    cdef Value* value = &handle.value
    if dtype is float32:
        make_tensor(value, FLOAT32, 4, 0, value.dims)
        value.small.f32 = <double>number
    elif dtype is float64:
        make_tensor(value, FLOAT64, 8, 0, value.dims)
        value.small.f64 = number
    elif dtype is int32:
        make_tensor(value, INT32, 4, 0, value.dims)
        value.small.i32 = number
    else:
        make_tensor(value, INT64, 8, 0, value.dims)
        value.small.i64 = number
    return handle


# A vector of int32, such as a shape or axes. None if `numbers` is not that.
cdef Handle int_vector(object numbers):
    cdef int64_t i = 0, count = len(numbers)
    cdef Handle handle = new_handle(int32)
    if not make_tensor(&handle.value, INT32, 4, 1, &count):
        raise MemoryError
    for number in numbers:
        if type(number) is not int or i == count:
            return None
        (<int32_t*>handle.value.data)[i] = number
        i += 1
    return handle if i == count else None


cdef inline object converted(object value, object dtype, Prepared op):
    if isinstance(value, Handle):
        return value
    kind = type(value)
    if kind is float or kind is int:
        if dtype is float32 or dtype is float64 or (kind is int and (dtype is int32 or dtype is int64)):
            return scalar(value, dtype)
    elif kind is cnp.ndarray and dtype is not string and value.dtype is dtype.numpy:
        return from_array(value, dtype)
    elif (kind is list or kind is tuple) and dtype is int32 and (vector := int_vector(value)) is not None:
        return vector
    return slow.convert_input(op, value, dtype)


cpdef object apply(object op_type, object inputs, object attrs, object name):
    """The target of `ir.dispatch`."""
    cdef ThreadState state = thread_state()
    if state.graphs:
        return apply_op(op_type, inputs, attrs, name)
    key = key_of(op_type, inputs, attrs)
    cdef Prepared op = calls.get(key)
    if op is None:
        return slow.apply_anew(op_type, inputs, attrs, name, key)
    cdef list tensors = [], outputs
    cdef Py_ssize_t position = 0
    for value in inputs:
        if op.takes_list[position] is True:
            for item in value:
                tensors.append(converted(item, op.input_dtypes[len(tensors)], op))
        else:
            tensors.append(converted(value, op.input_dtypes[len(tensors)], op))
        position += 1
    if op.is_special or needs_routing(state, tensors):
        outputs = slow.execute(op, tensors)
    else:
        outputs = op.run_kernels(tensors)
        if state.tapes:
            slow.record(op, tensors, outputs)
    return outputs[0] if op.has_one_result else op.grouped(outputs)


def remember(key, Prepared op not None):
    if len(calls) >= MOST_CALLS_KEPT:
        calls.clear()
    calls[key] = op


def forget_calls():
    calls.clear()


cdef inline bint is_inexact(Handle tensor) except -1:
    return tensor.dtype is float32 or tensor.dtype is float64


cdef class Arithmetic(Handle):
    """The commonest of `TensorOperators`."""

    def __add__(self, other):
        return apply("Add" if self.dtype is string else "AddV2", (self, other), NO_ATTRS, None)

    def __radd__(self, other):
        return apply("Add" if self.dtype is string else "AddV2", (other, self), NO_ATTRS, None)

    def __sub__(self, other):
        return apply("Sub", (self, other), NO_ATTRS, None)

    def __rsub__(self, other):
        return apply("Sub", (other, self), NO_ATTRS, None)

    def __mul__(self, other):
        return apply("Mul", (self, other), NO_ATTRS, None)

    def __rmul__(self, other):
        return apply("Mul", (other, self), NO_ATTRS, None)

    def __truediv__(self, other):
        if is_inexact(self):
            return apply("RealDiv", (self, other), NO_ATTRS, None)
        return TensorOperators.__truediv__(self, other)

    def __rtruediv__(self, other):
        if is_inexact(self):
            return apply("RealDiv", (other, self), NO_ATTRS, None)
        return TensorOperators.__rtruediv__(self, other)

    def __neg__(self):
        return apply("Neg", (self,), NO_ATTRS, None)


def quick_signature(tuple arguments, list tensors):
    """A key for a call of a traced function, whose tensors and arrays are added to `tensors`.

    None unless each argument is one of those and ready, or else an int, a bool, a str or None.
    """
    cdef list key = []
    cdef Handle tensor
    cdef int axis
    for argument in arguments:
        kind = type(argument)
        if kind is int or kind is bool or kind is str or argument is None:
            key.append((kind, argument))
            continue
        if kind is cnp.ndarray and cnp.PyArray_ISNUMBER(argument) and cnp.PyArray_ISNOTSWAPPED(argument):
            argument = from_array(argument, dtypes.as_dtype(argument.dtype))
        if not isinstance(argument, Handle):
            return None
        tensor = <Handle>argument
        if not is_plain(tensor) or tensor.value.rank == OPAQUE:
            return None
        tensors.append(tensor)
        key.append(tensor.dtype)
        for axis in range(tensor.value.rank):
            key.append(tensor.value.dims[axis])
    return tuple(key)
