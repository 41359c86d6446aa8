# What the kernels that use Winograd's transforms share. windows/winograd_simd.h describes the C side.
from libc.stdint cimport int64_t, uint16_t

from graphrt.kernels.core.base cimport Value
from graphrt.kernels.products.epilogues cimport Epilogue
from graphrt.kernels.windows.filters cimport Geometry


cdef extern from "windows/winograd_simd.h" nogil:
    enum:
        RUN "GRT_RUN"
        MOST_RUNS "GRT_MOST_RUNS"
        EVERY_OUTPUT "GRT_EVERY_OUTPUT"

    ctypedef struct Tile "grt_winograd_tile":
        int side, height, width
        const float** pixels
        const float* absent
        bint may_skip_zeros
        int64_t slices, channels
        float* out
        int64_t row_stride, pixel_stride, columns
        Epilogue epilogue

    ctypedef struct Range "grt_range":
        const char* start
        const char* stop

    ctypedef struct Fetches "grt_fetches":
        Range* next
        Range* end
        int64_t bytes

    ctypedef struct Slab "grt_winograd_slab":
        int64_t positions, tiles, columns, runs
        const float* inputs[MOST_RUNS]
        int64_t lengths[MOST_RUNS]
        float* weights
        float* sums
        int64_t input_position, weight_position, sums_position
        bint adds
        Fetches weights_ahead, images_ahead

    ctypedef uint16_t Doubts "grt_winograd_doubts"

    ctypedef struct Table "grt_winograd_table":
        int panel
        bint (*is_even)(const float*, int64_t) noexcept nogil
        void (*filter)(int, float*, int64_t, const float*, int64_t) noexcept nogil
        Doubts (*input)(const Tile*, float*, int64_t) noexcept nogil
        void (*multiply)(Slab*) noexcept nogil
        void (*output)(const Tile*, const float*, int64_t) noexcept nogil
        void (*direct)(const Tile*, Doubts, const float*) noexcept nogil
        bint (*gradient)(const Tile*, float*, int64_t) noexcept nogil
        void (*multiply_across)(const Slab*) noexcept nogil
        void (*add_taps)(float*, int64_t, int64_t, const Slab*) noexcept nogil


# Where a stack lies, and how much of it is inside the result.
ctypedef struct Stack:
    int64_t picture, y, x
    int height, width


cdef const Table* winograd_table() noexcept nogil

# Stacks are numbered row by row, through all the images.
cdef Stack stack_at(const Geometry* g, int side, int64_t index) noexcept nogil

# Point `tile.pixels` at the inputs of `tile.slices` tiles of a stack, from the padded volume's slice
# `z` on. Narrow ones are copied into `wide`.
cdef void point_at_pixels(
    Tile* tile, const Geometry* g, const Value* images, const Stack* at, int64_t z,
    const float* zeros, float* wide,
) noexcept nogil
