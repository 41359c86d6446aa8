"""Kernels that reorder or repeat one tensor. Their contract is that of copying.pxd."""

from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport DECLINE, MAX_RANK, OK, Call, Value, set_result
from graphrt.kernels.core.checks cimport checked_axis, checked_product, read_ints, set_checked_result
from graphrt.kernels.movement.copying cimport (
    Mover, Piece, add_axis, add_dense_piece, dense_steps, start_piece,
)


cdef class Rearrangement(Mover):
    """Inputs: x, and a vector of integers that says what to do with it."""

    def __cinit__(self):
        self.reads_values = 0b10

    cdef int describe(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef int64_t[MAX_RANK] ints, steps
        cdef int count = read_ints(call.inputs[1], ints)
        cdef Piece piece
        if count < 0:
            return DECLINE
        dense_steps(x.rank, x.dims, x.itemsize, steps)
        start_piece(&piece, 0, 0, x.itemsize)
        return self.arrange(call, x, steps, count, ints, &piece) or add_dense_piece(call, &piece)

    # Sets the result's shape, and gives `piece` the axes along which x is read.
    cdef int arrange(
        self, Call* call, const Value* x, const int64_t* steps, int count, const int64_t* ints,
        Piece* piece,
    ) noexcept nogil:
        return DECLINE


cdef class Transpose(Rearrangement):
    cdef int arrange(
        self, Call* call, const Value* x, const int64_t* steps, int count, const int64_t* perm,
        Piece* piece,
    ) noexcept nogil:
        cdef int64_t[MAX_RANK] dims
        cdef int axis, seen = 0
        if count != x.rank:
            return DECLINE
        for axis in range(count):
            if not 0 <= perm[axis] < count or seen >> perm[axis] & 1:
                return DECLINE
            seen |= 1 << perm[axis]
            dims[axis] = x.dims[perm[axis]]
            add_axis(piece, dims[axis], steps[perm[axis]], 0)
        set_result(call, 0, count, dims)
        return OK


cdef class Reverse(Rearrangement):
    cdef int arrange(
        self, Call* call, const Value* x, const int64_t* steps, int count, const int64_t* axes,
        Piece* piece,
    ) noexcept nogil:
        cdef int axis, position
        cdef int flipped = 0
        for position in range(count):
            axis = checked_axis(axes[position], x.rank)
            if axis < 0 or flipped >> axis & 1:
                return DECLINE
            flipped |= 1 << axis
            piece.source += (x.dims[axis] - 1) * steps[axis]
        for axis in range(x.rank):
            add_axis(piece, x.dims[axis], -steps[axis] if flipped >> axis & 1 else steps[axis], 0)
        set_result(call, 0, x.rank, x.dims)
        return OK


cdef class Tile(Rearrangement):
    cdef int arrange(
        self, Call* call, const Value* x, const int64_t* steps, int count, const int64_t* multiples,
        Piece* piece,
    ) noexcept nogil:
        cdef int64_t[MAX_RANK] dims
        cdef int axis
        if count != x.rank:
            return DECLINE
        for axis in range(count):
            dims[axis] = checked_product(multiples[axis], x.dims[axis])
            add_axis(piece, multiples[axis] if x.dims[axis] else 0, 0, 0)  # no size bounds it then
            add_axis(piece, x.dims[axis], steps[axis], 0)
        return set_checked_result(call, 0, count, dims)


cdef class BroadcastTo(Rearrangement):
    cdef int arrange(
        self, Call* call, const Value* x, const int64_t* steps, int count, const int64_t* dims,
        Piece* piece,
    ) noexcept nogil:
        cdef int axis, extra = count - x.rank
        if extra < 0:
            return DECLINE
        for axis in range(count):
            if axis < extra or x.dims[axis - extra] == 1:
                add_axis(piece, dims[axis], 0, 0)
            elif x.dims[axis - extra] == dims[axis]:
                add_axis(piece, dims[axis], steps[axis - extra], 0)
            else:
                return DECLINE
        return set_checked_result(call, 0, count, dims)


cdef class Fill(BroadcastTo):
    """Inputs: the value, then the shape."""

    cdef int describe(self, Call* call) noexcept nogil:
        return BroadcastTo.describe(self, call) if call.inputs[0].rank == 0 else DECLINE


cdef class BlockShuffle(Mover):
    """SpaceToDepth or DepthToSpace, on NHWC images."""

    cdef int64_t block
    cdef bint to_depth

    def __init__(self, block, to_depth):
        self.block = block
        self.to_depth = to_depth

    cdef int describe(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef int64_t block = self.block, area = checked_product(block, block)
        cdef int64_t[4] dims = [x.dims[0], x.dims[1], x.dims[2], x.dims[3]]
        cdef int64_t first, second, run
        if x.rank != 4 or area < 1:
            return DECLINE
        # Either way the middle axes of [rows, first, second, run] change places.
        if self.to_depth:
            if dims[1] % block or dims[2] % block:
                return DECLINE
            first, second, run = block, dims[2] // block, block * dims[3]
            dims[1], dims[2], dims[3] = dims[1] // block, second, checked_product(dims[3], area)
        else:
            if dims[3] % area:
                return DECLINE
            first, second, run = dims[2], block, dims[3] // block
            dims[1], dims[2] = checked_product(dims[1], block), checked_product(dims[2], block)
            dims[3] //= area
        run *= x.itemsize
        cdef Piece piece
        start_piece(&piece, 0, 0, run)
        add_axis(&piece, dims[0] * min(dims[1], x.dims[1]), first * second * run, 0)
        add_axis(&piece, second, run, 0)
        add_axis(&piece, first, second * run, 0)
        return set_checked_result(call, 0, 4, dims) or add_dense_piece(call, &piece)
