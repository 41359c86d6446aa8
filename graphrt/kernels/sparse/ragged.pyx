# cython: infer_types=True
"""Kernels on ragged tensors of any dtype. `bind` checks the row partitions, and copies them to the
table as splits.
"""

from libc.math cimport ceil
from libc.stdint cimport INT32_MAX, int64_t, uint8_t
from libc.string cimport memcpy, memset

from graphrt.kernels.core.base cimport (
    DECLINE, FLOAT32, FLOAT64, MAX_RANK, OK, Call, Kernel, Span, Task, Value, int_at,
    reserve_table, set_result, share_work, span_of,
)
from graphrt.kernels.core.checks cimport (
    SIZE_LIMIT, checked_size, put_int, read_ints, same_dims, set_checked_result, size_of,
)
from graphrt.kernels.core.strings cimport String, put_bytes
from graphrt.kernels.sparse.filling cimport fill_with
from graphrt.kernels.sparse.splits cimport can_hold, copy_splits


# Level k cuts the `counts[k + 1]` rows of the next one, or the values, into `counts[k]` rows.
ctypedef struct Levels:
    int depth
    int64_t* splits[MAX_RANK]
    int64_t counts[MAX_RANK + 1]
    int64_t* rest  # of the table


cdef bint splits_from_ids(const Value* ids, int64_t rows, int64_t* splits) noexcept nogil:
    cdef Value held = ids[0]
    cdef int64_t row = 0
    splits[0] = 0
    for i in range(held.size):
        id = int_at(&held, i)
        if not row <= id < rows:
            return False
        while row < id:
            row += 1
            splits[row] = i
    for i in range(row + 1, rows + 1):
        splits[i] = held.size
    return held.rank == 1


# Bit k of `by_ids` says that partition k has each item's row, in place of splits; the first level
# then has `rows`. With `may_leave_items`, rows need not reach the end of the next level. The table
# gets `extra` more numbers.
cdef bint read_levels(
    Call* call, Value** partitions, int depth, int64_t items, int by_ids, int64_t rows,
    bint may_leave_items, int64_t extra,
) noexcept nogil:
    cdef Levels* levels = <Levels*>call.state
    cdef int64_t total = extra
    cdef bint has_splits
    if depth >= MAX_RANK:
        return False
    levels.depth, levels.counts[0], levels.counts[depth] = depth, rows, items
    for k in range(depth):
        if not by_ids >> k & 1:
            levels.counts[k] = partitions[k].size - 1
        elif k:  # as many rows as the level above has items
            above = partitions[k - 1]
            has_splits = above.size and not by_ids >> (k - 1) & 1
            levels.counts[k] = int_at(above, above.size - 1) if has_splits else above.size
        if not 0 <= levels.counts[k] <= SIZE_LIMIT:
            return False
        total += levels.counts[k] + 1
    levels.rest = <int64_t*>reserve_table(call, total * sizeof(int64_t))
    for k in range(depth if levels.rest != NULL else 0):
        levels.splits[k] = levels.rest
        levels.rest += levels.counts[k] + 1
        if by_ids >> k & 1:
            last = partitions[k].size if splits_from_ids(partitions[k], levels.counts[k], levels.splits[k]) else -1
        else:
            last = copy_splits(partitions[k], levels.splits[k])
        if last != levels.counts[k + 1] and not (may_leave_items and 0 <= last < levels.counts[k + 1]):
            return False
    return levels.rest != NULL


# The number of rows, and then the longest of each level.
cdef void bounding_dims(const Levels* levels, int64_t* dims) noexcept nogil:
    dims[0] = levels.counts[0]
    for k in range(levels.depth):
        dims[k + 1] = 0
        for row in range(levels.counts[k]):
            dims[k + 1] = max(dims[k + 1], levels.splits[k][row + 1] - levels.splits[k][row])


cdef inline int64_t item_bytes(const Value* values) noexcept nogil:
    return size_of(values.dims, 1, values.rank) * values.itemsize


cdef inline char* copy_bytes(char* out, const char* source, int64_t size) noexcept nogil:
    return <char*>put_bytes(<uint8_t*>out, String(<const uint8_t*>source, size))


cdef class RaggedKernel(Kernel):
    def __cinit__(self):
        self.state_bytes, self.reads_values = sizeof(Levels), ~<unsigned long long>0


