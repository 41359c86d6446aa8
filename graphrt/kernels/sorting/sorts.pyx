# simd: sort_simd.c (float32 float64)
"""The first elements of each row in sorted order. Equal ones keep their order, and NaN comes last.

Method    Where few are wanted, a selection first shortens the row. What is left is sorted whole.
Threads   Tasks take whole rows. With fewer rows than threads, long ones are cut into chunks.
"""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memmove

from graphrt.kernels.core.base cimport (
    DECLINE, FLOAT32, FLOAT64, OK, Call, Kernel, Span, Task, Value, Watch, int_at, must_stop,
    set_result, share_work, simd_level, span_of, watch_of,
)

import numpy as np


cdef extern from "sorting/sort_simd.h" nogil:
    enum:
        SHORT_ROW "GRT_SHORT_ROW"

    ctypedef struct Sorting "grt_sort_table":
        int64_t (*select)(const Row*, int64_t, const void*, char*, int32_t*) noexcept nogil
        int (*spare_bits)(const Row*) noexcept nogil
        void (*sort)(const Row*, int64_t, int64_t, Watch*) noexcept nogil
        void (*cross)(const Row*, int64_t, int, int64_t, int, int) noexcept nogil
        void (*merge)(const Row*, int64_t, int64_t, Watch*) noexcept nogil
        void (*settle)(const Row*, int64_t, Watch*) noexcept nogil
        void (*store)(const Row*, int64_t, int64_t, const Ranking*) noexcept nogil
        void (*sort_short)(const Row*, int64_t, int64_t, Ranking) noexcept nogil

    const Sorting* grt_sorting_for(int level, int dtype)
    int leading_zeros "__builtin_clzll"(uint64_t)


cdef enum:
    CHUNKS = 8  # of a row that threads share; merging them takes all the phases that there are
    STORE = 7   # the last of those
    LONG_ROW = 1 << 14


cdef const Sorting* short_keys = grt_sorting_for(simd_level(), FLOAT32)
cdef const Sorting* long_keys = grt_sorting_for(simd_level(), FLOAT64)


cdef Order order_of(dtype, bint is_rising) except *:
    cdef uint64_t sign = <uint64_t>1 << 63, flip
    if dtype.is_integer:
        flip = sign if dtype.kind == "u" else 0
        return Order(dtype.itemsize, False, flip if is_rising else ~flip, 0)
    infinity = int(np.array(np.inf, dtype.numpy).view(f"u{dtype.itemsize}"))
    return Order(dtype.itemsize, False, sign * is_rising, infinity << 64 - 8 * dtype.itemsize)


cdef inline int bits_to_count(int64_t length) noexcept nogil:
    return 64 - leading_zeros(max(length, 2) - 1)


# Lays out the keys of `row`, and gives the functions for them.
cdef inline const Sorting* lay_out(Row* row, bint has_indices) noexcept nogil:
    row.index_bits, row.shift = bits_to_count(row.length) if has_indices else 0, 0
    return short_keys if 8 * row.order.itemsize + row.index_bits <= 32 else long_keys


cdef inline void find_shift(Row* row) noexcept nogil:
    if is_crowded(row) and not row.order.infinity:
        row.shift = long_keys.spare_bits(row)


cdef inline bint is_crowded(const Row* row) noexcept nogil:
    return 8 * row.order.itemsize + row.index_bits - row.shift > 64


cdef inline int64_t select(
    const Row* row, int64_t k, const void* bound, char* values, int32_t* places
) noexcept nogil:
    return (long_keys if row.order.itemsize == 8 else short_keys).select(row, k, bound, values, places)


# False if the run was stopped, which leaves the keys in no order.
cdef bint sort_row(Row row, Span wanted, const Ranking* to, Watch* watch) noexcept nogil:
    cdef const Sorting* sorting = lay_out(&row, to.indices != NULL)
    find_shift(&row)
    sorting.sort(&row, 0, row.length, watch)
    if is_crowded(&row) and not must_stop(watch, 0):
        sorting.settle(&row, wanted.stop, watch)
    if must_stop(watch, row.length):
        return False
    sorting.store(&row, wanted.start, wanted.stop, to)
    return True


cdef int64_t rank_selected(
    Row row, Span wanted, const void* bound, Ranking to, Watch* watch
) noexcept nogil:
    cdef int64_t room = (row.length + 2 * PADDING) // 64 * 64
    cdef int32_t* places = <int32_t*>(<char*>row.keys + 2 * max(row.order.itemsize, 4) * room)
    cdef char* values = <char*>(places + room)
    row.length = select(&row, wanted.stop, bound, values, places)
    row.data, to.places, wanted.stop = values, places, min(wanted.stop, row.length)
    return wanted.stop if wanted.start < wanted.stop and sort_row(row, wanted, &to, watch) else 0


cdef int64_t find_first(
    Row row, int64_t k, const void* bound, Ranking to, Watch* watch
) noexcept nogil:
    return rank_selected(row, Span(0, k), bound, to, watch)


