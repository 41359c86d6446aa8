from libc.stdint cimport int64_t

from graphrt.kernels.windows.filters cimport Geometry
from graphrt.kernels.products.epilogues cimport Epilogue


cdef extern from "windows/depthwise_simd.h" nogil:
    ctypedef struct Line "grt_depthwise_line":
        const void* image
        const void* filter

    ctypedef struct Row "grt_depthwise_row":
        Line* lines
        int64_t line_count
        int64_t taps
        int64_t stride
        int64_t dilation
        int64_t before
        int64_t length
        int64_t channels
        int64_t start
        int64_t stop
        void* out
        Epilogue epilogue


# Where the rows of one image or volume are: row y at `first` + (y % `kept`) rows.
ctypedef struct Lines:
    const char* first
    int64_t kept


# The whole of a row, for a geometry whose `filters` are the channels. `lines` has room for the
# filter's rows.
cdef Row row_for(const Geometry* geometry, Line* lines) noexcept nogil

# Compute row `y` of an image, once `row.out` and `row.epilogue` are set.
cdef void compute_row(
    Row* row, const Geometry* geometry, const void* filter, Lines lines, int64_t y
) noexcept nogil
