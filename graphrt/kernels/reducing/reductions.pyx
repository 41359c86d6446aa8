"""Reductions over any axes, and the position of an extreme."""
# simd: reduce_simd.c (float32 float64)
#
# Layout    The work is in sweeps, each along the middle axis of [outer, length, inner]. A reduction
#           takes one for each run of neighbouring axes, and keeps its partial totals unrounded.
#           The input may be a formula, which is computed a block at a time and never stored.
#           Narrow floats are widened by one, and only the result is rounded.
# Threads   Split by outer and inner position. A long axis with few of those is cut into pieces
#           whose number follows from the shape alone, so the result is the same for any team.

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from graphrt.kernels.core.base cimport (
    DECLINE, FLOAT32, INT32, INT64, OK, Call, Kernel, Result, Span, Task, Value, int_at,
    must_stop, set_result, share_work, simd_level, span_of, watch_of,
)
from graphrt.kernels.core.checks cimport checked_axis, read_axis, size_of
from graphrt.kernels.elementwise.maps cimport Bound, Elementwise, pack_first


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
        void (*narrow)(int, void*, const void*, int64_t) noexcept nogil

    const Loops* grt_reduce_for(int level, int dtype)


cdef enum:
    MOST_PIECES = 16
    PIECE_SIZE = 16384   # elements, at least
    BLOCK_SIZE = 8192    # elements, for blocks of several outer positions
    CHUNK_SIZE = 4096    # elements of a formula, which stay in the first-level cache
    TOTALS_BYTES = 16 * MOST_COLUMNS  # two rows, at the start of the scratch memory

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


