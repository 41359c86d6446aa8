# Works out where the elements of an elementwise operand lie, and the cheapest way to read them.
from libc.stdint cimport int64_t, uint64_t

from graphrt.kernels.core.base cimport Result, Value
from graphrt.kernels.elementwise.programs cimport DENSE, MAX_PERIOD, PERIODIC, SHIFTED, STRIDED, UNIFORM, Access


cdef enum:
    ANY_SIZE = -1


# As in lowering/windows.py.
ctypedef struct Window:
    int source_rank, rank
    int64_t source_dims[8]
    int64_t origin[8]
    int64_t sources[8]
    int64_t sizes[8]
    int64_t steps[8]
    int64_t low[8]
    int64_t high[8]
    uint64_t fill
    bint wraps


cdef inline void set_axis(
    Access* access, int axis, int64_t size, int64_t stride, int64_t low, int64_t high
) noexcept nogil:
    access.dims[axis], access.strides[axis] = size, stride
    access.low[axis], access.high[axis] = low, high


# Describe `value` in its own shape, or in that of `window`.
cdef inline bint lay_out(const Value* value, const Window* window, Access* layout) noexcept nogil:
    cdef int64_t strides[8]
    cdef int64_t stride = 1, size
    cdef int axis, source
    if value.rank < 0 or (window != NULL and value.rank != window.source_rank):
        return False
    layout.rank, layout.itemsize, layout.source_size = value.rank, value.itemsize, value.size
    layout.offset, layout.fill, layout.wraps = 0, 0, False
    for axis in reversed(range(value.rank)):
        set_axis(layout, axis, value.dims[axis], stride, 0, value.dims[axis])
        strides[axis] = stride
        stride *= value.dims[axis]
    if window == NULL:
        return True
    for axis in range(value.rank):
        if window.source_dims[axis] not in (ANY_SIZE, value.dims[axis]):
            return False
        layout.offset += window.origin[axis] * strides[axis]
    layout.rank, layout.fill, layout.wraps = window.rank, window.fill, window.wraps
    for axis in range(window.rank):
        source, size = window.sources[axis], window.sizes[axis]
        stride = 0 if source < 0 else window.steps[axis] * strides[source]
        if size == ANY_SIZE:
            set_axis(layout, axis, value.dims[source], stride, 0, value.dims[source])
        else:
            set_axis(layout, axis, size, stride, window.low[axis], window.high[axis])
    return True


# Add an axis after the others, merged into the last if it continues that one without a gap.
cdef inline void append_axis(
    Access* access, int64_t size, int64_t stride, int64_t low, int64_t high
) noexcept nogil:
    cdef int last = access.rank - 1
    cdef bint is_whole = low == 0 and high == size
    if is_whole and size == 1:
        return
    if is_whole and last >= 0 and access.strides[last] == stride * size:
        low, high = access.low[last] * size, access.high[last] * size
        set_axis(access, last, access.dims[last] * size, stride, low, high)
    else:
        set_axis(access, last + 1, size, stride, low, high)
        access.rank += 1


cdef inline bint has_dense_strides(const Access* access) noexcept nogil:
    cdef int64_t stride = 1
    cdef int axis
    for axis in reversed(range(access.rank)):
        if access.strides[axis] != stride:
            return False
        stride *= access.dims[axis]
    return access.rank > 0


# How to read an operand of `layout` in the order of an output of `shape`, which is not empty.
cdef inline void plan_access(
    const Access* layout, const Result* shape, int64_t size, Access* access
) noexcept nogil:
    cdef int axis, own
    cdef int64_t dim
    access[0] = layout[0]
    access.rank = 0
    for axis in range(shape.rank):
        own, dim = axis - shape.rank + layout.rank, shape.dims[axis]
        if own < 0:
            append_axis(access, dim, 0, 0, dim)
        elif layout.dims[own] == 1:
            append_axis(access, dim, 0, layout.low[own] * dim, layout.high[own] * dim)
        else:
            append_axis(access, dim, layout.strides[own], layout.low[own], layout.high[own])
    if access.rank == 0:
        set_axis(access, 0, 1, 0, 0, 1)

    cdef bint is_whole = access.low[0] == 0 and access.high[0] == access.dims[0]
    access.period = size // access.dims[0]
    access.kind = STRIDED
    if is_whole and access.rank <= 1 and access.strides[0] in (0, 1):
        access.kind = DENSE if access.strides[0] else UNIFORM
    elif is_whole and access.strides[0] == 0 and access.period <= MAX_PERIOD:
        access.kind = PERIODIC
    elif has_dense_strides(access):
        access.kind = SHIFTED
    if access.rank <= 1:
        set_axis(access, 1, access.dims[0], access.strides[0], access.low[0], access.high[0])
        set_axis(access, 0, 1, 0, 0, 1)
        access.rank = 2


# Whether to work row by row, reading operands where they lie, rather than to gather them.
# Rows cost least if all that sets them apart from dense operands is the distance between them.
cdef inline bint should_follow_rows(const Access* accesses, int count, int strip) noexcept nogil:
    cdef bint has_rows = False, are_plain = True
    cdef int slot, last
    cdef const Access* access
    for slot in range(count):
        access = &accesses[slot]
        if access.kind in (DENSE, UNIFORM):
            continue
        last = access.rank - 1
        if access.kind != STRIDED or access.strides[last] not in (0, 1):
            are_plain = False
        elif access.dims[last] >= 3 * strip:
            return True
        else:
            has_rows = True
            are_plain &= access.strides[last] == 1 and access.dims[last] >= strip
            are_plain &= access.high[last] - access.low[last] == access.dims[last]
    return has_rows and are_plain
