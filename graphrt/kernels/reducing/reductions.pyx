"""Reductions over any axes, and the position of an extreme."""
# simd: reduce_simd.c (float32 float64)
#
# Layout    The work is in sweeps, each along the middle axis of [outer, length, inner]. A reduction
#           takes one for each run of neighbouring axes, and keeps its partial totals unrounded.
#           Narrow floats are widened a block at a time, and only the result is rounded.
# Threads   Split by outer and inner position. A long axis with few of those is cut into pieces
#           whose number follows from the shape alone, so the result is the same for any team.

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from graphrt.kernels.core.base cimport (
    DECLINE, FLOAT32, INT32, INT64, OK, Call, Kernel, Result, Span, Task, Value, int_at,
    set_result, share_work, simd_level, span_of,
)
from graphrt.kernels.core.checks cimport checked_axis, read_axis, size_of


cdef extern from "reducing/reduce_simd.h" nogil:
    enum:
        MOST_COLUMNS "GRT_MOST_COLUMNS"

    ctypedef struct Block "grt_block":
        int64_t outer, length, width, outer_stride, stride

    ctypedef void (*Loop "grt_axis_function")(void*, const void*, const Block*) noexcept nogil

    ctypedef struct NamedLoop "grt_axis_loop":
        const char* name
        Loop loop

    ctypedef struct Loops "grt_reduce_table":
        const NamedLoop* all
        void (*widen)(void*, int, const void*, int64_t) noexcept nogil
        void (*narrow)(int, void*, const void*, int64_t) noexcept nogil

    const Loops* grt_reduce_for(int level, int dtype)


cdef enum:
    MOST_PIECES = 16
    PIECE_SIZE = 16384   # elements, at least
    BLOCK_SIZE = 8192    # elements, for blocks of several outer positions
    TOTALS_BYTES = 8 * MOST_COLUMNS  # at the start of the scratch memory

cdef const Loops* float32_loops = grt_reduce_for(simd_level(), FLOAT32)


cdef Loop find_loop(str operation, dtype) except NULL:
    cdef const NamedLoop* entry = grt_reduce_for(simd_level(), dtype.number).all
    suffix = {"f": "real", "b": "truth"}.get(dtype.kind, dtype.name)
    cdef bytes name = f"{operation}_{suffix}".encode()
    while entry.name != NULL:
        if entry.name == name:
            return entry.loop
        entry += 1
    raise KeyError(name)


# Its items are blocks: `batch` outer positions, by one of `pieces`, by one of `tiles` of columns.
ctypedef struct Sweep:
    int64_t outer, length, inner, batch, pieces, tiles, items


ctypedef struct Item:
    Block block
    int64_t source, target  # where it starts in the input, and in [outer, pieces, inner]


cdef inline bint is_narrow(const Value* x) noexcept nogil:
    return x.itemsize == 2


