# cython: infer_types=True
"""softmax(scale * queries keys + mask) values, without ever storing all the scores.

Layout    Any order of axes in which the queries' depth and the output's width come last.
Aliasing  None.
Threads   Split by head and by blocks of queries. Each packs a head's keys and values for itself.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from graphrt.kernels.core.base cimport (
    DECLINE, FLOAT32, MAX_RANK, OK, Call, Kernel, Task, Value, Watch, must_stop, set_result,
    share_work, simd_level, span_of, watch_of,
)
from graphrt.kernels.products.gemm cimport (
    Gemm, Matrix, Product, gemm_table, next_block, parts_of, round_up, take,
)
from graphrt.kernels.products.epilogues cimport no_epilogue
from graphrt.kernels.reducing.normalization cimport softmax_rows


cdef enum:  # the tensors
    QUERIES, KEYS, VALUES, MASK, OUTPUT, TENSORS

cdef enum:  # the roles of their axes; from BATCH on, those that tell heads apart
    QUERY, KEY, DEPTH, WIDTH, BATCH

cdef enum:
    ROLES = BATCH + MAX_RANK
    BLOCK_QUERIES = 48


ctypedef struct Bound:
    int64_t sizes[ROLES]
    int64_t strides[TENSORS][ROLES]
    int64_t heads
    int64_t parts  # of each head's queries


cdef const Gemm* gemm = gemm_table(FLOAT32)


cdef class Attention(Kernel):
    """`roles` has a list for the queries, keys, values, mask and output: a role for each axis.

    The mask is an input only if its list is not empty. It alone may broadcast.
    """

    cdef int ranks[TENSORS]
    cdef int roles[TENSORS][MAX_RANK]
    cdef float scale

    def __init__(self, roles, float scale):
        cdef int tensor, axis
        for tensor, axes in enumerate(roles):
            self.ranks[tensor] = len(axes)
            for axis, role in enumerate(axes):
                self.roles[tensor][axis] = role
        self.scale, self.state_bytes = scale, sizeof(Bound)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Bound* b = <Bound*>call.state
        cdef int64_t dims[MAX_RANK]
        memset(b, 0, sizeof(Bound))
        for tensor in range(call.n_inputs):
            if not self.read_sizes(b, tensor, call.inputs[tensor]):
                return DECLINE
            self.set_strides(b, tensor, call.inputs[tensor].dims)
        if self.ranks[MASK] and b.sizes[KEY] > 1 and b.strides[MASK][KEY] == 0:
            return DECLINE
        for axis in range(self.ranks[OUTPUT]):
            dims[axis] = b.sizes[self.roles[OUTPUT][axis]]
        self.set_strides(b, OUTPUT, dims)
        set_result(call, 0, self.ranks[OUTPUT], dims)
        b.heads = 1
        for role in range(BATCH, ROLES):
            b.heads *= max(b.sizes[role], 1)
        cdef int64_t queries = b.sizes[QUERY], keys = round_up(b.sizes[KEY], gemm.lanes)
        cdef int64_t features = b.sizes[DEPTH] + round_up(b.sizes[WIDTH], gemm.lanes)
        b.parts = 1
        if b.heads % call.threads:
            b.parts = min(call.threads, parts_of(queries, BLOCK_QUERIES))
        work = b.heads * (queries + 8) * keys * (features + 32) // (2 * gemm.lanes)
        share_work(call, work, b.heads * b.parts)
        call.scratch_bytes = BLOCK_QUERIES * sizeof(float*) + 128
        call.scratch_bytes += keys * (features + BLOCK_QUERIES) * sizeof(float)
        return OK

    # False if a size does not fit the others, or is 0.
    cdef bint read_sizes(self, Bound* b, int tensor, const Value* value) noexcept nogil:
        if value.rank != self.ranks[tensor] or value.size == 0:
            return False
        for axis in range(value.rank):
            role, size = self.roles[tensor][axis], value.dims[axis]
            if b.sizes[role] == 0:
                b.sizes[role] = size
            elif b.sizes[role] != size and not (tensor == MASK and size == 1):
                return False
        return True

    cdef void set_strides(self, Bound* b, int tensor, const int64_t* dims) noexcept nogil:
        cdef int64_t stride = 1
        for axis in reversed(range(self.ranks[tensor])):
            b.strides[tensor][self.roles[tensor][axis]] = stride if dims[axis] > 1 else 0
            stride *= dims[axis]

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Bound* b = <const Bound*>call.state
        cdef float* data[TENSORS]
        cdef Watch* watch = watch_of(call, task.thread)
        mine = span_of(b.heads * b.parts, task.index, call.tasks[0])
        for piece in range(mine.start, mine.stop):
            head, data[MASK] = piece // b.parts, NULL
            for tensor in range(call.n_inputs):
                data[tensor] = <float*>call.inputs[tensor].data + head_offset(b, tensor, head)
            data[OUTPUT] = <float*>call.outputs[0].data + head_offset(b, OUTPUT, head)
            rows = span_of(b.sizes[QUERY], piece % b.parts, b.parts)
            attend(b, data, rows.start, rows.stop, self.scale, task.scratch, watch)
        return OK


cdef int64_t head_offset(const Bound* b, int tensor, int64_t head) noexcept nogil:
    cdef int64_t offset = 0
    for role in reversed(range(BATCH, ROLES)):
        if b.sizes[role] > 1:
            offset += head % b.sizes[role] * b.strides[tensor][role]
            head //= b.sizes[role]
    return offset


# Pack the matrix that has axes `down` and `across` in `tensor`, and make it the right operand.
cdef float* pack_operand(
    Product* p, const Bound* b, float** data, int tensor, int down, int across, char** scratch
) noexcept nogil:
    cdef const int64_t* strides = b.strides[tensor]
    cdef Matrix source = Matrix(data[tensor], FLOAT32, 0, strides[down], strides[across])
    p.runs, p.run_length, p.columns = 1, b.sizes[down], b.sizes[across]
    p.all_rows, p.all_columns = b.sizes[QUERY], p.columns
    p.a_dtype, p.a_offset, p.next_b, p.scratch = FLOAT32, 0, NULL, NULL
    p.epilogue = no_epilogue(FLOAT32)
    cdef float* packed = <float*>take(
        scratch, p.run_length * round_up(p.columns, gemm.lanes) * sizeof(float)
    )
    p.b = Matrix(packed, FLOAT32, gemm.panel_for(p.columns), 0, p.run_length)
    gemm.pack(&p.b, &source, p.run_length, p.columns)
    return packed


cdef void attend(
    const Bound* b, float** data, int64_t row, int64_t stop, float scale, char* scratch,
    Watch* watch,
) noexcept nogil:
    cdef Product scores, mixing
    cdef int64_t keys = b.sizes[KEY], mask_stride = b.strides[MASK][QUERY]
    cdef float* packed_keys = pack_operand(&scores, b, data, KEYS, DEPTH, KEY, &scratch)
    for index in range(b.sizes[DEPTH] * round_up(keys, gemm.lanes) if scale != 1 else 0):
        packed_keys[index] *= scale
    pack_operand(&mixing, b, data, VALUES, KEY, WIDTH, &scratch)
    scores.a = mixing.a = <const void**>take(&scratch, BLOCK_QUERIES * sizeof(float*))
    cdef float* block = <float*>scratch
    scores.c, scores.c_stride, mixing.c_stride = block, keys, b.strides[OUTPUT][QUERY]
    scores.watch = mixing.watch = watch
    while row < stop and not must_stop(watch, 0):
        scores.rows = mixing.rows = next_block(stop - row, BLOCK_QUERIES)
        for index in range(scores.rows):
            scores.a[index] = data[QUERIES] + (row + index) * b.strides[QUERIES][QUERY]
        if mask_stride:
            scores.epilogue.before = data[MASK] + row * mask_stride
        elif data[MASK]:  # not as a bias: a sum that starts from a huge value rounds at every step
            scores.epilogue.before = scores.c
            for index in range(scores.rows):
                memcpy(block + index * keys, data[MASK], keys * sizeof(float))
        gemm.multiply(&scores)
        softmax_rows(block, scores.rows, keys)
        for index in range(mixing.rows):
            mixing.a[index] = block + index * keys
        mixing.c = data[OUTPUT] + row * mixing.c_stride
        gemm.multiply(&mixing)
        row += mixing.rows