ctypedef struct Plan:
    Order order
    Span wanted         # of each sorted row
    int64_t rows, length
    int64_t chunk       # elements; 0 if rows are not shared
    int64_t row_bytes   # of shared memory
    bint selects


# The start of a shared row's memory. Its keys follow, or the places and values that were selected.
ctypedef struct Notes:
    int64_t selected[CHUNKS]
    int64_t shift
    int64_t alignment[7]


cdef class Sorter(Kernel):
    """Inputs: x, and an int32 or int64 scalar. A second output is for the indices."""

    def __cinit__(self):
        self.state_bytes, self.reads_values = sizeof(Plan), 0b10

    cdef int plan(self, Call* call, Order order, Span wanted) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef Plan* plan = <Plan*>call.state
        cdef int64_t length = x.dims[x.rank - 1], k = wanted.stop, rows = x.size // length if k else 0
        cdef int64_t key_size = 8 if x.itemsize == 8 or call.n_outputs == 2 else 4
        cdef int64_t key_bytes = (length + 2 * PADDING) // 64 * 64 * key_size
        cdef int phase
        if length > INT32_MAX - 2 * PADDING:
            return DECLINE
        plan.order, plan.wanted, plan.rows, plan.length = order, wanted, rows, length
        plan.chunk, plan.selects = 0, length > max(64, 8 * k)
        cdef int64_t count = 2 * k if plan.selects else length
        cdef int64_t sorting = count * key_size * bits_to_count(count) // 12
        share_work(call, rows * (100 + length * x.itemsize // 16 + sorting), rows)
        call.scratch_bytes = selection_bytes(length, x.itemsize) if plan.selects else key_bytes
        cdef int64_t shortest = max(8 * LONG_ROW, 128 * k) if plan.selects else LONG_ROW
        if not 0 < rows < call.threads or length < shortest:
            return OK
        if plan.selects:
            plan.chunk = (length - 1) // CHUNKS + 1
            plan.row_bytes = (length + 64) // 64 * 64 * (4 + x.itemsize)
            call.phases, call.tasks[0], call.tasks[1] = 2, rows * CHUNKS, rows
        else:
            plan.chunk, plan.row_bytes = (<int64_t>1 << bits_to_count(length)) // CHUNKS, key_bytes
            call.phases, call.scratch_bytes = STORE + 1, 0
            for phase in range(call.phases):
                call.tasks[phase] = rows * CHUNKS
        plan.row_bytes += sizeof(Notes)
        call.shared_bytes = rows * plan.row_bytes
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Plan* plan = <const Plan*>call.state
        cdef Watch* watch = watch_of(call, task.thread)
        cdef Span mine = span_of(plan.rows, task.index, call.tasks[0])
        cdef int64_t number
        cdef const Sorting* sorting
        cdef Ranking to
        cdef Row row
        if plan.chunk:
            return select_in_chunks(call, task) if plan.selects else sort_in_chunks(call, task)
        if are_short(plan):
            row, to = row_of(call, mine.start, NULL), ranking_of(call, mine.start, 0)
            sorting = short_keys if row.order.itemsize <= 2 else long_keys
            sorting.sort_short(&row, mine.stop - mine.start, plan.wanted.stop, to)
            return OK
        for number in range(mine.start, mine.stop):
            row, to = row_of(call, number, task.scratch), ranking_of(call, number, 0)
            if not plan.selects:
                if not sort_row(row, plan.wanted, &to, watch):
                    return DECLINE
            elif rank_selected(row, plan.wanted, NULL, to, watch) < plan.wanted.stop:
                return DECLINE
        return OK


# Whether rows are best taken a vector's worth at a time, which costs `length` * `k` comparisons.
cdef inline bint are_short(const Plan* plan) noexcept nogil:
    if plan.rows < 4 or plan.order.itemsize == 8 or plan.wanted.start:
        return False
    return plan.length <= SHORT_ROW and plan.length * plan.wanted.stop <= 4 * SHORT_ROW


cdef inline Row row_of(const Call* call, int64_t number, void* keys) noexcept nogil:
    cdef const Plan* plan = <const Plan*>call.state
    cdef const char* data = call.inputs[0].data + number * plan.length * plan.order.itemsize
    return make_row(&plan.order, data, plan.length, keys)


# Where the results of a row go, from its `start`th on.
cdef inline Ranking ranking_of(const Call* call, int64_t number, int64_t start) noexcept nogil:
    cdef const Plan* plan = <const Plan*>call.state
    cdef const Value* last = call.outputs[call.n_outputs - 1]
    start += number * (plan.wanted.stop - plan.wanted.start)
    cdef char* indices = last.data + start * last.itemsize if call.n_outputs == 2 else NULL
    return Ranking(call.outputs[0].data + start * plan.order.itemsize, indices, last.itemsize, NULL)


# Phase 0 selects from each chunk, and phase 1 sorts what a row's chunks gave.
cdef int select_in_chunks(const Call* call, const Task* task) noexcept nogil:
    cdef const Plan* plan = <const Plan*>call.state
    cdef int64_t number = task.index if task.phase else task.index // CHUNKS
    cdef Notes* notes = <Notes*>(call.shared + number * plan.row_bytes)
    cdef int32_t* places = <int32_t*>(notes + 1)
    cdef char* values = <char*>(places + (plan.length + 64) // 64 * 64)
    cdef Row row = row_of(call, number, task.scratch)
    cdef int64_t i, chunk = task.index % CHUNKS, start = chunk * plan.chunk, size = plan.order.itemsize
    if task.phase == 0:
        row.data, row.length = row.data + start * size, min(plan.chunk, plan.length - start)
        values, places = values + start * size, places + start
        notes.selected[chunk] = select(&row, plan.wanted.stop, NULL, values, places)
        return OK
    row.data, row.length = values, 0
    for chunk in range(CHUNKS):
        start = chunk * plan.chunk
        memmove(values + row.length * size, values + start * size, notes.selected[chunk] * size)
        for i in range(notes.selected[chunk]):
            places[row.length + i] = <int32_t>(start + places[start + i])
        row.length += notes.selected[chunk]
    cdef Ranking to = ranking_of(call, number, 0)
    to.places = places
    if row.length < plan.wanted.stop or not sort_row(row, plan.wanted, &to, watch_of(call, task.thread)):
        return DECLINE
    return OK


# Phase 0 sorts each chunk. Then each pair of phases merges runs of 1, 2 and 4 chunks.
cdef int sort_in_chunks(const Call* call, const Task* task) noexcept nogil:
    cdef const Plan* plan = <const Plan*>call.state
    cdef Watch* watch = watch_of(call, task.thread)
    cdef int64_t number = task.index // CHUNKS, chunk = task.index % CHUNKS
    cdef Notes* notes = <Notes*>(call.shared + number * plan.row_bytes)
    cdef Row row = row_of(call, number, notes + 1)
    cdef Span mine = Span(chunk * plan.chunk, min((chunk + 1) * plan.chunk, plan.length))
    cdef Ranking to
    cdef int ways = 1 << (task.phase + 1) // 2
    cdef int64_t first = chunk // ways * ways * plan.chunk
    cdef const Sorting* sorting = lay_out(&row, call.n_outputs == 2)
    if task.phase == 0:
        find_shift(&row)  # the same in each task, since no phase is left to do it once
        if chunk == 0:
            notes.shift = row.shift
        if mine.start < mine.stop:
            sorting.sort(&row, mine.start, mine.stop, watch)
    elif task.phase == STORE:
        row.shift = <int>notes.shift
        if is_crowded(&row):
            mine = Span(0, 0 if chunk else plan.length)
            sorting.settle(&row, min(mine.stop, plan.wanted.stop), watch)
        mine = Span(max(mine.start, plan.wanted.start), min(mine.stop, plan.wanted.stop))
        if mine.start < mine.stop and not must_stop(watch, 0):
            to = ranking_of(call, number, mine.start - plan.wanted.start)
            sorting.store(&row, mine.start, mine.stop, &to)
    elif first + ways // 2 * plan.chunk >= plan.length:
        pass  # a run with nothing after it
    elif task.phase % 2:
        sorting.cross(&row, first, ways, plan.chunk, chunk % ways, ways)
    elif mine.start < mine.stop:
        sorting.merge(&row, mine.start, mine.stop, watch)
    return DECLINE if must_stop(watch, 0) else OK


cdef class TopK(Sorter):
    """The k greatest of each row, or if `is_rising` the k least."""

    cdef Order order

    def __init__(self, dtype, bint is_rising):
        self.order = order_of(dtype, is_rising)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef int output
        if x.rank == 0 or call.inputs[1].rank != 0:
            return DECLINE
        cdef int64_t k = int_at(call.inputs[1], 0)
        if not 0 <= k <= x.dims[x.rank - 1]:
            return DECLINE
        for output in range(call.n_outputs):
            set_result(call, output, x.rank, x.dims).dims[x.rank - 1] = k
        return self.plan(call, self.order, Span(0, k))


cdef class NthElement(Sorter):
    """NaN counts as the greatest. The row is sorted from the end that is nearer."""

    cdef Order rising, falling
    cdef bint reverse

    def __init__(self, dtype, bint reverse):
        self.rising, self.falling, self.reverse = order_of(dtype, True), order_of(dtype, False), reverse
        self.falling.is_nan_first = True

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        if x.rank == 0 or call.inputs[1].rank != 0:
            return DECLINE
        cdef int64_t n = int_at(call.inputs[1], 0), length = x.dims[x.rank - 1]
        if not 0 <= n < length:
            return DECLINE
        set_result(call, 0, x.rank - 1, x.dims)
        cdef bint is_falling = self.reverse != (2 * n > length)
        n = length - 1 - n if 2 * n > length else n
        return self.plan(call, self.falling if is_falling else self.rising, Span(n, n + 1))
