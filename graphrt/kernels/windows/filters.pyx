"""The base class of convolutions."""


cdef enum:
    LONGEST_AXIS = 1 << 30  # beyond it, padded sizes could overflow


cdef class FilterKernel(Kernel):
    """Each of the two `axes` is a stride, a dilation, and the two paddings or None for SAME.

    `filter_shape` is None if the filter is an input.
    """

    def __init__(self, axes, EpilogueSpec spec, filter_shape):
        cdef int index
        self.y, self.x = read_axis(axes[0]), read_axis(axes[1])
        self.spec, self.reads_values = spec, spec.reads_values
        self.is_constant = filter_shape is not None
        for index, size in enumerate(filter_shape or ()):
            self.filter_dims[index] = size

    cdef bint measure(
        self, Geometry* geometry, const int64_t* image, Value** inputs
    ) noexcept nogil:
        if not self.is_constant and inputs[1].rank != 4:
            return False
        cdef const int64_t* dims = &self.filter_dims[0] if self.is_constant else &inputs[1].dims[0]
        geometry.images, geometry.channels = image[0], image[3]
        geometry.y, geometry.x = self.y, self.x
        geometry.filter_depth, geometry.filters = dims[2], dims[3]
        return (
            image[3] > 0 and dims[2] > 0 and dims[3] > 0
            and measure_axis(&geometry.y, image[1], dims[0])
            and measure_axis(&geometry.x, image[2], dims[1])
        )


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
