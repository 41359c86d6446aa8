# cython: infer_types=True
"""What a product or convolution does with its sums, and the memory in which it keeps constants."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY
from libc.stdlib cimport free
from libc.string cimport memcpy

from graphrt.kernels.core.base cimport DECLINE, OK, Result, Value, set_result
from graphrt.kernels.core.checks cimport checked_size, read_reshaped, same_dims
from graphrt.kernels.core.fences cimport HAS_FENCES
from graphrt.kernels.core.memory cimport aligned_memory

import weakref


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
    BLOCK_FLOATS = 1 << 21
    FEWEST_SHARING_FLOATS = 1 << 14
    MOST_SHARING_FLOATS = 1 << 19


cdef class Floats:
    """Memory that starts on a cache line."""

    def __dealloc__(self):
        free(self.data)


cdef class Block(Floats):
    cdef int64_t used


cdef class Part(Floats):
    cdef Block block

    def __dealloc__(self):
        self.data = NULL


cdef object open_block = None  # a weak reference, so that it goes with its last part


cdef Floats allocate_floats(int64_t size):
    global open_block
    if HAS_FENCES or not FEWEST_SHARING_FLOATS <= size < MOST_SHARING_FLOATS:
        return with_memory(Floats(), size)
    cdef Part part = Part()
    part.block = None if open_block is None else open_block()
    if part.block is None or part.block.used + size > BLOCK_FLOATS:
        part.block = with_memory(Block(), BLOCK_FLOATS)
        open_block = weakref.ref(part.block)
    part.data, part.size = part.block.data + part.block.used, size
    part.block.used += (size + 15) // 16 * 16
    return part


cdef Floats with_memory(Floats floats, int64_t size):
    floats.data = <float*>aligned_memory(size * sizeof(float))
    if floats.data == NULL:
        raise MemoryError()
    floats.size = size
    return floats


cdef Floats copy_floats(array):
    cdef Py_buffer view
    PyObject_GetBuffer(array.astype("float32", "C", copy=False), &view, PyBUF_C_CONTIGUOUS)
    try:
        floats = allocate_floats(view.len // sizeof(float))
        memcpy(floats.data, view.buf, view.len)
        return floats
    finally:
        PyBuffer_Release(&view)


cdef class EpilogueSpec:
    """The steps of simd/epilogue.h, and a Reshape or a Squeeze of the result.

    `bias` and `slopes` are arrays. The arguments that end in `_input` are positions among the
    kernel's inputs, or -1. Tensors that are added must have the shape of the reshaped result.
    """

    def __init__(
        self, *, bias=None, int before_input=-1, float low=-INFINITY, float high=INFINITY,
        slopes=None, activation=None, int after_input=-1, int shape_input=-1, squeezed=(),
    ):
        self.constants = no_epilogue()
        self.constants.low, self.constants.high, self.constants.activation = low, high, ACTIVATIONS[activation]
        if bias is not None:
            self.bias = copy_floats(bias)
            self.constants.bias = self.bias.data
        if slopes is not None:
            self.slopes = copy_floats(slopes)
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
        if (
            size < 0
            or (self.constants.bias and self.bias.size != columns)
            or (self.constants.slopes and self.slopes.size != columns)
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
            epilogue.before = <const float*>call.inputs[self.before_input].data
        if self.after_input >= 0:
            epilogue.after = <const float*>call.inputs[self.after_input].data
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
