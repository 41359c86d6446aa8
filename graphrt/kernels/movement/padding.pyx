"""Kernels that add or remove borders. Their contract is that of copying.pxd."""

from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport DECLINE, MAX_RANK, OK, Call, Value, int_at
from graphrt.kernels.core.checks cimport (
    SIZE_LIMIT, checked_product, checked_size, read_ints, set_checked_result, size_of,
)
from graphrt.kernels.movement.copying cimport (
    ZEROS, Axis, Mover, Piece, add_axis, add_piece, dense_steps, start_piece,
)


cdef enum:
    MAX_BLOCK_SIZE = 1 << 14


ctypedef struct Border:
    int64_t before
    int64_t after


cdef int read_borders(const Value* pairs, int count, Border* borders) noexcept nogil:
    cdef int axis
    cdef Border border
    if pairs.rank != 2 or pairs.dims[0] != count or pairs.dims[1] != 2:
        return DECLINE
    for axis in range(count):
        border = Border(int_at(pairs, 2 * axis), int_at(pairs, 2 * axis + 1))
        if not (0 <= border.before <= SIZE_LIMIT and 0 <= border.after <= SIZE_LIMIT):
            return DECLINE
        borders[axis] = border
    return OK


# Adds `inner`, and the one element of input `filler` in the borders around it. The target of
# `inner` is at first the corner of the borders.
cdef int add_bordered(Call* call, Piece* inner, const Border* borders, int filler) noexcept nogil:
    cdef Piece whole, slab
    cdef Axis along
    cdef int axis
    start_piece(&whole, filler, 0, inner.copy.unit)
    for axis in range(inner.copy.rank):
        along = inner.copy.axes[axis]
        add_axis(&whole, borders[axis].before + along.count + borders[axis].after, 0,
                 along.target_step)
    for axis in range(inner.copy.rank):
        along = inner.copy.axes[axis]
        slab = whole
        slab.target = inner.target
        slab.copy.axes[axis].count = borders[axis].before
        if add_piece(call, &slab) != OK:
            return DECLINE
        inner.target += borders[axis].before * along.target_step
        slab = whole
        slab.target = inner.target + along.count * along.target_step
        slab.copy.axes[axis].count = borders[axis].after
        if add_piece(call, &slab) != OK:
            return DECLINE
        whole.copy.axes[axis].count = along.count
    return add_piece(call, inner)


# Reads input 1 into `borders`, sets the result's shape, and makes `inner` the whole of input 0.
cdef int plan_padding(Call* call, Border* borders, Piece* inner) noexcept nogil:
    cdef const Value* x = call.inputs[0]
    cdef int64_t[MAX_RANK] dims, source_steps, target_steps
    cdef int axis
    if read_borders(call.inputs[1], x.rank, borders) != OK:
        return DECLINE
    for axis in range(x.rank):
        dims[axis] = borders[axis].before + x.dims[axis] + borders[axis].after
    if set_checked_result(call, 0, x.rank, dims) != OK:
        return DECLINE
    dense_steps(x.rank, x.dims, x.itemsize, source_steps)
    dense_steps(x.rank, dims, x.itemsize, target_steps)
    start_piece(inner, 0, 0, x.itemsize)
    for axis in range(x.rank):
        add_axis(inner, x.dims[axis], source_steps[axis], target_steps[axis])
    return OK


cdef class Pad(Mover):
    """Inputs: x, paddings and, unless it is zero, the value of the borders."""

    def __cinit__(self):
        self.reads_values = 0b10

    cdef int describe(self, Call* call) noexcept nogil:
        cdef Border[MAX_RANK] borders
        cdef Piece inner
        if call.n_inputs == 3 and call.inputs[2].rank != 0:
            return DECLINE
        if plan_padding(call, borders, &inner) != OK:
            return DECLINE
        return add_bordered(call, &inner, borders, 2 if call.n_inputs == 3 else ZEROS)


