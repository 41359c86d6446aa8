# cython: infer_types=True
"""What a product or convolution does with its sums, and the memory in which it keeps constants."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY
from libc.stdlib cimport free
from libc.string cimport memcpy

from graphrt.kernels.core.base cimport DECLINE, FLOAT64, OK, Result, Value, set_result
from graphrt.kernels.core.checks cimport checked_size, read_reshaped, same_dims
from graphrt.kernels.core.elements cimport computed_dtype, itemsize
from graphrt.kernels.core.fences cimport HAS_FENCES
from graphrt.kernels.core.memory cimport aligned_memory

import weakref

import numpy as np


ACTIVATIONS = {
    None: GRT_NO_ACTIVATION,
    "sigmoid": GRT_SIGMOID,
    "tanh": GRT_TANH,
    "swish": GRT_SWISH,
    "gelu": GRT_GELU,
    "gelu_tanh": GRT_GELU_TANH,
}


cdef enum:
    # Middling constants share blocks, so that they too lie in huge pages. Scattered over small
    # ones, weights that should just fit the L2 cache would crowd some of its sets.
    BLOCK_BYTES = 1 << 23
    FEWEST_SHARING_BYTES = 1 << 16
    MOST_SHARING_BYTES = 1 << 21


cdef class Constants:
    """Memory that starts on a cache line."""

    def __dealloc__(self):
        free(self.data)


cdef class Block(Constants):
    cdef int64_t used


cdef class Part(Constants):
    cdef Block block

    def __dealloc__(self):
        self.data = NULL


cdef object open_block = None  # a weak reference, so that it goes with its last part


cdef Constants allocate_constants(int64_t size):
    global open_block
    if HAS_FENCES or not FEWEST_SHARING_BYTES <= size < MOST_SHARING_BYTES:
        return with_memory(Constants(), size)
    cdef Part part = Part()
    part.block = None if open_block is None else open_block()
    if part.block is None or part.block.used + size > BLOCK_BYTES:
        part.block = with_memory(Block(), BLOCK_BYTES)
        open_block = weakref.ref(part.block)
    part.data, part.size = part.block.data + part.block.used, size
    part.block.used += (size + 63) // 64 * 64
    return part


cdef Constants with_memory(Constants constants, int64_t size):
    constants.data = <char*>aligned_memory(size)
    if constants.data == NULL:
        raise MemoryError()
    constants.size = size
    return constants


cdef Constants copy_constants(array):
    cdef Py_buffer view
    PyObject_GetBuffer(np.ascontiguousarray(array), &view, PyBUF_C_CONTIGUOUS)
    try:
        constants = allocate_constants(view.len)
        memcpy(constants.data, view.buf, view.len)
        return constants
    finally:
        PyBuffer_Release(&view)


cdef class EpilogueSpec:
    """The steps of simd/epilogue.h, and a Reshape or a Squeeze of the result.

    `dtype` is that of the kernel's operands and result.
    `bias` and `slopes` are arrays. The arguments that end in `_input` are positions among the
    kernel's inputs, or -1. Tensors that are added must have the shape of the reshaped result.
    """

    def __init__(
        self, dtype, *, bias=None, int before_input=-1, double low=-INFINITY, double high=INFINITY,
        slopes=None, activation=None, int after_input=-1, int shape_input=-1, squeezed=(),
    ):
        self.dtype = dtype.number
        self.constants = no_epilogue(self.dtype)
        self.constants.low, self.constants.high, self.constants.activation = low, high, ACTIVATIONS[activation]
        computed = np.float64 if self.dtype == FLOAT64 else np.float32
        if bias is not None:
            self.bias = copy_constants(np.asarray(bias, computed))
            self.constants.bias = self.bias.data
        if slopes is not None:
            self.slopes = copy_constants(np.asarray(slopes, computed))
            self.constants.slopes = self.slopes.data
        self.before_input, self.after_input = before_input, after_input
        self.shape_input = shape_input
        self.reads_values = 1ULL << shape_input if shape_input >= 0 else 0
        for axis in squeezed:
            self.squeezed |= 1 << axis

    # State the output, for sums of shape `dims` that lie in rows of `columns`.
    cdef int bind(self, Call* call, int rank, const int64_t* dims, int64_t columns) noexcept nogil:
        cdef Result* result = set_result(call, 0, rank, dims)
        cdef int64_t size = checked_size(rank, dims)
        cdef int64_t each = itemsize(computed_dtype(self.dtype))
        if (
            size < 0
            or (self.constants.bias and self.bias.size // each != columns)
            or (self.constants.slopes and self.slopes.size // each != columns)
            or (self.squeezed and not squeeze(result, self.squeezed))
            or (self.shape_input >= 0 and not reshape(result, size, call.inputs[self.shape_input]))
            or (self.before_input >= 0 and not has_shape(call.inputs[self.before_input], result))
            or (self.after_input >= 0 and not has_shape(call.inputs[self.after_input], result))
        ):
            return DECLINE
        return OK

    cdef Epilogue for_call(self, const Call* call) noexcept nogil:
        cdef Epilogue epilogue = self.constants
        if self.before_input >= 0:
            epilogue.before = call.inputs[self.before_input].data
        if self.after_input >= 0:
            epilogue.after = call.inputs[self.after_input].data
        return epilogue


cdef bint squeeze(Result* result, unsigned axes) noexcept nogil:
    cdef int kept = 0
    for axis in range(result.rank):
        if not axes >> axis & 1:
            result.dims[kept] = result.dims[axis]
            kept += 1
        elif result.dims[axis] != 1:
            return False
    result.rank = kept
    return True


cdef bint reshape(Result* result, int64_t size, const Value* shape) noexcept nogil:
    result.rank = read_reshaped(shape, size, result.dims)
    return result.rank >= 0


cdef bint has_shape(const Value* value, const Result* result) noexcept nogil:
    return value.rank == result.rank and same_dims(value.dims, result.dims, result.rank)
