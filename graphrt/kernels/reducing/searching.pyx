# simd: boxes_simd.c
"""Kernels that find elements by value. Those whose result's size depends on it work in `bind`."""

from libc.float cimport FLT_MAX
from libc.math cimport fabsf, isfinite
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from graphrt.kernels.core.base cimport (
    DECLINE, MAX_RANK, OK, Call, Kernel, Span, Task, Value, Watch, int_at, must_stop, reserve_table,
    set_result, share_work, simd_level, span_of, watch_of,
)
from graphrt.kernels.core.checks cimport put_int


ctypedef fused bits:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef int64_t count_true(const uint8_t* flags, int64_t size) noexcept nogil:
    cdef int64_t start = 0, position, total = 0
    cdef uint8_t count  # narrow, so that the compiler can count many at once
    while start < size:
        count = 0
        for position in range(start, min(start + 240, size)):
            count += flags[position] != 0
        total += count
        start += 240
    return total


cdef class Where(Kernel):
    """The coordinates of the true elements of a bool tensor."""

    def __cinit__(self):
        self.reads_values = 0b1

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef int64_t[2] dims = [count_true(<const uint8_t*>x.data, x.size), x.rank]
        set_result(call, 0, 2, dims)
        call.tasks[0] = dims[0] * dims[1] > 0
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef int64_t* out = <int64_t*>call.outputs[0].data
        cdef int64_t* end = out + call.outputs[0].size
        cdef int64_t[MAX_RANK] place = [0, 0, 0, 0, 0, 0, 0, 0]
        cdef int64_t position = 0, previous = 0, size = x.size
        cdef uint64_t eight
        cdef int axis, last = x.rank - 1
        while position < size and out < end:
            if position + 8 <= size:
                memcpy(&eight, x.data + position, 8)
                if eight == 0:
                    position += 8
                    continue
            while not x.data[position] and position + 1 < size:
                position += 1
            place[last] += position - previous
            axis = last
            while place[axis] >= x.dims[axis]:
                place[axis - 1] += place[axis] // x.dims[axis]
                place[axis] %= x.dims[axis]
                axis -= 1
            for axis in range(last + 1):
                out[axis] = place[axis]
            out, previous, position = out + last + 1, position, position + 1
        return OK if out == end else DECLINE


cdef enum:
    SIFT_CYCLES = 100


# An element in a ranking. A greater key goes first, and among equals the lower index.
ctypedef struct Entry:
    uint64_t key
    int64_t index


cdef inline bint goes_after(Entry a, Entry b) noexcept nogil:
    return (a.key < b.key) | ((a.key == b.key) & (a.index > b.index))


# Puts `entry` in a heap, at or below `parent`. The root is the entry that goes last.
cdef inline void sift(Entry* heap, int64_t size, int64_t parent, Entry entry) noexcept nogil:
    cdef int64_t child = 2 * parent + 1
    while child < size:
        if child + 1 < size:
            child += goes_after(heap[child + 1], heap[child])
        if not goes_after(heap[child], entry):
            break
        heap[parent] = heap[child]
        parent, child = child, 2 * child + 1
    heap[parent] = entry


