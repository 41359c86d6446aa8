# cython: infer_types=True
# simd: gemm_simd.c (float32 float64), integer_simd.c (float32 float64)
"""Packed weights, and the division of matrix products among threads."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer

from graphrt.kernels.core.base cimport FLOAT32, FLOAT64, INT32, INT64, PARALLEL_WORK, simd_level, span_of
from graphrt.kernels.core.elements cimport computed_dtype, itemsize
from graphrt.kernels.products.epilogues cimport allocate_constants, copy_constants

import numpy as np


cdef extern from "products/gemm_simd.h" nogil:
    enum:
        GRT_BFLOAT16
        GRT_FLOAT16
        GRT_SIGNED_BYTES
        GRT_UNSIGNED_BYTES

    const Gemm* grt_gemm_for(int level, int dtype)
    const Gemm* grt_integer_gemm_for(int level, int float_dtype)


cdef enum:
    BLOCK_BYTES = 192 * 1024  # of the left operand, which stay in the L2 cache while panels pass
    FEWEST_BLOCK_ROWS = 96
    MOST_BLOCK_ROWS = 192
    MOST_SUMS = 64 * 1024     # that a task holds in scratch, on their way to a narrow result
    FEWEST_NARROWED_BYTES = 256 * 1024  # fewer stay in the cache, where widening only costs time
    TASK_WORK = 16 * PARALLEL_WORK
    MOST_TASKS_A_THREAD = 4


cdef int level = simd_level()
cdef dict numbers = {
    "float32": FLOAT32, "float64": FLOAT64, "float16": GRT_FLOAT16, "bfloat16": GRT_BFLOAT16,
    "int8": GRT_SIGNED_BYTES, "uint8": GRT_UNSIGNED_BYTES, "int32": INT32, "int64": INT64,
}


cdef const Gemm* gemm_table(int dtype) noexcept nogil:
    if is_integer_operand(dtype):
        return grt_integer_gemm_for(level, FLOAT64 if dtype == INT64 else FLOAT32)
    return grt_gemm_for(level, dtype)


cdef class Weights:
    """Constant matrices of one shape, laid out for the micro-kernels."""

    cdef int allocate(self, int dtype, int64_t count, int64_t depth, int64_t columns) except -1:
        cdef const Gemm* gemm = gemm_table(dtype)
        cdef int64_t size = operand_bytes(dtype), line = 64 // size
        self.count, self.depth, self.columns = count, depth, columns
        if is_integer_operand(dtype):  # whole words, and one for the column's total
            depth = depth + 1 if size > 1 else round_up(depth + 4, 4)
        elif dtype == SCALED_BYTES:
            depth = scaled_bytes(depth)
        # The spare cache line keeps matrices that are used together out of one cache set.
        self.matrix_stride = round_up(depth * round_up(columns, gemm.lanes), line) + line
        self.memory = allocate_constants(count * self.matrix_stride * size)
        self.first = Matrix(self.memory.data, dtype, gemm.panel_for(columns), 0, depth)
        return 0


# So few columns would leave most of each vector idle. Held by column, they give dot products.
cdef bint suits_dots(int dtype, int64_t columns, int64_t run_length) noexcept:
    cdef int64_t lanes = gemm_table(dtype).lanes
    return not is_integer_operand(dtype) and 2 * columns <= min(lanes, 8) and run_length >= 2 * columns * lanes


def pack_weights(matrices, int64_t run_length):
    """Pack [count, depth, columns], whose depth is read `run_length` at a time."""
    cdef Weights weights
    cdef int dtype = numbers[matrices.dtype.name]
    count, depth, columns = matrices.shape
    if not suits_dots(dtype, columns, run_length):
        return pack_as(dtype, matrices)
    weights = Weights()
    weights.count, weights.depth, weights.columns = count, depth, columns
    weights.matrix_stride = depth * columns
    weights.memory = copy_constants(matrices.swapaxes(1, 2))
    weights.first = Matrix(weights.memory.data, dtype, 0, 1, depth)
    return weights


def pack_matrix(matrix):
    """Pack the weights of a contraction, which can read them in other dtypes than their own."""
    cdef Weights weights
    cdef int dtype = numbers[matrix.dtype.name]
    depth, columns = matrix.shape
    if suits_dots(dtype, columns, depth):
        return pack_weights(matrix[np.newaxis], depth)
    if dtype == GRT_BFLOAT16 and depth % 2 == 0 and gemm_table(dtype).takes_pairs():
        pairs = np.ascontiguousarray(np.stack([matrix[0::2], matrix[1::2]], -1))
        weights = pack_as(FLOAT32, pairs.view(np.float32)[None, ..., 0])
        weights.first.dtype, weights.first.depth_stride = BFLOAT16_PAIRS, False
        return weights
    if dtype == FLOAT32 and matrix.nbytes >= FEWEST_NARROWED_BYTES:
        return pack_scaled(matrix) or pack_as(narrowest_dtype(matrix.ravel("K")), matrix[np.newaxis])
    return pack_as(dtype, matrix[np.newaxis])


# None unless the weights were quantized.
cdef Weights pack_scaled(matrix):
    cdef Weights weights = Weights()
    cdef const Gemm* gemm = gemm_table(FLOAT32)
    cdef int64_t depth = matrix.shape[0], columns = matrix.shape[1]
    cdef Py_buffer view
    cdef Matrix source, trial = Matrix(NULL, SCALED_BYTES, 0, 0, 0)
    PyObject_GetBuffer(matrix, &view, PyBUF_STRIDES)
    try:
        source = Matrix(view.buf, FLOAT32, 0, view.strides[0] // 4, view.strides[1] // 4)
        if not gemm.pack_scaled(&trial, &source, depth, columns):
            return None
        weights.allocate(SCALED_BYTES, 1, depth, columns)
        with nogil:
            weights.first.depth_stride = gemm.pack_scaled(&weights.first, &source, depth, columns)
        return weights if weights.first.depth_stride else None
    finally:
        PyBuffer_Release(&view)


# The least dtype that holds these values. Weights that a graph casts up come back down this way.
cdef int narrowest_dtype(values):
    cdef Py_buffer view
    PyObject_GetBuffer(values, &view, PyBUF_C_CONTIGUOUS)
    try:
        for narrow in (GRT_FLOAT16, GRT_BFLOAT16):
            if gemm_table(FLOAT32).fits(narrow, view.buf, view.len // sizeof(float)):
                return narrow
        return FLOAT32
    finally:
        PyBuffer_Release(&view)


cdef Weights pack_as(int dtype, matrices):
    cdef Weights weights = Weights()
    cdef int given = numbers[matrices.dtype.name]
    cdef const Gemm* gemm = gemm_table(dtype)
    cdef Py_buffer view
    cdef Matrix source, packed
    weights.allocate(dtype, matrices.shape[0], matrices.shape[1], matrices.shape[2])
    PyObject_GetBuffer(matrices, &view, PyBUF_STRIDES)
    with nogil:
        size, is_finite = operand_bytes(given), not is_integer_operand(dtype)
        source = Matrix(NULL, given, 0, view.strides[1] // size, view.strides[2] // size)
        for index in range(weights.count):
            source.data = <const char*>view.buf + index * view.strides[0]
            packed = matrix_of(weights, index)
            gemm.pack(&packed, &source, weights.depth, weights.columns)
            is_finite = is_finite and gemm.are_finite(
                dtype, packed.data, weights.depth * round_up(weights.columns, gemm.lanes)
            )
    PyBuffer_Release(&view)
    weights.first.depth_stride = is_finite  # which is what a packed matrix has in its place
    return weights


cdef void plan_grid(
    Grid* grid, Call* call, int64_t batches, int64_t rows, int64_t columns, int64_t depth,
    const Matrix* b,
) noexcept nogil:
    cdef const Gemm* gemm = gemm_table(b.dtype)
    grid[0] = Grid(gemm, batches, rows, columns, gemm.panel_for(columns), 1, 1, 1, False, 0, 0)
    if batches == 0 or rows == 0 or columns == 0:
        call.tasks[0] = 0
        return
    cdef int64_t vectors = parts_of(columns, gemm.lanes), panels = parts_of(columns, grid.panel)
    cdef int64_t steps = depth // 4 if is_integer_operand(b.dtype) and operand_bytes(b.dtype) == 1 else depth
    call.work = batches * (vectors * ((rows + 2) * steps // 2 + 2 * rows) + 100)
    if call.work >= PARALLEL_WORK and call.threads > 1:
        tasks_each = min(1 + call.work // (call.threads * TASK_WORK), MOST_TASKS_A_THREAD)
        divide(grid, call.threads, tasks_each)
    if b.panel:
        fitting = BLOCK_BYTES // itemsize(computed_dtype(b.dtype)) // (depth + 1)
        grid.block_rows = min(max(fitting, FEWEST_BLOCK_ROWS), MOST_BLOCK_ROWS)
    else:  # each block packs `b` again
        grid.block_rows = 2 * MOST_BLOCK_ROWS
    grid.block_rows = min(grid.block_rows, parts_of(rows, grid.row_parts))
    if operand_bytes(b.dtype) == 2 or b.dtype == BFLOAT16_PAIRS:
        fitting = parts_of(MOST_SUMS, grid.block_rows * grid.panel)
        grid.column_parts *= parts_of(panels, fitting * grid.column_parts)
    call.tasks[0] = grid.batch_parts * grid.row_parts * grid.column_parts
    columns = min(parts_of(panels, grid.column_parts) * grid.panel, columns)
    grid.scratch_bytes = gemm.scratch_for(grid.block_rows, columns, depth, b)


cdef void divide(Grid* grid, int64_t threads, int64_t tasks_each) noexcept nogil:
    if grid.batches % threads == 0 or grid.batches >= 4 * threads:
        grid.batch_parts = min(grid.batches, threads * tasks_each)
        return
    grid.batch_parts = grid.batches
    cdef int64_t panels = parts_of(grid.columns, grid.panel), least = -1, cost, rows, columns
    for across in range(1, min(threads, panels) + 1):
        rows = parts_of(grid.rows, threads // across)
        columns = min(parts_of(panels, across) * grid.panel, grid.columns)
        # A thread's arithmetic, and what it must fetch: other threads' rows cost the most.
        cost = rows * columns + 12 * rows + 4 * columns
        if least < 0 or cost < least:
            least = cost
            grid.row_parts, grid.column_parts = min(threads // across, grid.rows), across
    # Finer tasks let one thread make up for another's delay.
    grid.by_columns = grid.column_parts > 1
    if grid.by_columns:
        grid.column_parts *= max(min(tasks_each, panels // (4 * grid.column_parts)), 1)
    else:
        grid.row_parts *= max(min(tasks_each, grid.rows // (FEWEST_BLOCK_ROWS * grid.row_parts)), 1)


cdef Share share_of(const Grid* grid, int64_t task) noexcept nogil:
    cdef int64_t parts = grid.row_parts * grid.column_parts, part = task % parts
    cdef int64_t row = part % grid.row_parts if grid.by_columns else part // grid.column_parts
    cdef int64_t column = part // grid.row_parts if grid.by_columns else part % grid.column_parts
    cdef Span panels = span_of(parts_of(grid.columns, grid.panel), column, grid.column_parts)
    cdef Share share
    share.batches = span_of(grid.batches, task // parts, grid.batch_parts)
    share.rows = span_of(grid.rows, row, grid.row_parts)
    share.columns = Span(panels.start * grid.panel, min(panels.stop * grid.panel, grid.columns))
    return share