cdef Sweep plan_sweep(
    int64_t outer, int64_t length, int64_t inner, bint may_cut, int64_t block_size
) noexcept nogil:
    cdef Sweep sweep = Sweep(outer, length, inner, 1, 1, (inner - 1) // MOST_COLUMNS + 1, 0)
    if may_cut and outer * sweep.tiles < MOST_PIECES // 2:
        sweep.pieces = max(min(length * inner // PIECE_SIZE, length // 32, MOST_PIECES), 1)
    if sweep.pieces == 1 and sweep.tiles == 1:
        sweep.batch = max(min(MOST_COLUMNS // inner, block_size // (length * inner)), 1)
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


ctypedef struct Plan:
    Sweep sweeps[5]     # four runs of axes at rank 8, of which one may be in pieces
    int64_t offsets[5]  # in the shared memory, of each sweep's totals
    int64_t count       # of elements in each total
    Bound source
    int64_t source_cycles_per_8, source_scratch  # the latter starts there, after the block


cdef class Sweeping(Kernel):
    """Reads input 0, or else the result of `source`, whose elements are of `dtype`."""

    cdef Elementwise source
    cdef int axes_input, itemsize

    def __init__(self, dtype, Elementwise source, int axes_input):
        self.state_bytes, self.reads_values = sizeof(Plan), <uint64_t>1 << min(axes_input, 63)
        self.source, self.axes_input, self.itemsize = source, axes_input, dtype.itemsize

    # Gives `x` the shape of what is reduced.
    cdef int bind_input(self, Call* call, Value* x) noexcept nogil:
        cdef Plan* plan = <Plan*>call.state
        x[0] = call.inputs[0][0]
        if self.source is None:
            return OK
        cdef Call inner = call[0]
        cdef Result result = call.results[0]
        inner.state, inner.results, inner.n_outputs = &plan.source, &result, 1
        cdef int status = self.source.bind(&inner)
        call.table, call.table_bytes = inner.table, inner.table_bytes
        if status != OK or plan.source.loops.size == 0:
            return DECLINE
        call.shared_bytes, call.scratch_bytes = inner.shared_bytes, inner.scratch_bytes
        x.rank, x.size = result.rank, plan.source.loops.size
        memcpy(x.dims, result.dims, sizeof(x.dims))
        plan.source_cycles_per_8 = 8 * inner.work // x.size
        return OK

    cdef inline int64_t block_size(self) noexcept nogil:
        return BLOCK_SIZE if self.source is None else CHUNK_SIZE

    # Once the sweeps are planned. A formula's block has up to `most` elements.
    cdef void share(self, Call* call, int64_t cycles_per_8, int64_t most) noexcept nogil:
        cdef Plan* plan = <Plan*>call.state
        cdef const Sweep* first = plan.sweeps
        cdef int64_t rows = first.outer * (first.length if first.inner > 1 else 1)
        cdef int64_t size = first.outer * first.length * first.inner
        cdef int phase
        cycles_per_8 += plan.source_cycles_per_8
        share_work(call, size * cycles_per_8 // 8 + 4 * rows, first.items)
        for phase in range(1, call.phases):
            call.tasks[phase] = min(call.tasks[0], plan.sweeps[phase].items)
        plan.source_scratch = TOTALS_BYTES
        if self.source is not None:
            plan.source_scratch += (min(most, size) * self.itemsize + 63) // 64 * 64
            pack_first(call, &plan.source)
        call.scratch_bytes += plan.source_scratch

    # The number of the task's sweep; or -1, after doing a task that comes before them.
    cdef inline int begin(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Plan* plan = <const Plan*>call.state
        if plan.source.n_packs and task.phase == 0:
            self.source.pack(call, &plan.source, task.index)
        return task.phase - (plan.source.n_packs > 0)

    # Have `loop` go over the input's block at `start`.
    cdef int apply(
        self, const Call* call, const Task* task, Loop loop, char* totals, int64_t start,
        Block block,
    ) noexcept nogil:
        if self.source is None:
            loop(totals, call.inputs[0].data + start * self.itemsize, &block)
            return OK
        cdef const Plan* plan = <const Plan*>call.state
        cdef char* values = task.scratch + TOTALS_BYTES
        cdef int64_t row, count = block.outer * block.length * block.width
        cdef int64_t run = count if block.stride == block.width else block.width
        if must_stop(watch_of(call, task.thread), count * plan.source_cycles_per_8 // 8):
            return DECLINE
        for row in range(count // run):
            if self.source.compute(
                call, &plan.source, task.scratch + plan.source_scratch,
                values + row * run * self.itemsize, start + row * block.stride, run,
            ):
                return DECLINE
        block.outer_stride, block.stride = block.length * block.width, block.width
        loop(totals, values, &block)
        return OK


cdef class Reduction(Sweeping):
    """`operation` is sum, prod, max or min.

    `total` is the dtype in which the loop for `dtype` gives its results.
    """

    cdef Loop first_loop, later_loop
    cdef bint keep_dims, is_mean, is_sum
    cdef int total_size

    def __init__(
        self, str operation, dtype, total, bint keep_dims, bint is_mean, source, axes_input
    ):
        super().__init__(dtype, source, axes_input)
        self.keep_dims, self.is_mean, self.is_sum = keep_dims, is_mean, operation == "sum"
        self.total_size = total.itemsize
        self.first_loop, self.later_loop = find_loop(operation, dtype), find_loop(operation, total)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Value x
        if self.bind_input(call, &x) != OK:
            return DECLINE
        cdef int reduced = read_axes(call.inputs[self.axes_input], x.rank), axis
        cdef Result* result = &call.results[0]
        if reduced < 0:
            return DECLINE
        result.rank = 0
        for axis in range(x.rank):
            if self.keep_dims or not reduced >> axis & 1:
                result.dims[result.rank] = 1 if reduced >> axis & 1 else x.dims[axis]
                result.rank += 1
        cdef int64_t size = size_of(result.dims, 0, result.rank)
        if size == x.size and self.source is None:
            result.view_of, result.view_offset, call.tasks[0] = 0, 0, 0
        elif x.size == 0:
            return DECLINE
        else:
            (<Plan*>call.state).count = x.size // size
            self.plan(call, x, reduced)
        return OK

    cdef void plan(self, Call* call, Value shape, int reduced) noexcept nogil:
        """Take the longest run of axes first, since that leaves the least."""
        cdef Plan* plan = <Plan*>call.state
        cdef Sweep* sweep
        cdef Span run
        cdef int axis
        call.phases = 0
        while True:
            run = longest_run(&shape, reduced)
            if run.start == run.stop and call.phases:
                break
            sweep = &plan.sweeps[call.phases]
            sweep[0] = plan_sweep(
                size_of(shape.dims, 0, run.start),
                size_of(shape.dims, run.start, run.stop),
                size_of(shape.dims, run.stop, shape.rank),
                call.phases == 0,
                self.block_size(),
            )
            for axis in range(run.start, run.stop):
                shape.dims[axis] = sweep.pieces if axis == run.start else 1
            plan.offsets[call.phases] = call.shared_bytes
            call.shared_bytes += 8 * sweep.outer * sweep.pieces * sweep.inner
            call.phases += 1
        call.shared_bytes = plan.offsets[call.phases - 1]
        self.share(call, 2, CHUNK_SIZE)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef int number = self.begin(call, task)
        if number < 0:
            return OK
        cdef const Plan* plan = <const Plan*>call.state
        cdef const Sweep* sweep = &plan.sweeps[number]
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
                totals = call.shared + plan.offsets[number] + item.target * self.total_size
            elif self.is_sum or is_narrow(out):
                totals = task.scratch
            else:
                totals = out.data + item.target * out.itemsize
            if number:
                earlier = call.shared + plan.offsets[number - 1]
                self.later_loop(totals, earlier + item.source * self.total_size, &item.block)
            elif self.reduce_input(call, task, totals, &item) != OK:
                return DECLINE
            if totals != task.scratch:
                continue
            if self.is_sum:
                store_totals(out, &item, totals, plan.count if self.is_mean else 1)
            else:
                target = out.data + item.target * out.itemsize
                float32_loops.narrow(out.dtype, target, totals, item.block.outer * item.block.width)
        return OK

    # A formula's large block has one outer position. It goes in chunks, whose totals are joined.
    cdef inline int reduce_input(
        self, const Call* call, const Task* task, char* totals, const Item* item
    ) noexcept nogil:
        cdef Block block = item.block
        if self.source is None or block.length * block.width <= CHUNK_SIZE:
            return self.apply(call, task, self.first_loop, totals, item.source, block)
        cdef int64_t index, chunks = (block.length - 1) // (CHUNK_SIZE // block.width) + 1
        cdef int64_t row_bytes = block.width * self.total_size
        cdef Block pair = Block(1, 2, block.width, 2 * block.width, block.width)
        cdef Span rows
        for index in range(chunks):
            rows = span_of(item.block.length, index, chunks)
            block.length = rows.stop - rows.start
            if self.apply(
                call, task, self.first_loop, task.scratch + (row_bytes if index else 0),
                item.source + rows.start * block.stride, block,
            ):
                return DECLINE
            if index:
                self.later_loop(task.scratch if index < chunks - 1 else totals, task.scratch, &pair)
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


cdef class Position(Sweeping):
    """`operation` is argmax or argmin. The output is int32 or int64."""

    cdef Loop loop

    def __init__(self, str operation, dtype, source, axes_input):
        super().__init__(dtype, source, axes_input)
        self.loop = find_loop(operation, dtype)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Value x
        if self.bind_input(call, &x) != OK:
            return DECLINE
        cdef int axis = read_axis(call.inputs[self.axes_input], x.rank), position
        if axis < 0 or x.dims[axis] == 0:
            return DECLINE
        cdef Result* result = set_result(call, 0, x.rank - 1, x.dims)
        for position in range(axis, result.rank):
            result.dims[position] = x.dims[position + 1]
        call.tasks[0] = 0
        cdef int64_t outer = size_of(x.dims, 0, axis), inner = size_of(x.dims, axis + 1, x.rank)
        cdef Sweep* sweep = (<Plan*>call.state).sweeps
        if x.size:
            sweep[0] = plan_sweep(outer, x.dims[axis], inner, False, self.block_size())
            self.share(call, 6, sweep.batch * sweep.length * min(inner, MOST_COLUMNS))
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        if self.begin(call, task) < 0:
            return OK
        cdef const Sweep* sweep = (<Plan*>call.state).sweeps
        cdef Span mine = span_of(sweep.items, task.index, call.tasks[task.phase])
        cdef int64_t index
        cdef Item item
        for index in range(mine.start, mine.stop):
            item = item_of(sweep, index)
            if self.apply(call, task, self.loop, task.scratch, item.source, item.block) != OK:
                return DECLINE
            store_totals(call.outputs[0], &item, task.scratch, 1)
        return OK
