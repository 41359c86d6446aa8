# What kernels that are made of matrix products share. products/gemm_simd.h describes the C side.
from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport Call, Span, Watch
from graphrt.kernels.products.epilogues cimport Constants, Epilogue


cdef extern from "products/gemm_simd.h" nogil:
    enum:
        BFLOAT16_PAIRS "GRT_BFLOAT16_PAIRS"
        SCALED_BYTES "GRT_SCALED_BYTES"
        MOST_BATCH_BYTES "GRT_MOST_BATCH_BYTES"

    int64_t operand_bytes "grt_operand_bytes"(int dtype)
    int64_t scaled_bytes "grt_scaled_bytes"(int64_t depth)
    bint is_integer_operand "grt_is_integer_operand"(int dtype)

    ctypedef struct Matrix "grt_matrix":
        const void* data
        int dtype
        int64_t panel
        int64_t depth_stride
        int64_t column_stride

    ctypedef struct Product "grt_product":
        int64_t rows
        int64_t columns
        int64_t runs
        int64_t run_length
        int64_t all_rows
        int64_t all_columns
        const void** a
        int a_dtype
        int64_t a_offset
        Matrix b
        const void* next_b
        void* c
        int64_t c_stride
        Epilogue epilogue
        char* scratch
        Watch* watch

    ctypedef struct Batch "grt_product_batch":
        int64_t count
        int64_t rows
        int64_t columns
        int64_t depth
        const void* a
        int64_t a_batch
        int64_t a_row
        int64_t a_depth
        Matrix b
        int64_t b_batch
        void* c
        int64_t c_batch
        int64_t c_row
        const Epilogue* epilogue
        char* scratch
        Watch* watch

    ctypedef struct Gemm "grt_gemm_table":
        int lanes
        int64_t (*panel_for)(int64_t) noexcept nogil
        int64_t (*scratch_for)(int64_t, int64_t, int64_t, const Matrix*) noexcept nogil
        void (*pack)(const Matrix*, const Matrix*, int64_t, int64_t) noexcept nogil
        void (*gather)(void*, int64_t, const Matrix*, int64_t, int64_t) noexcept nogil
        void (*add)(void*, const void*, int64_t) noexcept nogil
        void (*multiply)(const Product*) noexcept nogil
        void (*multiply_term)(const Product*, bint, bint) noexcept nogil
        void (*apply_epilogue)(
            const Epilogue*, void*, int64_t, const void*, int64_t, int64_t
        ) noexcept nogil
        void (*apply_late_steps)(const Epilogue*, void*, int64_t, int64_t, int64_t) noexcept nogil
        void (*multiply_batch)(const Batch*) noexcept nogil
        bint (*are_finite)(int, const void*, int64_t) noexcept nogil
        bint (*fits)(int, const void*, int64_t) noexcept nogil
        bint (*pack_scaled)(const Matrix*, const Matrix*, int64_t, int64_t) noexcept nogil
        bint (*takes_pairs)() noexcept nogil


cdef const Gemm* gemm_table(int dtype) noexcept nogil


cdef class Weights:
    cdef Constants memory
    cdef Matrix first
    cdef int64_t count, depth, columns, matrix_stride
    cdef object __weakref__

    cdef int allocate(self, int dtype, int64_t count, int64_t depth, int64_t columns) except -1


# How `batches` products of [rows, depth] by [depth, columns] are cut into tasks.
ctypedef struct Grid:
    const Gemm* gemm
    int64_t batches
    int64_t rows
    int64_t columns
    int64_t panel         # columns are cut at multiples of this
    int64_t batch_parts
    int64_t row_parts
    int64_t column_parts
    bint by_columns       # whether a thread's run of tasks shares columns, rather than rows
    int64_t block_rows    # the most rows that a task multiplies at once
    int64_t scratch_bytes # for its Product


ctypedef struct Share:
    Span batches
    Span rows
    Span columns


# Fill `grid`, and set the call's work and the tasks of its first phase. `b.data` is not read.
cdef void plan_grid(
    Grid* grid, Call* call, int64_t batches, int64_t rows, int64_t columns, int64_t depth,
    const Matrix* b,
) noexcept nogil
cdef Share share_of(const Grid* grid, int64_t task) noexcept nogil


cdef inline int64_t parts_of(int64_t count, int64_t size) noexcept nogil:
    return (count + size - 1) // size


cdef inline int64_t round_up(int64_t count, int64_t unit) noexcept nogil:
    return parts_of(count, unit) * unit


# How many of `remaining` rows to take next, so that the last block is not a short one.
cdef inline int64_t next_block(int64_t remaining, int64_t most) noexcept nogil:
    if remaining <= most:
        return remaining
    return min(round_up(parts_of(remaining, parts_of(remaining, most)), 12), most)


# `b` from `column` on, which must be the first of a panel.
cdef inline Matrix columns_from(Matrix b, int64_t column) noexcept nogil:
    b.data = <const char*>b.data + column * b.column_stride * operand_bytes(b.dtype)
    return b


cdef inline Matrix matrix_of(Weights weights, int64_t index) noexcept nogil:
    cdef Matrix matrix = weights.first
    matrix.data = <const char*>matrix.data + index * weights.matrix_stride * operand_bytes(matrix.dtype)
    return matrix


# Take `size` bytes from the front of a scratch area, which stays aligned.
cdef inline void* take(char** scratch, int64_t size) noexcept nogil:
    scratch[0] += round_up(size, 64)
    return scratch[0] - round_up(size, 64)
