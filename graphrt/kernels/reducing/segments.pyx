# simd: segments_simd.c (float32 float64)
"""Rows, perhaps picked and weighted, combined into segments: the primitive `Segments`.

Threads   A task owns a run of segments, and takes their entries in order, so the result is the
          same for any team. Unless the ids are sorted, each task reads all of them. So many
          entries for a small result are cut into parts instead, by the shapes alone.
Aliasing  A scatter into a tensor may overwrite it, so `bind` checks that one's indices.
"""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from graphrt.kernels.core.base cimport (
    DECLINE, FLOAT32, FLOAT64, MAX_RANK, OK, Call, Kernel, Span, Task, Value, Watch, int_at,
    share_work, simd_level, span_of, watch_of,
)
from graphrt.kernels.core.checks cimport (
    checked_product, checked_size, read_ints, same_dims, set_checked_result, size_of,
)
from graphrt.kernels.core.partials cimport count_parts


cdef extern from "reducing/segments_simd.h" nogil:
    enum:
        GRT_FROM_IDENTITY, GRT_FROM_FIRST, GRT_FROM_RESULT, GRT_PROD

    ctypedef struct Indices "grt_indices":
        const char* data
        int itemsize, depth
        int64_t stride
        int64_t limits[MAX_RANK]

    ctypedef struct Work "grt_segments":
        int operation, start, dtype, itemsize, skips_below, skips_above, has_wide_weights
        int64_t width, bag
        Indices ids, picks
        const char* rows
        const char* weights
        double greatest

    ctypedef struct Share "grt_segment_share":
        int64_t first, last, start, stop

    ctypedef struct Loops "grt_segments_table":
        int (*reduce)(const Work*, Share, char*, int64_t*, void*, Watch*) noexcept nogil

    const Loops* grt_segmenting_for(int level, int dtype)
    bint counts_entries "grt_counts_entries"(const Work*)


ctypedef fused index:
    int32_t
    int64_t


cdef enum Grouping:
    SORTED, UNSORTED, BAGS, SCATTER, UPDATE, MATRIX


cdef enum:
    NONE = -1               # in place of an input's position
    CACHED_BYTES = 1 << 18  # of totals that a task should have at most
    LINE_BYTES = 64


_OPERATIONS = ["sum", "subtract", "mean", "sqrtn", "prod", "max", "min", "assign"]
_GROUPINGS = ["sorted", "unsorted", "bags", "scatter", "update", "matrix"]


ctypedef struct Plan:
    Work work
    int64_t entries, segments, parts, count_bytes


ctypedef struct Dims:
    int rank
    int64_t sizes[2 * MAX_RANK]


cdef inline void append(Dims* dims, const int64_t* sizes, int count) noexcept nogil:
    memcpy(dims.sizes + dims.rank, sizes, count * sizeof(int64_t))
    dims.rank += count


cdef inline void describe(
    Indices* indices, const Value* value, int stride, int depth, const int64_t* limits
) noexcept nogil:
    indices.itemsize, indices.stride, indices.depth = value.itemsize, stride, depth
    memcpy(indices.limits, limits, depth * sizeof(int64_t))


# One more than the last id, or -1 unless they rise from 0 or more.
cdef int64_t count_sorted(const index* ids, int64_t size) noexcept nogil:
    cdef int64_t position
    cdef index falls = 0
    if size == 0:
        return 0
    for position in range(1, size):
        falls |= ids[position] < ids[position - 1]
    return -1 if falls or ids[0] < 0 or ids[size - 1] >= INT32_MAX else ids[size - 1] + 1


cdef int64_t first_at_least(const Value* ascending, int64_t least) noexcept nogil:
    cdef int64_t middle, start = 0, stop = ascending.size
    while start < stop:
        middle = (start + stop) // 2
        if int_at(ascending, middle) < least:
            start = middle + 1
        else:
            stop = middle
    return start


