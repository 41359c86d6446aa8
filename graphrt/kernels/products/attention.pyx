# cython: infer_types=True
# simd: attention_simd.c (float32 float64)
"""The Attention of lowering/primitives.py, without ever storing all the scores.

Layout    Any order of axes in which the queries' depth, the result's width and masks' keys are last.
Aliasing  None.
Threads   Split by head and by blocks of queries; where those are few, by ranges of keys too.
"""

from libc.stdint cimport int64_t
from libc.string cimport memset

from graphrt.kernels.core.base cimport (
    DECLINE, MAX_RANK, OK, PARALLEL_WORK, Call, Kernel, Task, Value, Watch, must_stop, share_work,
    simd_level, span_of, watch_of,
)
from graphrt.kernels.core.checks cimport checked_size, set_checked_result


cdef extern from "products/attention_simd.h" nogil:
    enum:
        RESULT "GRT_RESULT"
        QUERIES "GRT_QUERIES"
        KEYS "GRT_KEYS"
        VALUES "GRT_VALUES"
        MASKS "GRT_MASKS"
        TENSORS "GRT_TENSORS"
        MOST_STEPS "GRT_MOST_STEPS"

    ctypedef struct Step "grt_score_step":
        int operation, tensor, dtype
        double value

    ctypedef struct Strides "grt_strides":
        int64_t head, row, column

    ctypedef struct Problem "grt_attention":
        int dtype, step_count
        Step* steps
        double scale
        bint zeroes
        double least_peak, share
        int64_t heads, queries, keys, depth, width
        Strides* strides

    ctypedef struct Table "grt_attention_table":
        int lanes, block_rows
        int64_t (*scratch_bytes)(const Problem*, int64_t) noexcept nogil
        void (*attend)(const Problem*, char**, int64_t, int64_t, char*, Watch*) noexcept nogil
        bint (*conclude)(const Problem*, int64_t, char*, int64_t, int64_t) noexcept nogil

    const Table* grt_attention_for(int level, int dtype)


cdef enum:  # the roles of axes; from BATCH on, those that tell heads apart
    QUERY, KEY, DEPTH, WIDTH, BATCH

cdef enum:
    ROLES = BATCH + MAX_RANK
    MOST_ROWS = 256  # that go through the keys together, and stay in the L2 cache meanwhile
    PIECES_A_THREAD = 8
    ENOUGH_PIECES = 16  # whatever the threads, since ranges of keys change the rounding
    FEWEST_KEYS = 1024  # of a range

OPERATIONS = ("add", "subtract", "multiply", "keep", "drop")


ctypedef struct Bound:
    Problem problem
    int64_t sizes[ROLES]
    int64_t strides[TENSORS][ROLES]
    int64_t piece_rows, parts, pieces  # `parts` of each problem
    int64_t ranges, range_bytes        # of keys, for each piece