# `cut` is the input, if the sweep reads it and may cut it into pieces.
cdef Sweep plan_sweep(int64_t outer, int64_t length, int64_t inner, const Value* cut) noexcept nogil:
    cdef Sweep sweep = Sweep(outer, length, inner, 1, 1, (inner - 1) // MOST_COLUMNS + 1, 0)
    if cut != NULL and is_narrow(cut):  # so that a widened piece stays in the cache
        sweep.pieces = (length * min(inner, MOST_COLUMNS) - 1) // PIECE_SIZE + 1
    elif cut != NULL and outer * sweep.tiles < MOST_PIECES // 2:
        sweep.pieces = max(min(length * inner // PIECE_SIZE, length // 32, MOST_PIECES), 1)
    if sweep.pieces == 1 and sweep.tiles == 1:
        sweep.batch = max(min(MOST_COLUMNS // inner, BLOCK_SIZE // (length * inner)), 1)
    sweep.items = ((outer - 1) // sweep.batch + 1) * sweep.pieces * sweep.tiles
    return sweep


cdef Item item_of(const Sweep* sweep, int64_t index) noexcept nogil:
    cdef int64_t column = index % sweep.tiles * MOST_COLUMNS
    cdef int64_t piece = index // sweep.tiles % sweep.pieces
    cdef int64_t first = index // (sweep.tiles * sweep.pieces) * sweep.batch
    cdef Span rows = span_of(sweep.length, piece, sweep.pieces)
    cdef Item item
    item.block.outer = min(sweep.batch, sweep.outer - first)
    item.block.length = rows.stop - rows.start
    item.block.width = min(sweep.inner - column, MOST_COLUMNS)
    item.block.outer_stride, item.block.stride = sweep.length * sweep.inner, sweep.inner
    item.source = (first * sweep.length + rows.start) * sweep.inner + column
    item.target = (first * sweep.pieces + piece) * sweep.inner + column
    return item


cdef void share_sweep(Call* call, const Sweep* sweep, int cycles_per_8) noexcept nogil:
    cdef int64_t rows = sweep.outer * (sweep.length if sweep.inner > 1 else 1)
    cdef int64_t size = sweep.outer * sweep.length * sweep.inner
    share_work(call, size * cycles_per_8 // 8 + 4 * rows, sweep.items)


# For an item's totals, and after them its widened block.
cdef int64_t scratch_for(const Value* x, const Sweep* sweep) noexcept nogil:
    cdef int64_t size = sweep.batch * (sweep.length // sweep.pieces + 1)
    return TOTALS_BYTES + (4 * size * min(sweep.inner, MOST_COLUMNS) if is_narrow(x) else 0)


# Where the block of `item` is in the computed dtype. Its strides are changed to suit.
cdef const char* read_block(const Value* x, Item* item, char* scratch) noexcept nogil:
    cdef const char* start = x.data + item.source * x.itemsize
    cdef Block* block = &item.block
    if not is_narrow(x):
        return start
    cdef float* wide = <float*>(scratch + TOTALS_BYTES)
    cdef int64_t row, count = block.outer * block.length * block.width
    cdef int64_t run = count if block.stride == block.width else block.width
    for row in range(count // run):
        float32_loops.widen(wide + row * run, x.dtype, start + row * block.stride * x.itemsize, run)
    block.outer_stride, block.stride = block.length * block.width, block.width
    return <const char*>wide


# The sweep along one axis of `x`, which is not empty.
cdef Sweep sweep_along(const Value* x, int axis) noexcept nogil:
    cdef int64_t outer = size_of(x.dims, 0, axis), inner = size_of(x.dims, axis + 1, x.rank)
    return plan_sweep(outer, x.dims[axis], inner, NULL)


ctypedef struct Plan:
    Sweep sweeps[5]     # four runs of axes at rank 8, of which one may be in pieces
    int64_t offsets[5]  # in the shared memory, of each sweep's totals
    int64_t count       # of elements in each total


cdef class Reduction(Kernel):
    """`operation` is sum, prod, max or min. The inputs are the tensor and its axes.

    `total` is the dtype in which the loop for `dtype` gives its results.
    """

    cdef Loop first_loop, later_loop
    cdef bint keep_dims, is_mean, is_sum
    cdef int total_size

    def __init__(self, str operation, dtype, total, bint keep_dims, bint is_mean):
        self.state_bytes, self.reads_values = sizeof(Plan), 2
        self.keep_dims, self.is_mean, self.is_sum = keep_dims, is_mean, operation == "sum"
        self.total_size = total.itemsize
        self.first_loop, self.later_loop = find_loop(operation, dtype), find_loop(operation, total)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef int reduced = read_axes(call.inputs[1], x.rank), axis
        cdef Result* result = &call.results[0]
        if reduced < 0:
            return DECLINE
        result.rank = 0
        for axis in range(x.rank):
            if self.keep_dims or not reduced >> axis & 1:
                result.dims[result.rank] = 1 if reduced >> axis & 1 else x.dims[axis]
                result.rank += 1
        cdef int64_t size = size_of(result.dims, 0, result.rank)
        if size == x.size:
            result.view_of, result.view_offset, call.tasks[0] = 0, 0, 0
        elif x.size == 0:
            return DECLINE
        else:
            (<Plan*>call.state).count = x.size // size
            self.plan(call, reduced)
        return OK

    cdef void plan(self, Call* call, int reduced) noexcept nogil:
        """Take the longest run of axes first, since that leaves the least."""
        cdef Plan* plan = <Plan*>call.state
        cdef Value shape = call.inputs[0][0]
        cdef Sweep* sweep
        cdef Span run
        cdef int axis, phase
        call.phases = 0
        while True:
            run = longest_run(&shape, reduced)
            if run.start == run.stop:
                break
            sweep = &plan.sweeps[call.phases]
            sweep[0] = plan_sweep(
                size_of(shape.dims, 0, run.start),
                size_of(shape.dims, run.start, run.stop),
                size_of(shape.dims, run.stop, shape.rank),
                call.inputs[0] if call.phases == 0 else NULL,
            )
            for axis in range(run.start, run.stop):
                shape.dims[axis] = sweep.pieces if axis == run.start else 1
            plan.offsets[call.phases] = call.shared_bytes
            call.shared_bytes += 8 * sweep.outer * sweep.pieces * sweep.inner
            call.phases += 1
        call.shared_bytes = plan.offsets[call.phases - 1]
        call.scratch_bytes = scratch_for(call.inputs[0], &plan.sweeps[0])
        share_sweep(call, &plan.sweeps[0], 2)
        for phase in range(1, call.phases):
            call.tasks[phase] = min(call.tasks[0], plan.sweeps[phase].items)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Plan* plan = <const Plan*>call.state
        cdef const Sweep* sweep = &plan.sweeps[task.phase]
        cdef Span mine = span_of(sweep.items, task.index, call.tasks[task.phase])
        cdef const Value* out = call.outputs[0]
        cdef const char* earlier
        cdef int64_t index
        cdef char* totals
        cdef char* target
        cdef Item item
        for index in range(mine.start, mine.stop):
            item = item_of(sweep, index)
            if task.phase < call.phases - 1:
                totals = call.shared + plan.offsets[task.phase] + item.target * self.total_size
            elif self.is_sum or is_narrow(out):
                totals = task.scratch
            else:
                totals = out.data + item.target * out.itemsize
            if task.phase:
                earlier = call.shared + plan.offsets[task.phase - 1]
                self.later_loop(totals, earlier + item.source * self.total_size, &item.block)
            else:
                self.first_loop(totals, read_block(call.inputs[0], &item, task.scratch), &item.block)
            if totals != task.scratch:
                continue
            if self.is_sum:
                store_totals(out, &item, totals, plan.count if self.is_mean else 1)
            else:
                target = out.data + item.target * out.itemsize
                float32_loops.narrow(out.dtype, target, totals, item.block.outer * item.block.width)
        return OK


# A bit for each axis that `axes` lists, or -1 if it is not a list of distinct axes.
cdef int read_axes(const Value* axes, int rank) noexcept nogil:
    cdef int listed = 0, axis
    cdef int64_t position
    if rank < 0 or not 0 <= axes.rank <= 1:
        return -1
    for position in range(axes.size):
        axis = checked_axis(int_at(axes, position), rank)
        if axis < 0 or listed >> axis & 1:
            return -1
        listed |= 1 << axis
    return listed


# The neighbouring axes, each reduced or of size 1, with most elements; none if all have just one.
cdef Span longest_run(const Value* shape, int reduced) noexcept nogil:
    cdef Span best = Span(0, 0)
    cdef int64_t most = 1
    cdef int start = 0, axis
    for axis in range(shape.rank):
        if shape.dims[axis] == 1:
            start += start == axis
        elif not reduced >> axis & 1:
            start = axis + 1
        elif size_of(shape.dims, start, axis + 1) > most:
            best, most = Span(start, axis + 1), size_of(shape.dims, start, axis + 1)
    return best


# Divide an item's float64 or int64 `totals`, and store them in the dtype of `out`.
cdef void store_totals(
    const Value* out, const Item* item, char* totals, int64_t divisor
) noexcept nogil:
    cdef int64_t i, count = item.block.outer * item.block.width
    cdef double* reals = <double*>totals
    cdef int64_t* wholes = <int64_t*>totals
    cdef float rounded[MOST_COLUMNS]
    cdef char* target = out.data + item.target * out.itemsize
    if divisor != 1 and out.dtype not in (INT32, INT64):
        for i in range(count):
            reals[i] /= divisor
    elif divisor != 1:
        for i in range(count):
            wholes[i] //= divisor  # toward zero, as in C
    if out.dtype == FLOAT32:
        for i in range(count):
            (<float*>target)[i] = <float>reals[i]
    elif is_narrow(out):
        for i in range(count):
            rounded[i] = <float>reals[i]
        float32_loops.narrow(out.dtype, target, rounded, count)
    elif out.dtype == INT32:
        for i in range(count):
            (<int32_t*>target)[i] = <int32_t>wholes[i]
    else:
        memcpy(target, totals, 8 * count)


cdef class Position(Kernel):
    """`operation` is argmax or argmin. The output is int32 or int64."""

    cdef Loop loop

    def __init__(self, str operation, dtype):
        self.state_bytes, self.reads_values = sizeof(Sweep), 2
        self.loop = find_loop(operation, dtype)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef int axis = read_axis(call.inputs[1], x.rank), position
        if axis < 0 or x.dims[axis] == 0:
            return DECLINE
        cdef Result* result = set_result(call, 0, x.rank - 1, x.dims)
        for position in range(axis, result.rank):
            result.dims[position] = x.dims[position + 1]
        call.tasks[0] = 0
        if x.size:
            (<Sweep*>call.state)[0] = sweep_along(x, axis)
            call.scratch_bytes = scratch_for(x, <Sweep*>call.state)
            share_sweep(call, <Sweep*>call.state, 6)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Sweep* sweep = <const Sweep*>call.state
        cdef const Value* x = call.inputs[0]
        cdef Span mine = span_of(sweep.items, task.index, call.tasks[0])
        cdef int64_t index
        cdef Item item
        for index in range(mine.start, mine.stop):
            item = item_of(sweep, index)
            self.loop(task.scratch, read_block(x, &item, task.scratch), &item.block)
            store_totals(call.outputs[0], &item, task.scratch, 1)
        return OK
