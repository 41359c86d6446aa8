"""Kernels that read or write by index. A bad index declines before it is used."""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from graphrt.kernels.core.base cimport (
    DECLINE, MAX_RANK, OK, Call, Kernel, Span, Task, Value, int_at, share_work, span_of,
)
from graphrt.kernels.core.checks cimport (
    checked_axis, insert_dim, read_axis, same_dims, set_checked_result, size_of,
)
from graphrt.kernels.movement.copying cimport Axis, Copy, copying, dense_steps


cdef enum:
    CHUNK = 256  # indices that are checked and turned into offsets at a time


# out[batch, row, pick] = params[batch, row, indices[batch, pick]], each `unit` bytes.
ctypedef struct Picks:
    int64_t batches
    int64_t rows
    int64_t count
    int64_t unit
    int64_t row_bytes
    int depth  # coordinates in one index
    int64_t limits[MAX_RANK]
    int64_t steps[MAX_RANK]


cdef inline int find_offsets(
    const Picks* picks, const Value* indices, int64_t first, int64_t count, int64_t* offsets
) noexcept nogil:
    cdef Value held = indices[0]  # a copy, which the stores below cannot alias
    cdef int64_t pick, index, depth = picks.depth, level, step
    cdef uint64_t limit
    for pick in range(count):
        offsets[pick] = 0
    for level in range(depth):
        limit, step = picks.limits[level], picks.steps[level]
        for pick in range(count):
            index = int_at(&held, (first + pick) * depth + level)
            if <uint64_t>index >= limit:
                return DECLINE
            offsets[pick] += index * step
    return OK


ctypedef fused index:
    int32_t
    int64_t

ctypedef fused item:
    int32_t
    int64_t


# Single elements at one or two coordinates, which cost less to move than to list as offsets.
cdef int pick_items(
    const Picks* picks, const index* indices, const char* source, item* out, int64_t count
) noexcept nogil:
    cdef uint64_t row, column, rows = picks.limits[0], columns = picks.limits[1]
    cdef int64_t pick
    if picks.depth == 1:
        for pick in range(count):
            row = indices[pick]
            if row >= rows:
                return DECLINE
            out[pick] = (<const item*>source)[row]
        return OK
    for pick in range(count):
        row, column = indices[2 * pick], indices[2 * pick + 1]
        if row >= rows or column >= columns:
            return DECLINE
        out[pick] = (<const item*>source)[row * columns + column]
    return OK


cdef int pick_from_row(const Call* call, int64_t batch, Span mine) noexcept nogil:
    cdef const Picks* picks = <const Picks*>call.state
    cdef int64_t first = batch * picks.count + mine.start, count = mine.stop - mine.start
    cdef const char* indices = call.inputs[1].data + first * picks.depth * call.inputs[1].itemsize
    cdef const char* source = call.inputs[0].data + batch * picks.row_bytes
    cdef char* out = call.outputs[0].data + first * picks.unit
    if call.inputs[1].itemsize == 4:
        if picks.unit == 4:
            return pick_items(picks, <const int32_t*>indices, source, <int32_t*>out, count)
        return pick_items(picks, <const int32_t*>indices, source, <int64_t*>out, count)
    if picks.unit == 4:
        return pick_items(picks, <const int64_t*>indices, source, <int32_t*>out, count)
    return pick_items(picks, <const int64_t*>indices, source, <int64_t*>out, count)


