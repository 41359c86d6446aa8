"""Kernels that take tensors apart and join them. Their contract is that of copying.pxd."""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from graphrt.kernels.core.base cimport (
    DECLINE, MAX_RANK, OK, Call, Result, Span, Task, Value, int_at, set_result, span_of,
)
from graphrt.kernels.core.checks cimport (
    SIZE_LIMIT, checked_axis, checked_size, insert_dim, read_axis, read_ints, same_dims,
    set_checked_result, size_of,
)
from graphrt.kernels.movement.copying cimport (
    Axis, Mover, Piece, add_axis, add_dense_piece, add_piece, dense_steps, start_piece,
)


cdef class Slice(Mover):
    """Inputs: x, begin, size."""

    def __cinit__(self):
        self.reads_values = 0b110

    cdef int describe(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef int64_t[MAX_RANK] begin, size, steps
        cdef Piece piece
        cdef int axis
        if read_ints(call.inputs[1], begin) != x.rank or read_ints(call.inputs[2], size) != x.rank:
            return DECLINE
        dense_steps(x.rank, x.dims, x.itemsize, steps)
        start_piece(&piece, 0, 0, x.itemsize)
        for axis in range(x.rank):
            if not 0 <= begin[axis] <= x.dims[axis]:
                return DECLINE
            if size[axis] == -1:
                size[axis] = x.dims[axis] - begin[axis]
            if not 0 <= size[axis] <= x.dims[axis] - begin[axis]:
                return DECLINE
            piece.source += begin[axis] * steps[axis]
            add_axis(&piece, size[axis], steps[axis], 0)
        set_result(call, 0, x.rank, size)
        return add_dense_piece(call, &piece)


cdef enum:
    MAX_INDEX_PARTS = 2 * MAX_RANK + 1  # every axis, as many new ones, and an ellipsis


# Where Python's slices put a bound.
cdef inline int64_t clamp_bound(int64_t bound, int64_t size, int64_t stride) noexcept nogil:
    if bound < 0:
        bound += size
    return min(max(bound, 0), size) if stride > 0 else min(max(bound, -1), size - 1)


cdef class StridedSlice(Mover):
    """Inputs: x, begin, end, strides. There is at most one ellipsis."""

    cdef uint64_t begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_mask

    def __init__(self, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask):
        self.reads_values = 0b1110
        self.begin_mask = begin_mask
        self.end_mask = end_mask
        self.ellipsis_mask = ellipsis_mask
        self.new_axis_mask = new_axis_mask & ~ellipsis_mask
        self.shrink_mask = shrink_axis_mask

    cdef int describe(self, Call* call) noexcept nogil:
        cdef Piece piece
        if self.select(call, call.inputs[0], &piece) != OK:
            return DECLINE
        return add_dense_piece(call, &piece)

    # Give the result the shape of the slice of `x`, and `piece` its source.
    cdef int select(self, Call* call, const Value* x, Piece* piece) noexcept nogil:
        cdef int64_t parts = call.inputs[1].size, stride
        cdef int64_t[MAX_RANK] steps
        cdef int64_t[MAX_RANK + MAX_INDEX_PARTS] dims
        cdef int part, axis = 0, rank = 0, skipped = x.rank
        for part in range(1, 4):
            if call.inputs[part].rank != 1 or call.inputs[part].size != parts:
                return DECLINE
        if parts > MAX_INDEX_PARTS:
            return DECLINE
        for part in range(parts):
            skipped -= not (self.ellipsis_mask | self.new_axis_mask) >> part & 1
        if skipped < 0:
            return DECLINE
        dense_steps(x.rank, x.dims, x.itemsize, steps)
        start_piece(piece, 0, 0, x.itemsize)
        for part in range(parts + 1):
            if part == parts or self.ellipsis_mask >> part & 1:
                while skipped:
                    add_axis(piece, x.dims[axis], steps[axis], 0)
                    dims[rank] = x.dims[axis]
                    axis, rank, skipped = axis + 1, rank + 1, skipped - 1
            elif self.new_axis_mask >> part & 1:
                dims[rank] = 1
                rank += 1
            else:
                stride = int_at(call.inputs[3], part)
                if stride == 0 or not -SIZE_LIMIT < stride < SIZE_LIMIT:
                    return DECLINE
                if not self.shrink_mask >> part & 1:
                    dims[rank] = self.take_range(call, part, x.dims[axis], steps[axis], piece)
                    rank += 1
                elif stride < 0 or self.take_one(call, part, x.dims[axis], steps[axis], piece):
                    return DECLINE
                axis += 1
        return set_checked_result(call, 0, rank, dims)

    cdef inline int take_one(
        self, const Call* call, int part, int64_t size, int64_t step, Piece* piece
    ) noexcept nogil:
        cdef int64_t position = int_at(call.inputs[1], part)
        if not -size <= position < size:
            return DECLINE
        piece.source += (position + size if position < 0 else position) * step
        return OK

    cdef inline int64_t take_range(
        self, const Call* call, int part, int64_t size, int64_t step, Piece* piece
    ) noexcept nogil:
        cdef int64_t stride = int_at(call.inputs[3], part)
        cdef int64_t start = 0 if stride > 0 else size - 1, stop = size if stride > 0 else -1
        if not self.begin_mask >> part & 1:
            start = clamp_bound(int_at(call.inputs[1], part), size, stride)
        if not self.end_mask >> part & 1:
            stop = clamp_bound(int_at(call.inputs[2], part), size, stride)
        cdef int64_t count = max(0, stop - start if stride > 0 else start - stop)
        if count > 1 and stride != 1:
            count = (count - 1) // max(stride, -stride) + 1
        piece.source += start * step
        add_axis(piece, count, stride * step if count > 1 else 0, 0)
        return count


cdef class StridedSliceGrad(StridedSlice):
    """Inputs: shape, begin, end, strides, dy. A first phase fills the output with zeros."""

    def __init__(self, *masks):
        super().__init__(*masks)
        self.reads_values |= 1

    cdef int describe(self, Call* call) noexcept nogil:
        cdef const Value* dy = call.inputs[4]
        cdef Value x
        cdef Piece piece
        x.rank, x.itemsize = read_ints(call.inputs[0], x.dims), dy.itemsize
        if x.rank < 0 or checked_size(x.rank, x.dims) < 0 or self.select(call, &x, &piece) != OK:
            return DECLINE
        if call.results[0].rank != dy.rank or not same_dims(call.results[0].dims, dy.dims, dy.rank):
            return DECLINE
        return self.add_written(call, &x, &piece)

    # Turns the piece that reads a slice of `x` into one that fills it from input 4, broadcast.
    cdef int add_written(self, Call* call, const Value* x, Piece* piece) noexcept nogil:
        cdef const Value* value = call.inputs[4]
        cdef Result shape = call.results[0]
        cdef Axis* axis = &piece.copy.axes[piece.copy.rank]
        cdef int64_t size, given, step = value.itemsize
        cdef int back
        set_result(call, 0, x.rank, x.dims)
        piece.input, piece.source, piece.target = 4, 0, piece.source
        for back in range(1, max(shape.rank, value.rank) + 1):
            size = shape.dims[shape.rank - back] if back <= shape.rank else 1
            given = value.dims[value.rank - back] if back <= value.rank else 1
            if given != size and given != 1:
                return DECLINE
            if size == 1:  # which new axes have too, though they are not the piece's
                continue
            axis -= 1
            while axis.count == 1:
                axis -= 1
            axis[0] = Axis(size, step if given == size else 0, axis.source_step)
            if axis.target_step < 0:  # copies write forwards
                piece.source += (size - 1) * axis.source_step
                piece.target += (size - 1) * axis.target_step
                axis[0] = Axis(size, -axis.source_step, -axis.target_step)
            step *= given
        return add_piece(call, piece)

    cdef int bind(self, Call* call) noexcept nogil:
        if Mover.bind(self, call) != OK:
            return DECLINE
        if call.results[0].view_of < 0:
            call.phases = 2
            call.tasks[0] = call.tasks[1] = max(call.tasks[0], 1)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        if task.phase:
            return Mover.run(self, call, task)
        cdef const Value* out = call.outputs[0]
        cdef Span mine = span_of(out.size * out.itemsize, task.index, call.tasks[0])
        memset(out.data + mine.start, 0, mine.stop - mine.start)
        return OK


cdef class StridedSliceUpdate(StridedSliceGrad):
    """Inputs: x, begin, end, strides, value. The first phase copies x, unless it is overwritten."""

    def __init__(self, *masks):
        super().__init__(*masks)
        self.reads_values = 0b1110

    cdef int describe(self, Call* call) noexcept nogil:
        cdef Piece piece
        if self.select(call, call.inputs[0], &piece) != OK:
            return DECLINE
        call.results[0].may_overwrite = 1
        return self.add_written(call, call.inputs[0], &piece)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        if task.phase:
            return Mover.run(self, call, task)
        cdef const Value* out = call.outputs[0]
        cdef Span mine = span_of(out.size * out.itemsize, task.index, call.tasks[0])
        if out.data != call.inputs[0].data:
            memcpy(out.data + mine.start, call.inputs[0].data + mine.start, mine.stop - mine.start)
        return OK


# Output `output` is positions `start` to `start + size` of input 0 along `axis`.
cdef int add_section(Call* call, int output, int axis, int64_t start, int64_t size) noexcept nogil:
    cdef const Value* x = call.inputs[0]
    cdef int64_t step = size_of(x.dims, axis + 1, x.rank) * x.itemsize
    cdef Piece piece
    start_piece(&piece, 0, output, size * step)
    piece.source = start * step
    add_axis(&piece, size_of(x.dims, 0, axis), x.dims[axis] * step, size * step)
    return add_piece(call, &piece)


cdef class Split(Mover):
    """Inputs: x, axis and, unless the sections are equal, their sizes."""

    def __cinit__(self):
        self.reads_values = 0b110

    cdef int describe(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef int output, axis = read_axis(call.inputs[1], x.rank)
        if axis < 0:
            return DECLINE
        cdef int64_t size, start = 0, implied = x.dims[axis] // call.n_outputs
        if call.n_inputs == 3:
            implied = self.implied_size(call.inputs[2], call.n_outputs, x.dims[axis])
        if implied < 0:
            return DECLINE
        for output in range(call.n_outputs):
            size = int_at(call.inputs[2], output) if call.n_inputs == 3 else -1
            size = implied if size == -1 else size
            set_result(call, output, x.rank, x.dims).dims[axis] = size
            if add_section(call, output, axis, start, size) != OK:
                return DECLINE
            start += size
        return OK if start == x.dims[axis] else DECLINE

    # What a size of -1 stands for; -1 if the sizes cannot be right.
    cdef inline int64_t implied_size(
        self, const Value* sizes, int count, int64_t rest
    ) noexcept nogil:
        cdef int position, unknown = 0
        if sizes.rank != 1 or sizes.size != count:
            return -1
        for position in range(count):
            if not -1 <= int_at(sizes, position) <= rest:
                return -1
            unknown += int_at(sizes, position) == -1
            rest -= max(int_at(sizes, position), 0)
        return rest if unknown <= 1 else -1


cdef class Unpack(Mover):
    cdef int64_t axis

    def __init__(self, axis):
        self.axis = axis

    cdef int describe(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef int output, position, axis = checked_axis(self.axis, x.rank)
        cdef int64_t[MAX_RANK] dims
        if axis < 0 or x.dims[axis] != call.n_outputs:
            return DECLINE
        for position in range(x.rank - 1):
            dims[position] = x.dims[position + (position >= axis)]
        for output in range(call.n_outputs):
            set_result(call, output, x.rank - 1, dims)
            if add_section(call, output, axis, output, 1) != OK:
                return DECLINE
        return OK


# The output, of shape `dims`, is the inputs from `first` on, side by side along `axis`.
cdef int join(Call* call, int first, int rank, const int64_t* dims, int axis) noexcept nogil:
    if set_checked_result(call, 0, rank, dims) != OK:
        return DECLINE
    cdef int64_t rows = size_of(dims, 0, axis), start = 0, width
    cdef int64_t row_bytes = size_of(dims, axis, rank) * call.inputs[first].itemsize
    cdef const Value* x
    cdef Piece piece
    cdef int input
    for input in range(first, call.n_inputs):
        x = call.inputs[input]
        width = size_of(x.dims, axis, x.rank) * x.itemsize
        start_piece(&piece, input, 0, width)
        piece.target = start
        add_axis(&piece, rows, width, row_bytes)
        if add_piece(call, &piece) != OK:
            return DECLINE
        start += width
    return OK


cdef class Concat(Mover):
    """Inputs: axis, then the values."""

    def __cinit__(self):
        self.reads_values = 0b1

    cdef int describe(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[1]
        cdef int input, rank = x.rank, axis = read_axis(call.inputs[0], rank)
        cdef int64_t* dims = set_result(call, 0, rank, x.dims).dims
        cdef int64_t total = 0
        if axis < 0:
            return DECLINE
        for input in range(1, call.n_inputs):
            x = call.inputs[input]
            dims[axis] = x.dims[axis]
            if x.rank != rank or not same_dims(x.dims, dims, rank):
                return DECLINE
            if dims[axis] > SIZE_LIMIT - total:
                return DECLINE
            total += dims[axis]
        dims[axis] = total
        return join(call, 1, rank, dims, axis)


cdef class Pack(Mover):
    cdef int64_t axis

    def __init__(self, axis):
        self.axis = axis

    cdef int describe(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef int input, axis = checked_axis(self.axis, x.rank + 1)
        cdef int64_t[MAX_RANK + 1] dims
        if axis < 0:
            return DECLINE
        for input in range(1, call.n_inputs):
            if call.inputs[input].rank != x.rank:
                return DECLINE
            if not same_dims(call.inputs[input].dims, x.dims, x.rank):
                return DECLINE
        insert_dim(x, axis, call.n_inputs, dims)
        return join(call, 0, x.rank + 1, dims, axis)
