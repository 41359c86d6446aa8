# Where the pixels of a batch of images lie, when they are a view of a kernel's input.
from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport DECLINE, MAX_RANK, OK, Value
from graphrt.kernels.movement.copying cimport dense_steps


cdef extern from "images/resample_simd.h" nogil:
    enum:
        FEW_CHANNELS "GRT_FEW_CHANNELS"


# A View of lowering/primitives.py with four axes and no padding. -1 stands for None.
ctypedef struct Cut:
    int rank
    int64_t[8] source_dims, origin
    int64_t[4] axes, sizes, steps


# A row is read as pixels of `stride` elements, of which channel c is `channel + c * turn`.
# Unless it `is_in_place`, it must be copied to lie so.
ctypedef struct Source:
    int64_t[4] dims, steps  # the steps and the offset are in bytes
    int64_t offset, stride, channel, turn
    bint is_in_place


cdef inline Cut cut_of(view):
    cdef Cut cut
    cdef int axis
    dims, origin, axes = view[:3] if view else ([None] * 4, [0] * 4, [(at, None, 1) for at in range(4)])
    cut.rank = len(dims)
    for axis in range(min(cut.rank, MAX_RANK)):
        cut.source_dims[axis] = -1 if dims[axis] is None else dims[axis]
        cut.origin[axis] = origin[axis]
    for axis in range(4):
        cut.axes[axis], size, cut.steps[axis] = axes[axis][:3]
        cut.sizes[axis] = -1 if size is None else size
    return cut


# With `keeps_order`, a pixel's channels are not reversed on the way.
cdef inline int find_source(
    Source* source, const Cut* cut, const Value* x, bint keeps_order
) noexcept nogil:
    cdef int64_t[MAX_RANK] steps
    cdef int axis, last = x.rank - 1
    if x.rank != cut.rank or x.size == 0:
        return DECLINE
    dense_steps(x.rank, x.dims, x.itemsize, steps)
    source.offset = 0
    for axis in range(x.rank):
        if cut.source_dims[axis] not in (-1, x.dims[axis]):
            return DECLINE
        source.offset += cut.origin[axis] * steps[axis]
    for axis in range(4):
        source.dims[axis] = x.dims[cut.axes[axis]] if cut.sizes[axis] < 0 else cut.sizes[axis]
        source.steps[axis] = 0 if cut.axes[axis] < 0 else cut.steps[axis] * steps[cut.axes[axis]]
        if source.dims[axis] == 0:
            return DECLINE
    source.stride, source.channel, source.turn = source.dims[3], 0, 1
    source.is_in_place = source.steps[2] == source.stride * x.itemsize and (
        source.stride == 1 or source.steps[3] == x.itemsize
    )
    if source.is_in_place or last < 1 or cut.axes[2] != last - 1 or x.dims[last] > FEW_CHANNELS:
        return OK
    if cut.steps[2] == 1:  # all channels are resampled, and the choice is made afterwards
        source.is_in_place, source.stride = True, x.dims[last]
        source.channel, source.turn = cut.origin[last], source.steps[3] // x.itemsize
        source.offset -= source.channel * x.itemsize
    elif cut.steps[2] == -1 and not keeps_order:  # a whole row is reversed fastest
        source.stride, source.channel = x.dims[last], x.dims[last] - 1 - cut.origin[last]
        source.turn, source.steps[3] = -source.steps[3] // x.itemsize, -x.itemsize
        source.offset += source.channel * x.itemsize
    return OK
