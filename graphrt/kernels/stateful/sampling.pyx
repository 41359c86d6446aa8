# simd: philox_simd.c (float32 float64)
"""Random ops, with the values that the references give."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint32_t, uint64_t

from graphrt.kernels.core.base cimport (
    DECLINE, FLOAT32, FLOAT64, INT32, MAX_RANK, OK, Call, Kernel, Span, Task, Value, int_at,
    must_stop, set_result, share_work, simd_level, span_of, watch_of,
)
from graphrt.kernels.core.checks cimport checked_size, put_int, read_ints, set_checked_result

cdef extern from "stateful/philox_simd.h" nogil:
    enum:
        WORDS "GRT_PHILOX_WORDS"
    ctypedef struct Stream "grt_stream":
        uint64_t key, low, high
    ctypedef struct Philox "grt_philox_table":
        void (*words)(uint32_t* out, Stream stream, uint64_t first) noexcept nogil
        void (*floats)(int, void*, int64_t, const uint32_t*, int) noexcept nogil
        void (*weigh)(void* logits, int64_t count, double top) noexcept nogil
    const Philox* grt_philox_for(int level, int dtype)

cdef extern from * nogil:
    uint64_t fetch_and_add "__sync_fetch_and_add"(uint64_t* count, uint64_t amount)

cdef enum:
    PHILOX = 1
    AUTO_SELECT = 3
    BLOCKS_KEPT_PER_SAMPLE = 256

cdef const Philox* doubles = grt_philox_for(simd_level(), FLOAT64)


cdef class Position:
    """How far one stateful node has come in its stream."""

    cdef readonly uint64_t key, high
    cdef uint64_t low

    def __init__(self, uint64_t key, uint64_t high):
        self.key, self.high = key, high

    def reserve(self, uint64_t blocks):
        """Move on by `blocks`, and give the low half of the counter as it was."""
        return fetch_and_add(&self.low, blocks)


cdef inline uint64_t joined(const uint32_t* words) noexcept nogil:
    return <uint64_t>words[1] << 32 | words[0]


cdef inline bint is_pair(const Value* seed) noexcept nogil:
    return seed.rank == 1 and seed.size == 2


# `seed` is of int32 or int64.
cdef Stream seeded(const Value* seed) noexcept nogil:
    cdef uint32_t[WORDS] words
    doubles.words(words, Stream(0x02461E293EC8F720, int_at(seed, 0), int_at(seed, 1)), 0)
    return Stream(joined(words), 0, joined(words + 2))


cdef class KeyAndCounter(Kernel):
    cdef int bind(self, Call* call) noexcept nogil:
        cdef int64_t[2] lengths = [1, 2]
        set_result(call, 0, 1, lengths)
        set_result(call, 1, 1, lengths + 1)
        return OK if is_pair(call.inputs[0]) else DECLINE

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Stream stream = seeded(call.inputs[0])
        cdef uint64_t* counter = <uint64_t*>call.outputs[1].data
        (<uint64_t*>call.outputs[0].data)[0] = stream.key
        counter[0], counter[1] = stream.low, stream.high
        if call.n_outputs == 3:
            put_int(call.outputs[2], 0, PHILOX)
        return OK


cdef class Sampler(Kernel):
    """`arguments` inputs say what to draw. Without a `position`, a seed follows them; or else a
    key, a counter and the algorithm.

    Phase 0 settles the stream. Phase 1 is split by the samples' places in it, so any team gives
    the same values.
    """

    cdef Position position
    cdef int arguments

    def __init__(self, Position position, int arguments):
        self.state_bytes, self.position, self.arguments = sizeof(uint64_t), position, arguments
        self.reads_values = ((1 << arguments) - 1) | (4 << arguments)

    # Sets the result and the tasks. Gives the samples that a stateful node moves on by, or -1.
    cdef int64_t plan(self, Call* call) noexcept nogil:
        return -1

    cdef void draw(self, const Call* call, const Task* task, Stream stream) noexcept nogil:
        pass

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Value** source = call.inputs + self.arguments
        cdef int count = call.n_inputs - self.arguments
        if count == 1 and not is_pair(source[0]):
            return DECLINE
        if count == 3 and not (
            source[0].rank == source[1].rank == source[0].size == 1
            and source[1].size >= 2
            and source[2].rank == 0
            and int_at(source[2], 0) in (PHILOX, AUTO_SELECT)
        ):
            return DECLINE
        cdef int64_t samples = self.plan(call)
        (<uint64_t*>call.state)[0] = <uint64_t>samples * BLOCKS_KEPT_PER_SAMPLE
        call.phases, call.tasks[0], call.tasks[1] = 2, 1, call.tasks[0]
        call.shared_bytes = sizeof(Stream)
        return DECLINE if samples < 0 else OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Stream* stream = <Stream*>call.shared
        cdef Value** source = call.inputs + self.arguments
        if task.phase == 1:
            self.draw(call, task, stream[0])
        elif self.position is not None:
            stream.key, stream.high = self.position.key, self.position.high
            stream.low = fetch_and_add(&self.position.low, (<const uint64_t*>call.state)[0])
        elif call.n_inputs == self.arguments + 1:
            stream[0] = seeded(source[0])
        else:
            stream.key = (<const uint64_t*>source[0].data)[0]
            stream.low = (<const uint64_t*>source[1].data)[0]
            stream.high = (<const uint64_t*>source[1].data)[1]
        return OK


cdef class Fill(Sampler):
    """The arguments are the shape and, for int32 or int64 samples, their bounds."""

    cdef bint is_normal

    def __init__(self, Position position, int arguments, bint is_normal):
        super().__init__(position, arguments)
        self.is_normal = is_normal

    cdef int64_t plan(self, Call* call) noexcept nogil:
        cdef int64_t[MAX_RANK] dims
        cdef int rank = read_ints(call.inputs[0], dims)
        cdef int64_t count = checked_size(rank, dims)
        if rank < 0 or count < 0:
            return -1
        if self.arguments == 3 and not (
            call.inputs[1].rank == call.inputs[2].rank == 0
            and int_at(call.inputs[1], 0) < int_at(call.inputs[2], 0)
        ):
            return -1
        set_result(call, 0, rank, dims)
        share_work(call, 4 * count, count // WORDS + 1)
        return count

    cdef void draw(self, const Call* call, const Task* task, Stream stream) noexcept nogil:
        cdef const Value* out = call.outputs[0]
        cdef const Philox* philox = grt_philox_for(simd_level(), out.dtype)
        cdef int64_t batch, count, each = WORDS // 2 if out.itemsize == 8 else WORDS
        cdef Span mine = span_of((out.size + each - 1) // each, task.index, call.tasks[1])
        cdef uint32_t[WORDS] words
        cdef char* target
        for batch in range(mine.start, mine.stop):
            philox.words(words, stream, batch * (WORDS // 4))
            target, count = out.data + batch * each * out.itemsize, min(each, out.size - batch * each)
            if self.arguments == 1:
                philox.floats(out.dtype, target, count, words, self.is_normal)
            else:
                put_between(target, count, words, call.inputs[1], call.inputs[2])


cdef void put_between(
    char* out, int64_t count, const uint32_t* words, const Value* least, const Value* beyond
) noexcept nogil:
    cdef uint64_t low = int_at(least, 0), choices = int_at(beyond, 0) - low
    cdef int64_t i
    for i in range(count):
        if least.dtype == INT32:
            (<uint32_t*>out)[i] = low + words[i] % <uint32_t>choices
        else:
            (<uint64_t*>out)[i] = low + joined(words + 2 * i) % choices


cdef class Categories(Sampler):
    """The arguments are float32 or float64 logits, and the number of samples for each row."""

    def __init__(self, Position position):
        super().__init__(position, 2)
        self.reads_values = 0b10

    cdef int64_t plan(self, Call* call) noexcept nogil:
        cdef const Value* logits = call.inputs[0]
        if logits.rank != 2 or logits.size == 0 or call.inputs[1].rank != 0:
            return -1
        cdef int64_t[2] dims = [logits.dims[0], int_at(call.inputs[1], 0)]
        if set_checked_result(call, 0, 2, dims):
            return -1
        share_work(call, 8 * logits.size + dims[0] * (50 * dims[1] + 400), dims[0])
        call.scratch_bytes = logits.dims[1] * sizeof(double)
        return dims[0] * 2 * ((dims[1] + 3) // 4 * 4)

    cdef void draw(self, const Call* call, const Task* task, Stream stream) noexcept nogil:
        cdef Value* out = call.outputs[0]
        cdef int64_t row, i, made = -1, classes = call.inputs[0].dims[1], count = out.dims[1]
        cdef Span mine = span_of(out.dims[0], task.index, call.tasks[1])
        cdef double* totals = <double*>task.scratch
        cdef uint32_t[WORDS] words
        cdef double[WORDS] shares
        for row in range(mine.start, mine.stop):
            accumulate(totals, call.inputs[0], row)
            for i in range(row * count, (row + 1) * count):
                if i // (WORDS // 2) != made:
                    if must_stop(watch_of(call, task.thread), 25 * WORDS):
                        return
                    made = i // (WORDS // 2)
                    doubles.words(words, stream, made * (WORDS // 4))
                    doubles.floats(FLOAT64, shares, WORDS // 2, words, False)
                put_int(out, i, count_up_to(totals, classes, shares[i % (WORDS // 2)] * totals[classes - 1]))


# The running sums of a row's weights.
cdef void accumulate(double* totals, const Value* logits, int64_t row) noexcept nogil:
    cdef int64_t i, classes = logits.dims[1]
    cdef double top = -INFINITY, total = 0
    for i in range(classes):
        if logits.dtype == FLOAT32:
            totals[i] = (<const float*>logits.data)[row * classes + i]
        else:
            totals[i] = (<const double*>logits.data)[row * classes + i]
        if top < totals[i] < INFINITY:
            top = totals[i]
    doubles.weigh(totals, classes, top)
    for i in range(classes):
        total += totals[i]
        totals[i] = total


cdef int64_t count_up_to(const double* rising, int64_t count, double limit) noexcept nogil:
    cdef int64_t middle, low = 0
    while low < count:
        middle = (low + count) // 2
        if rising[middle] <= limit:
            low = middle + 1
        else:
            count = middle
    return low