cdef class Picker(Kernel):
    """Inputs: params, indices. Tasks share the rows if there are enough, else the indices."""

    def __cinit__(self):
        self.state_bytes = sizeof(Picks)

    # The result is params[:axis] + indices[batch_dims:index_rank] + params[axis + depth:].
    cdef int plan(
        self, Call* call, int batch_dims, int axis, int depth, int index_rank
    ) noexcept nogil:
        cdef const Value* params = call.inputs[0]
        cdef const Value* indices = call.inputs[1]
        cdef Picks* picks = <Picks*>call.state
        cdef int64_t[2 * MAX_RANK] dims
        cdef int middle = index_rank - batch_dims, last = params.rank - axis - depth
        memcpy(dims, params.dims, axis * sizeof(int64_t))
        memcpy(dims + axis, indices.dims + batch_dims, middle * sizeof(int64_t))
        memcpy(dims + axis + middle, params.dims + axis + depth, last * sizeof(int64_t))
        if set_checked_result(call, 0, axis + middle + last, dims) != OK:
            return DECLINE
        picks.batches = size_of(params.dims, 0, batch_dims)
        picks.rows = size_of(params.dims, batch_dims, axis)
        picks.count = size_of(indices.dims, batch_dims, index_rank)
        picks.unit = size_of(params.dims, axis + depth, params.rank) * params.itemsize
        picks.row_bytes = size_of(params.dims, axis, params.rank) * params.itemsize
        picks.depth = depth
        memcpy(picks.limits, params.dims + axis, depth * sizeof(int64_t))
        dense_steps(depth, picks.limits, picks.unit, picks.steps)
        cdef int64_t units = picks.batches * picks.rows * picks.count
        if params.size == 0 and picks.batches * picks.count > 0:
            return DECLINE
        share_work(call, units * (2 + picks.unit // 16), units)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Picks* picks = <const Picks*>call.state
        cdef Span rows = Span(0, picks.batches * picks.rows), mine = Span(0, picks.count)
        cdef int64_t[CHUNK] offsets
        cdef int64_t batch, first, count, row_bytes = picks.count * picks.unit
        cdef Axis along = Axis(0, picks.row_bytes, row_bytes)
        cdef bint has_plain_items = picks.unit in (4, 8) and picks.unit == call.inputs[0].itemsize
        if rows.stop >= call.tasks[0]:
            rows = span_of(rows.stop, task.index, call.tasks[0])
        else:
            mine = span_of(mine.stop, task.index, call.tasks[0])
        if picks.rows == 1 and picks.depth in (1, 2) and has_plain_items:
            for batch in range(rows.start, rows.stop):
                if pick_from_row(call, batch, mine) != OK:
                    return DECLINE
            return OK
        while rows.start < rows.stop:
            batch = rows.start // picks.rows
            along.count = min(rows.stop, (batch + 1) * picks.rows) - rows.start
            first = mine.start
            while first < mine.stop:
                count = min(mine.stop - first, <int64_t>CHUNK)
                if find_offsets(picks, call.inputs[1], batch * picks.count + first, count, offsets):
                    return DECLINE
                copying().gather(
                    call.inputs[0].data + rows.start * picks.row_bytes,
                    call.outputs[0].data + rows.start * row_bytes + first * picks.unit,
                    picks.unit, offsets, count, along,
                )
                first += count
            rows.start += along.count
        return OK


cdef class Gather(Picker):
    """A third input is the axis, which is otherwise 0."""

    cdef int64_t batch_dims

    def __init__(self, batch_dims):
        self.reads_values = 0b100
        self.batch_dims = batch_dims

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* params = call.inputs[0]
        cdef const Value* indices = call.inputs[1]
        cdef int64_t batch_dims = self.batch_dims + (indices.rank if self.batch_dims < 0 else 0)
        cdef int axis = checked_axis(0, params.rank)
        if call.n_inputs == 3:
            axis = read_axis(call.inputs[2], params.rank)
        if not 0 <= batch_dims <= min(axis, indices.rank):
            return DECLINE
        if not same_dims(params.dims, indices.dims, <int>batch_dims):
            return DECLINE
        return self.plan(call, <int>batch_dims, axis, 1, indices.rank)


cdef class GatherNd(Picker):
    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* indices = call.inputs[1]
        if indices.rank == 0 or max(indices.dims[indices.rank - 1], 1) > call.inputs[0].rank:
            return DECLINE
        return self.plan(call, 0, 0, <int>indices.dims[indices.rank - 1], indices.rank - 1)


cdef class OneHot(Kernel):
    """Inputs: indices, depth, on_value, off_value. Phase 0 fills, and phase 1 marks."""

    cdef int64_t axis

    def __init__(self, axis):
        self.reads_values = 0b10
        self.state_bytes = sizeof(int64_t)  # the number of indices after the new axis
        self.axis = axis

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* indices = call.inputs[0]
        cdef int64_t[MAX_RANK + 1] dims
        cdef int axis = checked_axis(self.axis, indices.rank + 1)
        if axis < 0 or self.axis < -1:
            return DECLINE
        if call.inputs[1].rank or call.inputs[2].rank or call.inputs[3].rank:
            return DECLINE
        insert_dim(indices, axis, int_at(call.inputs[1], 0), dims)
        if set_checked_result(call, 0, indices.rank + 1, dims) != OK:
            return DECLINE
        (<int64_t*>call.state)[0] = size_of(indices.dims, axis, indices.rank)
        cdef int64_t size = indices.size * dims[axis]
        share_work(call, size * call.inputs[2].itemsize // 16 + 2 * indices.size, size)
        call.phases = 2
        call.tasks[1] = call.tasks[0]
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Value* out = call.outputs[0]
        cdef int64_t itemsize = out.itemsize
        cdef Copy fill
        if task.phase == 0:
            fill.unit, fill.rank, fill.axes[0] = itemsize, 1, Axis(out.size, 0, itemsize)
            copying().copy(&fill, call.inputs[3].data, out.data, task.index, call.tasks[0])
            return OK
        cdef int64_t inner = (<const int64_t*>call.state)[0], depth = int_at(call.inputs[1], 0)
        cdef Span mine = span_of(call.inputs[0].size, task.index, call.tasks[1])
        cdef int64_t position, index, outer = mine.start // inner, within = mine.start % inner
        for position in range(mine.start, mine.stop):
            index = int_at(call.inputs[0], position)
            if 0 <= index < depth:
                memcpy(
                    out.data + ((outer * depth + index) * inner + within) * itemsize,
                    call.inputs[2].data, itemsize,
                )
            within += 1
            if within == inner:
                outer, within = outer + 1, 0
        return OK