cdef class ToTensor(RaggedKernel):
    """Inputs: shape, values, a default of one element or one item, the number of rows if it
    `is_counted`, and the partitions. Tasks share the rows.
    """

    cdef bint is_counted
    cdef int by_ids

    def __init__(self, is_counted, by_ids):
        self.is_counted, self.by_ids = is_counted, by_ids
        self.reads_values &= ~<unsigned long long>0b110

    cdef int bind(self, Call* call) noexcept nogil:
        cdef int64_t[2 * MAX_RANK] dims
        cdef int64_t[MAX_RANK] wanted
        cdef int64_t rows = 0
        shape, values, default = call.inputs[0], call.inputs[1], call.inputs[2]
        cdef int depth = call.n_inputs - 3 - self.is_counted, rank = depth + values.rank
        if self.is_counted:
            rows = int_at(call.inputs[3], 0) if call.inputs[3].size == 1 else -1
        if rows < 0 or default.rank >= values.rank:
            return DECLINE
        if default.size != 1:
            if default.rank != values.rank - 1 or not same_dims(default.dims, values.dims + 1, default.rank):
                return DECLINE
        if not read_levels(call, call.inputs + call.n_inputs - depth, depth, values.dims[0], self.by_ids, rows, False, 0):
            return DECLINE
        bounding_dims(<Levels*>call.state, dims)
        memcpy(dims + depth + 1, values.dims + 1, (values.rank - 1) * sizeof(int64_t))
        if read_ints(shape, wanted) != rank if shape.rank else int_at(shape, 0) != -1:
            return DECLINE
        for axis in range(rank if shape.rank else 0):
            if wanted[axis] != -1 and axis > depth and wanted[axis] != dims[axis]:
                return DECLINE
            dims[axis] = dims[axis] if wanted[axis] == -1 else wanted[axis]
        if set_checked_result(call, 0, rank, dims) != OK:
            return DECLINE
        size = checked_size(rank, dims)
        share_work(call, size * values.itemsize // 16 + 4 * dims[0], dims[0] if size else 0)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Levels* levels = <const Levels*>call.state
        out, default = call.outputs[0], call.inputs[2]
        mine, width = span_of(out.dims[0], task.index, call.tasks[0]), out.size // out.dims[0]
        cdef char* start = out.data + mine.start * width * out.itemsize
        count = (mine.stop - mine.start) * width // default.size
        fill_with(start, count, default.data, default.size * default.itemsize)
        place_rows(call, 0, Span(mine.start, min(mine.stop, levels.counts[0])), start)
        return OK


cdef void place_rows(const Call* call, int level, Span rows, char* out) noexcept nogil:
    cdef const Levels* levels = <const Levels*>call.state
    dense, values, splits = call.outputs[0], call.inputs[1], levels.splits[level]
    size, step = item_bytes(values), size_of(dense.dims, level + 1, dense.rank) * dense.itemsize
    for row in range(rows.start, rows.stop):
        length = min(splits[row + 1] - splits[row], dense.dims[level + 1])
        if level + 1 < levels.depth:
            place_rows(call, level + 1, Span(splits[row], splits[row] + length), out)
        else:
            copy_bytes(out, values.data + splits[row] * size, length * size)
        out += step


cdef class ToSparse(RaggedKernel):
    """Inputs: values, and the splits."""

    def __cinit__(self):
        self.reads_values &= ~<unsigned long long>0b1

    cdef int bind(self, Call* call) noexcept nogil:
        values = call.inputs[0]
        cdef int64_t[2] dims = [values.size, call.n_inputs - 1 + values.rank]
        if not values.rank or not read_levels(call, call.inputs + 1, call.n_inputs - 1, values.dims[0], 0, 0, False, 0):
            return DECLINE
        set_result(call, 1, 1, dims).view_of = 0
        set_result(call, 2, 1, dims + 1)
        return set_checked_result(call, 0, 2, dims)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Levels* levels = <const Levels*>call.state
        cdef int64_t[MAX_RANK + 1] rows  # at each level, the one that has the current item
        values, indices = call.inputs[0], <int64_t*>call.outputs[0].data
        shape, depth = <int64_t*>call.outputs[2].data, levels.depth
        bounding_dims(levels, shape)
        memcpy(shape + depth + 1, values.dims + 1, (values.rank - 1) * sizeof(int64_t))
        memset(rows, 0, sizeof(rows))
        width = size_of(values.dims, 1, values.rank)
        for item in range(values.dims[0]):
            rows[depth] = item
            for k in range(depth - 1, -1, -1):
                while levels.splits[k][rows[k] + 1] <= rows[k + 1]:
                    rows[k] += 1
            for element in range(width):
                indices[0] = rows[0]
                for k in range(depth):
                    indices[k + 1] = rows[k + 1] - levels.splits[k][rows[k]]
                rest = element
                for axis in range(values.rank - 1, 0, -1):
                    indices[depth + axis], rest = rest % values.dims[axis], rest // values.dims[axis]
                indices += depth + values.rank
        return OK


cdef class GatherRows(RaggedKernel):
    """Inputs: values, indices, and the splits. The table ends with a copy of the indices."""

    def __cinit__(self):
        self.reads_values &= ~<unsigned long long>0b1

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Levels* levels = <Levels*>call.state
        cdef int64_t[2 * MAX_RANK + 1] counts  # the items of each axis of the result
        values, indices = call.inputs[0], call.inputs[1]
        cdef int depth = call.n_inputs - 2, last = call.n_outputs - 1
        if not values.rank or indices.rank + depth != call.n_outputs:
            return DECLINE
        if not read_levels(call, call.inputs + 2, depth, values.dims[0], 0, 0, True, indices.size):
            return DECLINE
        memset(counts, 0, sizeof(counts))
        for axis in range(indices.rank):
            counts[axis] = size_of(indices.dims, 0, axis + 1)
        for i in range(indices.size):
            levels.rest[i] = int_at(indices, i)
            rows = Span(levels.rest[i], levels.rest[i] + 1)
            if not 0 <= rows.start < levels.counts[0]:
                return DECLINE
            for k in range(depth):
                rows = Span(levels.splits[k][rows.start], levels.splits[k][rows.stop])
                counts[indices.rank + k] += rows.stop - rows.start
                if counts[indices.rank + k] > SIZE_LIMIT:
                    return DECLINE
        for output in range(last):
            set_result(call, output, 1, counts + output).dims[0] += 1
            if not can_hold(call.inputs[2], counts[output + 1]):
                return DECLINE
        dims = set_result(call, last, values.rank, values.dims).dims
        dims[0] = counts[last]
        return set_checked_result(call, last, values.rank, dims)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Levels* levels = <const Levels*>call.state
        cdef int64_t[MAX_RANK] written, ends
        values, indices, out = call.inputs[0], call.inputs[1], call.outputs[call.n_outputs - 1].data
        for output in range(call.n_outputs - 1):
            put_int(call.outputs[output], 0, 0)
            for row in range(call.outputs[output].size if output + 1 < indices.rank else 0):
                put_int(call.outputs[output], row, row * indices.dims[output + 1])
        memset(written, 0, sizeof(written))
        memset(ends, 0, sizeof(ends))
        size = item_bytes(values)
        for i in range(indices.size):
            rows = Span(levels.rest[i], levels.rest[i] + 1)
            for k in range(levels.depth):
                splits = levels.splits[k]
                for row in range(rows.start, rows.stop if indices.rank + k else 0):
                    written[k] += 1
                    ends[k] += splits[row + 1] - splits[row]
                    put_int(call.outputs[indices.rank + k - 1], written[k], ends[k])
                rows = Span(splits[rows.start], splits[rows.stop])
            out = copy_bytes(out, values.data + rows.start * size, (rows.stop - rows.start) * size)
        return OK


cdef inline double real_at(const Value* x, int64_t row) noexcept nogil:
    row = row if x.rank else 0
    return (<const float*>x.data)[row] if x.dtype == FLOAT32 else (<const double*>x.data)[row]


# The length of a row of a RaggedRange, or -1.
cdef int64_t range_length(Value** bounds, int64_t row) noexcept nogil:
    cdef int64_t[3] ints
    cdef double length, delta
    if bounds[0].dtype in (FLOAT32, FLOAT64):
        length, delta = real_at(bounds[1], row) - real_at(bounds[0], row), real_at(bounds[2], row)
        length = ceil(<float>length / <float>delta if bounds[0].dtype == FLOAT32 else length / delta)
        return -1 if delta == 0 or not length <= INT32_MAX else <int64_t>length if length > 0 else 0
    for k in range(3):
        ints[k] = int_at(bounds[k], row if bounds[k].rank else 0)
        if not -(<int64_t>1 << 61) < ints[k] < <int64_t>1 << 61:
            return -1
    span, step = ints[1] - ints[0] if ints[2] > 0 else ints[0] - ints[1], max(ints[2], -ints[2])
    return -1 if step == 0 else (span + step - 1) // step if span > 0 else 0


cdef class Ranges(RaggedKernel):
    """Of float32, float64, int32 or int64."""

    cdef int bind(self, Call* call) noexcept nogil:
        cdef int64_t rows = -1
        cdef Value* bound
        for bound in call.inputs[:3]:
            if bound.rank > 1 or (bound.rank and rows not in (-1, bound.size)):
                return DECLINE
            rows = bound.size if bound.rank else rows
        rows = 1 if rows < 0 else rows
        splits = <int64_t*>reserve_table(call, (rows + 1) * sizeof(int64_t))
        if splits == NULL:
            return DECLINE
        splits[0] = 0
        for row in range(rows):
            length = range_length(call.inputs, row)
            if not 0 <= length <= INT32_MAX - splits[row]:
                return DECLINE
            splits[row + 1] = splits[row] + length
        set_result(call, 0, 1, &rows).dims[0] += 1
        set_result(call, 1, 1, splits + rows)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        splits, starts, deltas = <const int64_t*>call.table, call.inputs[0], call.inputs[2]
        cdef Value out = call.outputs[1][0]
        put_int(call.outputs[0], 0, 0)
        for row in range(call.outputs[0].size - 1):
            put_int(call.outputs[0], row + 1, splits[row + 1])
            first, length = splits[row], splits[row + 1] - splits[row]
            if out.dtype not in (FLOAT32, FLOAT64):
                start, delta = int_at(starts, row * starts.rank), int_at(deltas, row * deltas.rank)
                for place in range(length):
                    put_int(&out, first + place, start + place * delta)
                continue
            for place in range(length):
                number = real_at(starts, row) + place * real_at(deltas, row)
                if out.dtype == FLOAT32:
                    (<float*>out.data)[first + place] = <float>number
                else:
                    (<double*>out.data)[first + place] = number
        return OK
