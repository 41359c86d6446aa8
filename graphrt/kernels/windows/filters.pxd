# The geometry of a filter that slides over channels-last images or volumes.
#
# An image is a volume of one slice. Kernels work along rows, which are numbered through all the
# slices of all the images; so are the rows of the filter.
from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport Call, Kernel, Span, Value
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
    Axis z
    Axis y
    Axis x
    int64_t channels
    int64_t filter_depth  # the filter's last two sizes
    int64_t filters


cdef class FilterKernel(Kernel):
    cdef int rank
    cdef Axis z, y, x
    cdef EpilogueSpec spec
    cdef bint is_constant        # whether the filter has been taken in; otherwise it is input 1
    cdef int64_t filter_dims[5]

    # False if the shapes are not valid, or the output has no rows or columns.
    cdef bint measure(self, Geometry* geometry, const Value* image, Value** inputs) noexcept nogil
    # Fill the `rank` sizes of the convolution's result.
    cdef void shape_result(self, int64_t* dims, const Geometry* g, int64_t channels) noexcept nogil
    cdef int bind_result(
        self, Call* call, EpilogueSpec spec, const Geometry* g, int64_t channels
    ) noexcept nogil


cdef inline int64_t image_rows(const Geometry* g) noexcept nogil:
    return g.images * g.z.length * g.y.length


cdef inline int64_t result_rows(const Geometry* g) noexcept nogil:
    return g.images * g.z.count * g.y.count


cdef inline int64_t filter_rows(const Geometry* g) noexcept nogil:
    return g.z.taps * g.y.taps


cdef inline int64_t input_at(const Axis* axis, int64_t output, int64_t tap) noexcept nogil:
    return output * axis.stride + tap * axis.dilation - axis.before


# The output whose `tap` reads `position`, or -1.
cdef inline int64_t output_at(const Axis* axis, int64_t position, int64_t tap) noexcept nogil:
    cdef int64_t start = position + axis.before - tap * axis.dilation
    if start < 0 or start % axis.stride or start // axis.stride >= axis.count:
        return -1
    return start // axis.stride


# The outputs i for which i * stride + shift is inside the input.
cdef inline Span outputs_inside(const Axis* axis, int64_t shift) noexcept nogil:
    cdef int64_t start = min((max(-shift, 0) + axis.stride - 1) // axis.stride, axis.count)
    cdef int64_t stop = (max(axis.length - shift, 0) + axis.stride - 1) // axis.stride
    return Span(start, max(min(stop, axis.count), start))


# An image that is a single column lies in memory as a single row would, which is quicker to walk.
cdef inline void lay_column_flat(Geometry* geometry) noexcept nogil:
    if geometry.x.length == geometry.x.taps == geometry.x.count == 1 and geometry.x.before == 0:
        geometry.z, geometry.y, geometry.x = geometry.x, geometry.z, geometry.y
