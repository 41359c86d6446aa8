"""The base class of convolutions."""


cdef enum:
    LONGEST_AXIS = 1 << 30  # beyond it, padded sizes could overflow


cdef class FilterKernel(Kernel):
    """Each of the two or three `axes` is a stride, a dilation, and the two paddings or None for SAME.

    `filter_shape` is None if the filter is an input.
    """

    def __init__(self, axes, EpilogueSpec spec, filter_shape):
        cdef int index
        *_, y, x = axes
        self.rank, self.y, self.x = len(axes) + 2, read_axis(y), read_axis(x)
        self.z = read_axis(axes[0]) if self.rank == 5 else Axis(1, 1, 0, 0, 1, 1, 1)
        self.spec, self.reads_values = spec, spec.reads_values
        self.is_constant = filter_shape is not None
        for index, size in enumerate(filter_shape or ()):
            self.filter_dims[index] = size

    cdef bint measure(self, Geometry* geometry, const Value* image, Value** inputs) noexcept nogil:
        cdef int last = self.rank - 1
        if image.rank != self.rank or (not self.is_constant and inputs[1].rank != self.rank):
            return False
        cdef const int64_t* dims = &self.filter_dims[0] if self.is_constant else &inputs[1].dims[0]
        geometry.images, geometry.channels = image.dims[0], image.dims[last]
        geometry.z, geometry.y, geometry.x = self.z, self.y, self.x
        geometry.filter_depth, geometry.filters = dims[last - 1], dims[last]
        return (
            geometry.channels > 0 and geometry.filter_depth > 0 and geometry.filters > 0
            and (self.rank == 4 or measure_axis(&geometry.z, image.dims[1], dims[0]))
            and measure_axis(&geometry.y, image.dims[last - 2], dims[last - 3])
            and measure_axis(&geometry.x, image.dims[last - 1], dims[last - 2])
        )

    cdef void shape_result(self, int64_t* dims, const Geometry* g, int64_t channels) noexcept nogil:
        dims[0], dims[1] = g.images, g.z.count
        dims[self.rank - 3], dims[self.rank - 2], dims[self.rank - 1] = g.y.count, g.x.count, channels

    cdef int bind_result(
        self, Call* call, EpilogueSpec spec, const Geometry* g, int64_t channels
    ) noexcept nogil:
        cdef int64_t dims[5]
        self.shape_result(dims, g, channels)
        return spec.bind(call, self.rank, dims, channels)


cdef Axis read_axis(axis):
    stride, dilation, padding = axis
    before, after = [min(amount, LONGEST_AXIS) for amount in padding or (-1, -1)]
    return Axis(min(stride, LONGEST_AXIS), min(dilation, LONGEST_AXIS), before, after, 0, 0, 0)


cdef bint measure_axis(Axis* axis, int64_t length, int64_t taps) noexcept nogil:
    if taps < 1 or length < 1:
        return False
    if max(length, taps, axis.stride, axis.dilation, axis.before, axis.after) >= LONGEST_AXIS:
        return False
    cdef int64_t extent = (taps - 1) * axis.dilation + 1, padding
    if extent >= LONGEST_AXIS:
        return False
    if axis.before < 0:
        padding = max((length - 1) // axis.stride * axis.stride + extent - length, 0)
        axis.before, axis.after = padding // 2, padding - padding // 2
    axis.taps, axis.length = taps, length
    axis.count = (axis.before + length + axis.after - extent + axis.stride) // axis.stride
    return axis.count > 0