cdef class SegmentReduction(Kernel):
    cdef Work work
    cdef const Loops* loops
    cdef Grouping grouping
    cdef int extent, picks, weights, bag_axes
    cdef bint keeps_dims, is_transposed

    def __init__(self, segments, double greatest):
        """`greatest` is the dtype's greatest finite number."""
        dtype = segments.dtype
        self.grouping = _GROUPINGS.index(segments.grouping)
        positions = segments.extent, segments.picks, segments.weights
        self.extent, self.picks, self.weights = [NONE if at is None else at for at in positions]
        self.bag_axes, self.keeps_dims = segments.bag_axes, segments.keeps_dims
        self.is_transposed = segments.is_transposed
        self.loops = grt_segmenting_for(simd_level(), FLOAT64 if dtype.itemsize == 8 else FLOAT32)
        self.work.operation = _OPERATIONS.index(segments.operation)
        self.work.start = GRT_FROM_FIRST if self.grouping in (SORTED, BAGS) else GRT_FROM_IDENTITY
        self.work.dtype, self.work.itemsize = dtype.number, dtype.itemsize
        self.work.skips_above = segments.skips_outside
        self.work.skips_below = segments.skips_outside or self.grouping == UNSORTED
        self.work.greatest = greatest
        self.state_bytes, self.reads_values = sizeof(Plan), 0b10 * (self.grouping in (SORTED, UPDATE))
        if self.grouping == UPDATE:
            self.work.start = GRT_FROM_RESULT
        read = self.picks if self.grouping == UPDATE else self.extent
        if read != NONE:
            self.reads_values |= <uint64_t>1 << read

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Plan* plan = <Plan*>call.state
        cdef const Value* ids = call.inputs[1]
        cdef Dims result, row
        cdef int entry_axes = ids.rank - (self.grouping >= SCATTER)
        plan.work, result.rank, row.rank = self.work, 0, 0
        if entry_axes < 0 or self.check_rows(call, entry_axes, &row) != OK:
            return DECLINE
        plan.entries, plan.work.width = size_of(ids.dims, 0, entry_axes), size_of(row.sizes, 0, row.rank)
        if self.find_segments(call, &row, &result) != OK:
            return DECLINE
        plan.segments = checked_size(result.rank, result.sizes)
        append(&result, row.sizes, row.rank)
        if set_checked_result(call, 0, result.rank, result.sizes) != OK:
            return DECLINE
        if checked_product(plan.entries, plan.work.width) < 0 or plan.segments > INT32_MAX:
            return DECLINE
        self.share(call)
        if self.grouping != UPDATE:
            return OK
        call.results[0].may_overwrite = 1 << self.extent
        return self.reduce(call, Share(0, 0, 0, plan.entries), NULL, NULL, call.watches)

    # Whether the rows, picks and weights suit entries of the ids' first axes. Gives a row's shape.
    cdef int check_rows(self, Call* call, int entry_axes, Dims* row) noexcept nogil:
        cdef Work* work = &(<Plan*>call.state).work
        cdef const Value* rows = call.inputs[0]
        cdef const Value* ids = call.inputs[1]
        cdef const Value* entries = rows if self.picks == NONE else call.inputs[self.picks]
        cdef int skipped = entry_axes if self.picks == NONE else 1
        if rows.rank < skipped or entries.rank < entry_axes:
            return DECLINE
        if not same_dims(entries.dims, ids.dims, entry_axes):
            return DECLINE
        append(row, rows.dims + skipped, rows.rank - skipped)
        if self.picks != NONE:
            if entries.rank != entry_axes + (self.grouping == MATRIX):
                return DECLINE
            describe(&work.picks, entries, 1 + (self.grouping == MATRIX), 1, rows.dims)
        if self.weights == NONE:
            return OK
        cdef const Value* weights = call.inputs[self.weights]
        if weights.rank != entry_axes + row.rank * (self.grouping != MATRIX):
            return DECLINE
        work.has_wide_weights = size_of(weights.dims, entry_axes, weights.rank) != 1
        if work.has_wide_weights and not same_dims(weights.dims + entry_axes, row.sizes, row.rank):
            return DECLINE
        return OK if same_dims(weights.dims, ids.dims, entry_axes) else DECLINE

    # Gives the axes of the result that come before a row's.
    cdef int find_segments(self, Call* call, const Dims* row, Dims* result) noexcept nogil:
        cdef Work* work = &(<Plan*>call.state).work
        cdef const Value* ids = call.inputs[1]
        cdef const Value* extent = NULL if self.extent == NONE else call.inputs[self.extent]
        cdef int64_t count = 0
        cdef int axis, rank, depth = 1, stride = 1
        if self.grouping == BAGS:
            if ids.rank < self.bag_axes:
                return DECLINE
            append(result, ids.dims, ids.rank if self.keeps_dims else ids.rank - self.bag_axes)
            for axis in range(ids.rank - self.bag_axes, result.rank):
                result.sizes[axis] = 1
            work.bag = size_of(ids.dims, ids.rank - self.bag_axes, ids.rank)
            return OK if work.bag else DECLINE
        if self.grouping in (SORTED, UNSORTED):
            if self.grouping == SORTED and ids.itemsize == 4:
                count = count_sorted(<const int32_t*>ids.data, ids.size)
            elif self.grouping == SORTED:
                count = count_sorted(<const int64_t*>ids.data, ids.size)
            if count < 0 or (self.grouping == SORTED and ids.rank != 1):
                return DECLINE
            if extent != NULL and (extent.rank != 0 or int_at(extent, 0) < count):
                return DECLINE
            result.sizes[0] = count if extent == NULL else int_at(extent, 0)
        else:
            rank = extent.rank if self.grouping == UPDATE else read_ints(extent, result.sizes)
            if self.grouping == UPDATE:
                append(result, extent.dims, rank)
            if rank < 1 or ids.rank < 2 or ids.dims[ids.rank - 1] > rank:
                return DECLINE
            depth = stride = <int>ids.dims[ids.rank - 1]
            if self.grouping == MATRIX:
                if ids.rank != 2 or depth != 2 or rank != 2 or row.rank != 1:
                    return DECLINE
                if result.sizes[not self.is_transposed] != call.inputs[0].dims[0]:
                    return DECLINE
                result.sizes[0], depth = result.sizes[self.is_transposed], 1
            elif rank != depth + row.rank or not same_dims(result.sizes + depth, row.sizes, row.rank):
                return DECLINE
        result.rank = depth
        describe(&work.ids, ids, stride, depth, result.sizes)
        return OK

    cdef void share(self, Call* call) noexcept nogil:
        cdef Plan* plan = <Plan*>call.state
        cdef int64_t row_bytes = plan.work.width * plan.work.itemsize
        cdef int64_t total_bytes = plan.segments * row_bytes
        cdef int64_t tasks = total_bytes // CACHED_BYTES + 1, most = max(plan.segments, 1)
        cdef int64_t work = plan.entries * (4 + row_bytes // 16)
        work += total_bytes // (64 if self.grouping == UPDATE else 32)
        share_work(call, work, most)
        plan.parts, plan.count_bytes = 1, 0
        cdef bint may_regroup = plan.work.start == GRT_FROM_IDENTITY and plan.work.operation != GRT_PROD
        if may_regroup and total_bytes and plan.work.itemsize > 2:
            plan.parts = count_parts(work, plan.entries // (3 * most), plan.segments * plan.work.width)
        if plan.parts >= (2 if row_bytes < LINE_BYTES else 8):
            call.phases, call.tasks[0], call.tasks[1] = 2, plan.parts, 1
            call.shared_bytes = plan.parts * total_bytes
            return
        if self.grouping in (SORTED, BAGS):
            tasks = max(tasks, call.tasks[0])
        else:  # one more task reads all the ids again, which only wide rows or many segments repay
            tasks = min(tasks, 1 + row_bytes // LINE_BYTES)
            if call.tasks[0] > 1 and (row_bytes >= LINE_BYTES // 2 or total_bytes > CACHED_BYTES):
                tasks = (tasks + call.threads - 1) // call.threads * call.threads
        call.tasks[0] = tasks = min(tasks, most)
        plan.count_bytes = (plan.segments // tasks // 8 + 1) * 64 * counts_entries(&plan.work)
        call.scratch_bytes = plan.count_bytes
        if plan.work.itemsize == 2 and self.grouping != UPDATE:
            call.scratch_bytes += (plan.segments + tasks - 1) // tasks * 2 * row_bytes

    cdef int reduce(
        self, const Call* call, Share share, char* out, char* scratch, Watch* watch
    ) noexcept nogil:
        cdef const Plan* plan = <const Plan*>call.state
        cdef Work work = plan.work
        work.rows, work.ids.data = call.inputs[0].data, call.inputs[1].data
        if self.picks != NONE:
            work.picks.data = call.inputs[self.picks].data
        if self.weights != NONE:
            work.weights = call.inputs[self.weights].data
        if self.grouping == MATRIX:
            work.ids.data += work.ids.itemsize * self.is_transposed
            work.picks.data += work.ids.itemsize * (not self.is_transposed)
        cdef char* wide = scratch + plan.count_bytes if plan.count_bytes else scratch
        return DECLINE if self.loops.reduce(&work, share, out, <int64_t*>scratch, wide, watch) else OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Plan* plan = <const Plan*>call.state
        cdef Span mine = span_of(plan.segments, task.index, call.tasks[0])
        cdef Share share = Share(mine.start, mine.stop, 0, plan.entries)
        cdef char* out = call.outputs[0].data
        cdef int64_t size = plan.work.width * plan.work.itemsize
        if call.phases == 2:
            return self.run_in_parts(call, task)
        if self.grouping == BAGS:
            share.start, share.stop = mine.start * plan.work.bag, mine.stop * plan.work.bag
        elif self.grouping == SORTED:
            share.start = first_at_least(call.inputs[1], mine.start)
            share.stop = first_at_least(call.inputs[1], mine.stop)
        elif self.grouping == UPDATE and out != call.inputs[self.extent].data:
            mine = Span(mine.start * size, mine.stop * size)
            memcpy(out + mine.start, call.inputs[self.extent].data + mine.start, mine.stop - mine.start)
        cdef int status = self.reduce(call, share, out, task.scratch, watch_of(call, task.thread))
        return OK if self.grouping == UPDATE else status  # its input may be gone

    # Phase 0 reduces each part of the entries, and phase 1 their results, as one bag of wide rows.
    cdef int run_in_parts(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Plan* plan = <const Plan*>call.state
        cdef Work work = plan.work
        cdef Span mine = span_of(plan.entries, task.index, plan.parts)
        cdef Share share = Share(0, plan.segments, mine.start, mine.stop)
        cdef char* out
        work.width *= plan.segments
        if task.phase == 0:
            out = call.shared + task.index * work.width * work.itemsize
            return self.reduce(call, share, out, NULL, watch_of(call, task.thread))
        work.rows, work.bag, work.has_wide_weights = call.shared, plan.parts, False
        self.loops.reduce(&work, Share(0, 1, 0, plan.parts), call.outputs[0].data, NULL, NULL, NULL)
        return OK