cdef class MirrorPad(Mover):
    """Inputs: x, paddings."""

    cdef int64_t skipped  # 1 if the element at the edge is not repeated

    def __init__(self, repeats_edge):
        self.reads_values = 0b10
        self.skipped = not repeats_edge

    cdef int describe(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef Border[MAX_RANK] borders
        cdef Piece inner
        cdef int axis
        if plan_padding(call, borders, &inner) != OK:
            return DECLINE
        for axis in range(x.rank):
            if max(borders[axis].before, borders[axis].after) > x.dims[axis] - self.skipped:
                return DECLINE
        return self.add_mirrored(call, &inner, borders, 0)

    # Adds `inner` and its reflections along `axis` and each later one.
    cdef int add_mirrored(
        self, Call* call, Piece* inner, const Border* borders, int axis
    ) noexcept nogil:
        if axis == inner.copy.rank:
            return add_piece(call, inner)
        cdef Axis along = inner.copy.axes[axis]
        cdef Border border = borders[axis]
        cdef Piece mirrored
        if border.before:
            mirrored = inner[0]
            mirrored.source += (border.before - 1 + self.skipped) * along.source_step
            mirrored.copy.axes[axis] = Axis(border.before, -along.source_step, along.target_step)
            if self.add_mirrored(call, &mirrored, borders, axis + 1) != OK:
                return DECLINE
        inner.target += border.before * along.target_step
        if border.after:
            mirrored = inner[0]
            mirrored.source += (along.count - 1 - self.skipped) * along.source_step
            mirrored.target += along.count * along.target_step
            mirrored.copy.axes[axis] = Axis(border.after, -along.source_step, along.target_step)
            if self.add_mirrored(call, &mirrored, borders, axis + 1) != OK:
                return DECLINE
        return self.add_mirrored(call, inner, borders, axis + 1)


# A tensor in both forms. Each position in a block has its own part of the batched form.
ctypedef struct Blocking:
    int rank
    int64_t positions
    int64_t block[MAX_RANK]  # for every axis, with 1 for those that are not spatial
    Border borders[MAX_RANK]
    int64_t space[MAX_RANK]
    int64_t batched[MAX_RANK]  # of one part


cdef class BatchBlocks(Mover):
    """SpaceToBatchND or BatchToSpaceND. Inputs: x, block_shape, and paddings or crops."""

    cdef bint to_batch

    def __init__(self, to_batch):
        self.reads_values = 0b110
        self.to_batch = to_batch

    cdef int describe(self, Call* call) noexcept nogil:
        cdef Blocking form
        cdef int64_t position
        if self.read_blocks(call, &form) != OK or self.plan_shapes(call, &form) != OK:
            return DECLINE
        for position in range(form.positions):
            if self.add_part(call, &form, position) != OK:
                return DECLINE
        return OK

    cdef int read_blocks(self, const Call* call, Blocking* form) noexcept nogil:
        cdef int64_t[MAX_RANK] block
        cdef int axis, spatial = read_ints(call.inputs[1], block)
        form.rank = call.inputs[0].rank
        if not 0 < spatial < form.rank:
            return DECLINE
        for axis in range(form.rank):
            form.block[axis] = block[axis - 1] if 0 < axis <= spatial else 1
            form.borders[axis] = Border(0, 0)
        form.positions = checked_size(spatial, block)
        if not 0 < form.positions <= MAX_BLOCK_SIZE:
            return DECLINE
        return read_borders(call.inputs[2], spatial, &form.borders[1])

    cdef int plan_shapes(self, Call* call, Blocking* form) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef int64_t[MAX_RANK] dims
        cdef int64_t extra
        cdef int axis
        for axis in range(x.rank):
            extra = form.borders[axis].before + form.borders[axis].after
            if self.to_batch:
                if (x.dims[axis] + extra) % form.block[axis]:
                    return DECLINE
                form.space[axis] = x.dims[axis]
                form.batched[axis] = dims[axis] = (x.dims[axis] + extra) // form.block[axis]
            else:
                form.batched[axis] = x.dims[axis]
                form.space[axis] = checked_product(x.dims[axis], form.block[axis]) - extra
                dims[axis] = form.space[axis]
        if self.to_batch:
            dims[0] = checked_product(dims[0], form.positions)
        elif x.dims[0] % form.positions:
            return DECLINE
        else:
            form.space[0] = form.batched[0] = dims[0] = x.dims[0] // form.positions
        return set_checked_result(call, 0, x.rank, dims)

    cdef int add_part(self, Call* call, const Blocking* form, int64_t position) noexcept nogil:
        cdef int64_t itemsize = call.inputs[0].itemsize, space_start = 0, block, shift, first, stop
        cdef int64_t batched_start = position * size_of(form.batched, 0, form.rank) * itemsize
        cdef int64_t[MAX_RANK] space_steps, batched_steps
        cdef Border[MAX_RANK] outside
        cdef Piece piece
        cdef int axis
        dense_steps(form.rank, form.space, itemsize, space_steps)
        dense_steps(form.rank, form.batched, itemsize, batched_steps)
        start_piece(&piece, 0, 0, itemsize)
        piece.copy.rank = form.rank
        for axis in range(form.rank - 1, -1, -1):
            # Element i of the part is element `i * block - shift` of space, if there is one.
            block = form.block[axis]
            shift = form.borders[axis].before - position % block
            position //= block
            first = (shift + block - 1) // block
            stop = (shift + form.space[axis] + block - 1) // block
            outside[axis] = Border(first, form.batched[axis] - stop)
            space_start += (first * block - shift) * space_steps[axis]
            if self.to_batch:
                piece.copy.axes[axis] = Axis(
                    stop - first, block * space_steps[axis], batched_steps[axis]
                )
            else:
                piece.copy.axes[axis] = Axis(
                    stop - first, batched_steps[axis], block * space_steps[axis]
                )
                batched_start += first * batched_steps[axis]
        if self.to_batch:
            piece.source, piece.target = space_start, batched_start
            return add_bordered(call, &piece, outside, ZEROS)
        piece.source, piece.target = batched_start, space_start
        return add_piece(call, &piece)