cdef class Attention(Kernel):
    """`roles` has a list for the result and for each input: a role for each axis.

    A step is an operation, whether it reads the next mask, a dtype's number and a value.
    """

    cdef Problem problem
    cdef const Table* table
    cdef int tensors, repeated
    cdef int64_t repeats
    cdef int ranks[TENSORS]
    cdef int roles[TENSORS][MAX_RANK]

    def __init__(self, int dtype, roles, double scale, steps, repeats, zeroed_fill):
        cdef int tensor, axis
        if len(steps) > MOST_STEPS:
            raise ValueError("too many steps")
        for tensor, axes in enumerate(roles):
            self.ranks[tensor] = len(axes)
            for axis, role in enumerate(axes):
                self.roles[tensor][axis] = role
        self.tensors = MASKS
        for index, (operation, has_mask, step_dtype, value) in enumerate(steps):
            tensor = self.tensors if has_mask else 0
            self.problem.steps[index] = Step(OPERATIONS.index(operation), tensor, step_dtype, value)
            self.tensors += has_mask
        self.problem.dtype, self.problem.scale, self.problem.step_count = dtype, scale, len(steps)
        self.problem.zeroes, self.problem.least_peak = zeroed_fill is not None, zeroed_fill or 0
        self.repeated, self.repeats = repeats or (-1, 1)
        self.table, self.state_bytes = grt_attention_for(simd_level(), dtype), sizeof(Bound)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Bound* b = <Bound*>call.state
        cdef Problem* p = &b.problem
        cdef int64_t dims[MAX_RANK]
        cdef int tensor
        memset(b.sizes, 0, sizeof(b.sizes))
        for tensor in range(QUERIES, self.tensors):
            if not self.read_sizes(b, tensor, call.inputs[tensor - 1]):
                return DECLINE
            self.set_strides(b, tensor, call.inputs[tensor - 1].dims)
        for axis in range(self.ranks[RESULT]):
            dims[axis] = b.sizes[self.roles[RESULT][axis]]
        if set_checked_result(call, 0, self.ranks[RESULT], dims) != OK:
            return DECLINE
        self.set_strides(b, RESULT, dims)
        for role in range(BATCH, ROLES):
            b.sizes[role] = max(b.sizes[role], 1)
        p[0] = self.problem
        p.queries, p.keys, p.depth, p.width = b.sizes[QUERY], b.sizes[KEY], b.sizes[DEPTH], b.sizes[WIDTH]
        for tensor in range(self.tensors):
            p.strides[tensor] = Strides(0, b.strides[tensor][QUERY], b.strides[tensor][KEY])
        p.strides[KEYS] = Strides(0, b.strides[KEYS][KEY], b.strides[KEYS][DEPTH])
        p.strides[VALUES] = Strides(0, b.strides[VALUES][KEY], b.strides[VALUES][WIDTH])
        p.share = 1
        while p.share * p.keys > 1:
            p.share /= 2
        self.join_heads(b)
        self.divide(b, call)
        return OK

    # False if a size does not fit the others, or is 0. Only masks may broadcast.
    cdef bint read_sizes(self, Bound* b, int tensor, const Value* value) noexcept nogil:
        if value.rank != self.ranks[tensor] or value.size == 0:
            return False
        for axis in range(value.rank):
            role, size = self.roles[tensor][axis], value.dims[axis]
            if role == self.repeated and (tensor == KEYS or tensor == VALUES):
                size *= self.repeats
            if b.sizes[role] == 0:
                b.sizes[role] = size if role < BATCH or tensor == QUERIES else 1
            if b.sizes[role] != size and not (tensor >= MASKS and size == 1):
                return False
        return True

    cdef void set_strides(self, Bound* b, int tensor, const int64_t* dims) noexcept nogil:
        cdef int64_t stride = 1
        memset(b.strides[tensor], 0, sizeof(b.strides[0]))
        for axis in reversed(range(self.ranks[tensor])):
            b.strides[tensor][self.roles[tensor][axis]] = stride if dims[axis] > 1 else 0
            stride *= dims[axis]

    # Make one problem of the heads that have the same keys and values, which are then read once.
    cdef void join_heads(self, Bound* b) noexcept nogil:
        cdef int joined = self.repeated, role, tensor
        cdef bint is_shared
        b.problem.heads = self.repeats
        for role in range(BATCH, ROLES if joined < 0 else 0):
            is_shared = b.strides[KEYS][role] == 0 and b.strides[VALUES][role] == 0
            if is_shared and b.sizes[role] > b.problem.heads:
                joined, b.problem.heads = role, b.sizes[role]
        if joined < 0:
            return
        b.sizes[joined] //= b.problem.heads
        for tensor in range(self.tensors):
            if tensor != KEYS and tensor != VALUES:
                b.problem.strides[tensor].head = b.strides[tensor][joined]
                b.strides[tensor][joined] *= b.problem.heads

    cdef void divide(self, Bound* b, Call* call) noexcept nogil:
        cdef const Problem* p = &b.problem
        cdef int64_t problems = checked_size(MAX_RANK, b.sizes + <int>BATCH), rows = p.heads * p.queries
        cdef int64_t unit = self.table.block_rows, blocks = (rows + unit - 1) // unit
        cdef int64_t each = min(blocks, MOST_ROWS // unit)
        if call.threads > 1:
            each = max(min(each, problems * blocks // (PIECES_A_THREAD * call.threads)), 1)
        b.piece_rows, b.parts = min(each * unit, rows), (blocks + each - 1) // each
        b.pieces = problems * b.parts
        b.ranges = max(min(ENOUGH_PIECES // (problems * blocks), p.keys // FEWEST_KEYS), 1)
        b.range_bytes = self.table.scratch_bytes(p, b.piece_rows)
        cdef double terms = <double>problems * (rows + 8) * (p.keys + 4) * (p.depth + p.width + 16)
        share_work(call, <int64_t>min(terms / (2 * self.table.lanes), 1e18), b.pieces)
        if b.ranges > 1:
            call.phases, call.tasks[0], call.tasks[1] = 2, b.pieces * b.ranges, b.pieces
            call.shared_bytes = call.tasks[0] * b.range_bytes
            return
        if call.threads > 1:  # masks make some pieces much longer than others
            call.tasks[0] = max(call.tasks[0], min(b.pieces, call.work // (8 * PARALLEL_WORK)))
        call.scratch_bytes = b.range_bytes

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Bound* b = <const Bound*>call.state
        cdef Watch* watch = watch_of(call, task.thread)
        if b.ranges > 1 and task.phase == 0:
            sums = call.shared + task.index * b.range_bytes
            self.attend(call, task.index // b.ranges, task.index % b.ranges, sums, watch)
            return DECLINE if must_stop(watch, 0) else OK
        if b.ranges > 1:
            return self.conclude(b, task.index, call.shared + task.index * b.ranges * b.range_bytes)
        mine = span_of(b.pieces, task.index, call.tasks[0])
        for piece in range(mine.start, mine.stop):
            self.attend(call, piece, 0, task.scratch, watch)
            if must_stop(watch, 0) or self.conclude(b, piece, task.scratch) != OK:
                return DECLINE
        return OK

    cdef void attend(
        self, const Call* call, int64_t piece, int64_t key_range, char* sums, Watch* watch
    ) noexcept nogil:
        cdef const Bound* b = <const Bound*>call.state
        cdef char* data[TENSORS]
        cdef const Value* value
        cdef Problem problem = b.problem
        cdef int tensor
        keys = span_of(problem.keys, key_range, b.ranges)
        problem.keys = keys.stop - keys.start
        for tensor in range(self.tensors):
            value = call.outputs[0] if tensor == RESULT else call.inputs[tensor - 1]
            offset = offset_of(b, tensor, piece // b.parts) + keys.start * b.strides[tensor][KEY]
            data[tensor] = value.data + offset * value.itemsize
        first = piece % b.parts * b.piece_rows
        self.table.attend(&problem, data, first, rows_of(b, piece), sums, watch)

    cdef int conclude(self, const Bound* b, int64_t piece, char* sums) noexcept nogil:
        if self.table.conclude(&b.problem, rows_of(b, piece), sums, b.ranges, b.range_bytes):
            return OK
        return DECLINE


cdef int64_t rows_of(const Bound* b, int64_t piece) noexcept nogil:
    return min(b.piece_rows, b.problem.heads * b.problem.queries - piece % b.parts * b.piece_rows)


cdef int64_t offset_of(const Bound* b, int tensor, int64_t problem) noexcept nogil:
    cdef int64_t offset = 0
    for role in reversed(range(BATCH, ROLES)):
        if b.sizes[role] > 1:
            offset += problem % b.sizes[role] * b.strides[tensor][role]
            problem //= b.sizes[role]
    return offset