cdef void make_heap(Entry* heap, int64_t size) noexcept nogil:
    cdef int64_t parent
    for parent in range(size // 2 - 1, -1, -1):
        sift(heap, size, parent, heap[parent])


cdef inline Entry pop(Entry* heap, int64_t size) noexcept nogil:
    cdef Entry root = heap[0]
    sift(heap, size - 1, 0, heap[size - 1])
    return root


# How the bits of a dtype become unsigned keys in the same order.
ctypedef struct Order:
    uint64_t sign      # the sign bit, or 0
    uint64_t infinity  # its bits, or 0 for integers


cdef inline bits key_of(bits x, Order order) noexcept nogil:
    cdef bits sign = <bits>order.sign, magnitude = x & <bits>~sign
    cdef bits negative = -<bits>(x != magnitude)
    if order.infinity:
        return <bits>(sign + ((magnitude ^ negative) - negative))
    return x ^ sign


cdef inline bint has_nan(const bits* row, int64_t length, Order order) noexcept nogil:
    cdef bits found = 0, mask = <bits>~order.sign, infinity = <bits>order.infinity
    cdef int64_t position
    for position in range(length):
        found |= <bits>(infinity - (row[position] & mask))
    return found & order.sign != 0


cdef int find_largest(
    const bits* row, int64_t length, int64_t k, Order order, Entry* heap, bits* values,
    Watch* watch,
) noexcept nogil:
    cdef int64_t position, start = k, stop
    cdef bits least, beaten
    if order.infinity and has_nan(row, length, order):
        return DECLINE
    for position in range(k):
        heap[position] = Entry(key_of(row[position], order), position)
    make_heap(heap, k)
    while start < length:
        # Most runs hold nothing that matters, which a loop without branches finds out quickly.
        stop, least, beaten = min(start + 16, length), <bits>heap[0].key, 0
        for position in range(start, stop):
            beaten |= key_of(row[position], order) > least
        for position in range(start, stop if beaten else start):
            if key_of(row[position], order) > heap[0].key:
                sift(heap, k, 0, Entry(key_of(row[position], order), position))
        if beaten and must_stop(watch, 16 * SIFT_CYCLES):
            return DECLINE
        start = stop
    for position in range(k - 1, -1, -1):
        if must_stop(watch, SIFT_CYCLES):
            return DECLINE
        heap[position] = pop(heap, position + 1)
        values[position] = row[heap[position].index]
    return OK


cdef class TopK(Kernel):
    """Inputs: x, k. Tasks share the rows. A NaN declines."""

    cdef Order order

    def __init__(self, sign_bit, infinity_bits):
        self.reads_values = 0b10
        self.order = Order(sign_bit, infinity_bits)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        if x.rank == 0 or call.inputs[1].rank != 0:
            return DECLINE
        cdef int64_t k = int_at(call.inputs[1], 0), length = x.dims[x.rank - 1]
        if not 0 <= k <= length < <int64_t>1 << 31:
            return DECLINE
        set_result(call, 0, x.rank, x.dims).dims[x.rank - 1] = k
        set_result(call, 1, x.rank, x.dims).dims[x.rank - 1] = k
        cdef int64_t rows = x.size // length if k else 0
        share_work(call, rows * (length + SIFT_CYCLES * k), rows)
        call.scratch_bytes = k * sizeof(Entry) if rows else 0
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef Value* indices = call.outputs[1]
        cdef int64_t length = x.dims[x.rank - 1], k = indices.dims[x.rank - 1], row, position
        cdef Span mine = span_of(x.size // length, task.index, call.tasks[0])
        cdef Entry* heap = <Entry*>task.scratch
        for row in range(mine.start, mine.stop):
            if self.rank_row(
                x.data + row * length * x.itemsize, x.itemsize, length, k, heap,
                call.outputs[0].data + row * k * x.itemsize, watch_of(call, task.thread),
            ):
                return DECLINE
            for position in range(k):
                put_int(indices, row * k + position, heap[position].index)
        return OK

    cdef inline int rank_row(
        self, const char* row, int itemsize, int64_t length, int64_t k, Entry* heap, char* values,
        Watch* watch,
    ) noexcept nogil:
        cdef Order order = self.order
        if itemsize == 1:
            return find_largest(<const uint8_t*>row, length, k, order, heap, <uint8_t*>values, watch)
        if itemsize == 2:
            return find_largest(<const uint16_t*>row, length, k, order, heap, <uint16_t*>values, watch)
        if itemsize == 4:
            return find_largest(<const uint32_t*>row, length, k, order, heap, <uint32_t*>values, watch)
        return find_largest(<const uint64_t*>row, length, k, order, heap, <uint64_t*>values, watch)


cdef extern from "reducing/boxes_simd.h" nogil:
    enum:
        GROUP "GRT_BOX_GROUP"

    ctypedef struct Box "grt_box":
        float top, left, bottom, right, area

    ctypedef struct Group "grt_box_group":
        float[GROUP] top, left, bottom, right, area
        int32_t[GROUP] index

    ctypedef struct Boxes "grt_box_table":
        bint (*overlaps)(Box, const Group*, int64_t, float) noexcept nogil

    const Boxes* grt_boxes_for(int level)


cdef const Boxes* box_tests = grt_boxes_for(simd_level())


cdef inline Box box_at(const float* corners) noexcept nogil:
    cdef Box box
    box.top, box.bottom = min(corners[0], corners[2]), max(corners[0], corners[2])
    box.left, box.right = min(corners[1], corners[3]), max(corners[1], corners[3])
    # From the corners themselves, since min and max can hide a NaN.
    box.area = fabsf((corners[2] - corners[0]) * (corners[3] - corners[1]))
    return box


cdef inline void keep(Group* groups, int64_t position, Box box, int64_t index) noexcept nogil:
    cdef Group* group = groups + position // GROUP
    position %= GROUP
    if position == 0:
        memset(group, 0, sizeof(Group))
    group.top[position], group.bottom[position] = box.top, box.bottom
    group.left[position], group.right[position] = box.left, box.right
    group.area[position], group.index[position] = box.area, <int32_t>index


# Makes a heap of the scores above `floor`, and gives its size. Keys and indices are inverted, so
# that the best is the root.
cdef int64_t queue_scores(const Value* scores, float floor, Entry* heap) noexcept nogil:
    cdef int64_t position, size = 0
    cdef uint32_t score
    for position in range(scores.size):
        if (<const float*>scores.data)[position] > floor:
            memcpy(&score, scores.data + 4 * position, 4)
            heap[size] = Entry(~key_of(score, Order(1u << 31, 0x7F800000)), -position)
            size += 1
    make_heap(heap, size)
    return size


cdef class NonMaxSuppression(Kernel):
    """Inputs, in float32: boxes, scores, max_output_size, iou_threshold, [score_threshold].

    The kept boxes are at the start of the table. A box without a finite area declines.
    """

    def __cinit__(self):
        self.reads_values = 0b11111

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* boxes = call.inputs[0]
        cdef const Value* scores = call.inputs[1]
        cdef int64_t position, count = scores.size, n_kept = 0
        if boxes.rank != 2 or scores.rank != 1 or boxes.dims[0] != count or boxes.dims[1] != 4:
            return DECLINE
        for position in range(2, call.n_inputs):
            if call.inputs[position].rank != 0:
                return DECLINE
        cdef int64_t most = min(int_at(call.inputs[2], 0), count)
        cdef float overlap = (<const float*>call.inputs[3].data)[0], floor = -FLT_MAX
        if call.n_inputs == 5:
            floor = (<const float*>call.inputs[4].data)[0]
        if most < 0 or not 0 <= overlap <= 1 or count >= <int64_t>1 << 31:
            return DECLINE
        cdef int64_t groups = most // GROUP + 1
        if not reserve_table(call, groups * sizeof(Group) + count * sizeof(Entry)):
            return DECLINE
        cdef Group* kept = <Group*>call.table
        cdef Entry* heap = <Entry*>(kept + groups)
        cdef int64_t index, waiting = queue_scores(scores, floor, heap)
        cdef Box box
        while waiting and n_kept < most:
            index = -pop(heap, waiting).index
            waiting -= 1
            box = box_at(<const float*>boxes.data + 4 * index)
            if not isfinite(box.area) or must_stop(call.watches, SIFT_CYCLES + n_kept):
                return DECLINE
            if not box_tests.overlaps(box, kept, n_kept, overlap):
                keep(kept, n_kept, box, index)
                n_kept += 1
        set_result(call, 0, 1, &n_kept)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Group* kept = <const Group*>call.table
        cdef int32_t* out = <int32_t*>call.outputs[0].data
        cdef int64_t position
        for position in range(call.outputs[0].size):
            out[position] = kept[position // GROUP].index[position % GROUP]
        return OK
