from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport Span
from graphrt.kernels.windows.filters cimport Geometry
from graphrt.kernels.products.epilogues cimport Epilogue


cdef extern from "windows/depthwise_simd.h" nogil:
    enum:
        OWN_CHANNEL "GRT_OWN_CHANNEL"
        SWAPPED_CHANNELS "GRT_SWAPPED_CHANNELS"
        EVERY_CHANNEL "GRT_EVERY_CHANNEL"
        BAND_ROWS "GRT_BAND_ROWS"

    ctypedef struct Line "grt_depthwise_line":
        const void* image
        const void* filter

    ctypedef struct Band "grt_depthwise_band":
        Line* lines
        int64_t rows
        int64_t line_counts[BAND_ROWS]
        int source
        int64_t depth, filters
        int64_t taps, stride, dilation, before, length
        int64_t start, stop
        void* out
        int64_t row_stride
        Epilogue epilogue


# Where the rows of one image or volume are: row y at `first` + (y % `kept`) rows.
ctypedef struct Lines:
    const char* first
    int64_t kept


# For whole rows. The geometry has the filter's depth and all its `filters`, as `source` sees them.
# `lines` has room for BAND_ROWS times the filter's rows.
cdef Band band_for(const Geometry* geometry, int source, Line* lines) noexcept nogil

# Compute some `rows` of an image, once `band.out` and `band.epilogue` are set for the first.
cdef void compute_rows(
    Band band, const Geometry* geometry, const void* filter, Lines lines, Span rows
) noexcept nogil
