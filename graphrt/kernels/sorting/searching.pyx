"""Kernels that find elements by value. Those whose result's size depends on it work in `bind`."""

from libc.float cimport FLT_MAX
from libc.math cimport fabsf
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from graphrt.kernels.core.base cimport (
    DECLINE, FLOAT32, FLOAT64, INT32, MAX_RANK, OK, Call, Kernel, Span, Task, Value, int_at,
    reserve_table, set_result, share_work, span_of,
)
from graphrt.kernels.core.checks cimport put_int

import numpy as np


cdef extern from * nogil:
    int trailing_zeros "__builtin_ctzll"(uint64_t)
    int leading_zeros "__builtin_clzll"(uint64_t)


ctypedef fused number:
    float
    double
    int32_t
    int64_t

ctypedef fused bits:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef enum:
    RUN = 64      # elements whose truth one word holds
    SEARCHES = 8  # that go on at once, so that their loads overlap


cdef inline void mark(const number* x, int64_t count, uint8_t* flags) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        flags[i] = x[i] != 0


# Bit i says whether element `start + i` is true.
cdef inline uint64_t truths(const Value* x, int64_t start) noexcept nogil:
    cdef int64_t i, count = min(x.size - start, <int64_t>RUN)
    cdef uint8_t[RUN] flags
    cdef uint64_t eight, word = 0
    if count < RUN:
        memset(flags, 0, RUN)
    if x.itemsize == 1:
        for i in range(count):
            flags[i] = x.data[start + i] != 0
    elif x.dtype == FLOAT32:
        mark(<const float*>x.data + start, count, flags)
    elif x.dtype == FLOAT64:
        mark(<const double*>x.data + start, count, flags)
    elif x.dtype == INT32:
        mark(<const int32_t*>x.data + start, count, flags)
    else:
        mark(<const int64_t*>x.data + start, count, flags)
    for i in range(RUN // 8):
        memcpy(&eight, flags + 8 * i, 8)
        word |= (eight * 0x0102040810204080ULL >> 56) << 8 * i
    return word


cdef inline int64_t count_ones(uint64_t word) noexcept nogil:
    word -= word >> 1 & 0x5555555555555555ULL
    word = (word & 0x3333333333333333ULL) + (word >> 2 & 0x3333333333333333ULL)
    return ((word + (word >> 4)) & 0x0F0F0F0F0F0F0F0FULL) * 0x0101010101010101ULL >> 56


ctypedef struct Truths:
    uint64_t word
    int64_t before  # true elements


cdef class Where(Kernel):
    """Of bytes, float32, float64, int32 or int64. The table has the Truths of each run of elements."""

    def __cinit__(self):
        self.reads_values = 0b1

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Value x = call.inputs[0][0]
        cdef int64_t run, runs = (x.size + RUN - 1) // RUN
        cdef int64_t[2] dims = [0, x.rank]
        cdef Truths* table = <Truths*>reserve_table(call, runs * sizeof(Truths))
        if table == NULL:
            return DECLINE
        for run in range(runs):
            table[run] = Truths(truths(&x, run * RUN), dims[0])
            dims[0] += count_ones(table[run].word)
        set_result(call, 0, 2, dims)
        share_work(call, 4 * runs + dims[0] * dims[1], runs if dims[0] * dims[1] else 0)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Value x = call.inputs[0][0]
        cdef Span mine = span_of((x.size + RUN - 1) // RUN, task.index, call.tasks[0])
        cdef const Truths* table = <const Truths*>call.table
        cdef int64_t* out = <int64_t*>call.outputs[0].data + table[mine.start].before * x.rank
        cdef int64_t[MAX_RANK] place = [0, 0, 0, 0, 0, 0, 0, 0]
        cdef int axis, last = x.rank - 1
        cdef int64_t run, column, rows, width = x.dims[last], row_start = 0
        cdef uint64_t word
        for run in range(mine.start, mine.stop):
            word = table[run].word
            while word:
                column, word = run * RUN + trailing_zeros(word) - row_start, word & (word - 1)
                if column >= width:
                    rows = 1 if column < 2 * width else column // width
                    row_start, column, axis = row_start + rows * width, column - rows * width, last - 1
                    place[axis] += rows
                    while place[axis] >= x.dims[axis]:
                        place[axis - 1] += place[axis] // x.dims[axis]
                        place[axis] %= x.dims[axis]
                        axis -= 1
                if last == 1:
                    out[0] = place[0]
                elif last:
                    memcpy(out, place, last * sizeof(int64_t))
                out[last] = column
                out += last + 1
        return OK


cdef inline int64_t most_slots(int64_t size) noexcept nogil:
    return <int64_t>2 << (64 - leading_zeros(size | 1))


# The slot that has the number of `value`, or is free for it. Zeros of either sign are one value.
cdef inline int32_t* find_slot(
    bits value, bits magnitude, const bits* distinct, int32_t* slots, int shift
) noexcept nogil:
    cdef bits telling = <bits>-1 if value & magnitude else magnitude
    cdef uint64_t slot = (value & telling) * 0x9E3779B97F4A7C15ULL
    slot = (slot ^ slot >> 32) * 0x9E3779B97F4A7C15ULL >> shift
    while slots[slot] >= 0 and (distinct[slots[slot]] ^ value) & telling:
        slot = (slot + 1) & <uint64_t>-1 >> shift
    return slots + slot


# Numbers the distinct values in order of appearance, and gives their count. `slots` is an open hash
# table of those numbers. It grows as it fills, so that few values stay in the nearest cache.
cdef int64_t number_values(
    const bits* x, int64_t size, uint64_t infinity, void* table
) noexcept nogil:
    cdef bits* distinct = <bits*>table
    cdef int32_t* numbers = <int32_t*>table + 2 * size
    cdef int32_t* slots = numbers + size
    cdef bits value, magnitude = <bits>-1 >> (infinity != 0), greatest = infinity or magnitude
    cdef int64_t position, earlier, count = 0, capacity = 0, most = most_slots(size)
    cdef int32_t of_nan
    cdef int32_t* slot
    cdef int shift = 0
    for position in range(size):
        if 8 * count >= capacity < most:
            capacity = min(max(8 * capacity, 4096), most)
            shift = leading_zeros(capacity - 1)
            memset(slots, -1, 4 * capacity)
            for earlier in range(count):
                find_slot(distinct[earlier], magnitude, distinct, slots, shift)[0] = <int32_t>earlier
        value, of_nan = x[position], -1
        slot = &of_nan
        if value & magnitude <= greatest:
            slot = find_slot(value, magnitude, distinct, slots, shift)
        if slot[0] < 0:
            slot[0], distinct[count] = <int32_t>count, value
            count += 1
        numbers[position] = slot[0]
    return count


cdef class Unique(Kernel):
    """Of a vector of reals or bools. A second input names its axis, and a third output is for counts.

    The table has the distinct values, each element's number among them, and a hash table.
    """

    cdef uint64_t infinity

    def __init__(self, dtype):
        self.reads_values = 0b11
        if dtype.is_floating:
            self.infinity = int(np.array(np.inf, dtype.numpy).view(f"u{dtype.itemsize}"))

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef const Value* axis = call.inputs[call.n_inputs - 1]
        cdef int64_t count, size = x.size
        if x.rank != 1 or size > INT32_MAX:
            return DECLINE
        if call.n_inputs == 2:
            if axis.rank != 1 or axis.size > 1 or (axis.size and int_at(axis, 0) not in (0, -1)):
                return DECLINE
        cdef void* table = reserve_table(call, 12 * size + 4 * most_slots(size))
        if table == NULL:
            return DECLINE
        if x.itemsize == 1:
            count = number_values(<const uint8_t*>x.data, size, self.infinity, table)
        elif x.itemsize == 2:
            count = number_values(<const uint16_t*>x.data, size, self.infinity, table)
        elif x.itemsize == 4:
            count = number_values(<const uint32_t*>x.data, size, self.infinity, table)
        else:
            count = number_values(<const uint64_t*>x.data, size, self.infinity, table)
        set_result(call, 0, 1, &count)
        set_result(call, 1, 1, x.dims)
        if call.n_outputs == 3:
            set_result(call, 2, 1, &count)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Value indices = call.outputs[1][0], counts = call.outputs[call.n_outputs - 1][0]
        cdef const int32_t* numbers = <const int32_t*>call.table + 2 * indices.size
        cdef int64_t position
        memcpy(call.outputs[0].data, call.table, call.outputs[0].size * call.outputs[0].itemsize)
        for position in range(indices.size):
            put_int(&indices, position, numbers[position])
        if call.n_outputs == 3:
            memset(counts.data, 0, counts.size * counts.itemsize)
            for position in range(indices.size):
                put_int(&counts, numbers[position], int_at(&counts, numbers[position]) + 1)
        return OK


# It probes where std::lower_bound does, so that a row which is not sorted gets TensorFlow's answer.
cdef void search(
    const number* rows, const number* values, const Call* call, Span mine, bint is_upper
) noexcept nogil:
    cdef Value out = call.outputs[0][0]
    cdef int64_t i, count, steps, half, length = call.inputs[0].dims[1], width = out.dims[1]
    cdef int64_t[SEARCHES] first, stop
    cdef number[SEARCHES] sought
    cdef const number* row
    cdef int64_t is_before
    while mine.start < mine.stop:
        row = rows + mine.start // width * length
        count = min(<int64_t>SEARCHES, mine.stop - mine.start, width - mine.start % width)
        for i in range(SEARCHES):
            first[i], stop[i], sought[i] = 0, length, values[mine.start + min(i, count - 1)]
        steps = length
        while steps:
            steps >>= 1
            for i in range(SEARCHES):
                # A search that has ended repeats an earlier probe, which changes nothing.
                half = min((first[i] + stop[i]) >> 1, length - 1)
                is_before = -<int64_t>(not sought[i] < row[half] if is_upper else row[half] < sought[i])
                first[i] += (half + 1 - first[i]) & is_before
                stop[i] += (half - stop[i]) & ~is_before
        for i in range(count):
            put_int(&out, mine.start + i, first[i])
        mine.start += count


cdef class Bound(Kernel):
    """Inputs: sorted rows and values, of float32, float64, int32 or int64. Tasks share the values."""

    cdef bint is_upper

    def __init__(self, bint is_upper):
        self.is_upper = is_upper

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* rows = call.inputs[0]
        cdef const Value* values = call.inputs[1]
        if rows.rank != 2 or values.rank != 2 or rows.dims[0] != values.dims[0]:
            return DECLINE
        if rows.dims[1] > INT32_MAX:
            return DECLINE
        set_result(call, 0, 2, values.dims)
        share_work(call, values.size * 3 * (64 - leading_zeros(rows.dims[1] | 1)), values.size)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Span mine = span_of(call.outputs[0].size, task.index, call.tasks[0])
        cdef const char* rows = call.inputs[0].data
        cdef const char* values = call.inputs[1].data
        if call.inputs[0].dtype == FLOAT32:
            search(<const float*>rows, <const float*>values, call, mine, self.is_upper)
        elif call.inputs[0].dtype == FLOAT64:
            search(<const double*>rows, <const double*>values, call, mine, self.is_upper)
        elif call.inputs[0].dtype == INT32:
            search(<const int32_t*>rows, <const int32_t*>values, call, mine, self.is_upper)
        else:
            search(<const int64_t*>rows, <const int64_t*>values, call, mine, self.is_upper)
        return OK


cdef class InTopK(Kernel):
    """Inputs: float32 predictions, targets, and perhaps k. Tasks share the rows."""

    cdef int64_t k

    def __init__(self, int64_t k):
        self.k = k

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        if x.rank != 2 or call.inputs[1].rank != 1 or call.inputs[1].size != x.dims[0]:
            return DECLINE
        if x.dims[1] > INT32_MAX or (call.n_inputs == 3 and call.inputs[2].rank != 0):
            return DECLINE
        set_result(call, 0, 1, x.dims)
        share_work(call, x.size // 2 + 8 * x.dims[0], x.dims[0])
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Span mine = span_of(call.outputs[0].size, task.index, call.tasks[0])
        cdef int64_t k = int_at(call.inputs[2], 0) if call.n_inputs == 3 else self.k
        cdef int64_t number, i, target, width = call.inputs[0].dims[1]
        cdef int32_t better, finite
        cdef const float* row
        for number in range(mine.start, mine.stop):
            row = <const float*>call.inputs[0].data + number * width
            target = int_at(call.inputs[1], number)
            better, finite = 0, 0 if 0 <= target < width else -1
            for i in range(width if finite == 0 else 0):
                better += row[i] > row[target]
                finite += fabsf(row[i]) <= FLT_MAX
            call.outputs[0].data[number] = finite == width and better < k
        return OK
