# The geometry of a filter that slides over channels-last images.
from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport Kernel, Span, Value
from graphrt.kernels.products.epilogues cimport EpilogueSpec


# One spatial axis. Output i reads the inputs i * stride - before + tap * dilation.
ctypedef struct Axis:
    int64_t stride
    int64_t dilation
    int64_t before   # padding; -1 for SAME until the axis is measured
    int64_t after
    int64_t taps
    int64_t length   # of the input
    int64_t count    # of the outputs


ctypedef struct Geometry:
    int64_t images
    Axis y
    Axis x
    int64_t channels
    int64_t filter_depth  # the filter's third and fourth sizes
    int64_t filters


cdef class FilterKernel(Kernel):
    cdef Axis y, x
    cdef EpilogueSpec spec
    cdef bint is_constant        # whether the filter has been taken in; otherwise it is input 1
    cdef int64_t filter_dims[4]

    # False if the shapes are not valid, or the output has no rows or columns.
    cdef bint measure(self, Geometry* geometry, const int64_t* image, Value** inputs) noexcept nogil


# The outputs i for which i * stride + shift is inside the input.
cdef inline Span outputs_inside(const Axis* axis, int64_t shift) noexcept nogil:
    cdef int64_t start = min((max(-shift, 0) + axis.stride - 1) // axis.stride, axis.count)
    cdef int64_t stop = (max(axis.length - shift, 0) + axis.stride - 1) // axis.stride
    return Span(start, max(min(stop, axis.count), start))


# An image that is a single column lies in memory as a single row would, which is quicker to walk.
cdef inline void lay_column_flat(Geometry* geometry) noexcept nogil:
    if geometry.x.length == geometry.x.taps == geometry.x.count == 1 and geometry.x.before == 0:
        geometry.x, geometry.y = geometry.y, geometry.x
