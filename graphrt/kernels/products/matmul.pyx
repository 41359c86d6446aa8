# cython: infer_types=True
"""MatMul, BatchMatMul and Einsum of two operands, as strided matrix products.

Each label is a loop with a stride in `a`, `b` and the output. Loops that follow on in memory are
merged. One is then taken as the rows, one as the columns and one as the depth; the other kept
labels make a batch of products, and the other summed ones add to the same output.

Aliasing  The output may be the residual that is added first, and overlaps nothing else.
Threads   Split by batch, rows and columns, never by depth.
"""

from libc.stdint cimport int64_t
from libc.string cimport memset

from graphrt.kernels.core.base cimport (
    DECLINE, MAX_RANK, OK, Call, Kernel, Span, Task, Watch, must_stop, watch_of,
)
from graphrt.kernels.core.elements cimport computed_dtype, is_narrow
from graphrt.kernels.products.gemm cimport (
    MOST_BATCH_BYTES, Batch, Grid, Matrix, Product, Share, Weights, columns_from, is_integer_operand,
    next_block, operand_bytes, plan_grid, round_up, share_of, take,
)
from graphrt.kernels.products.epilogues cimport (
    Epilogue, EpilogueSpec, epilogue_at, has_column_values, overwrite_residual,
)


cdef enum:
    ELLIPSIS = -1
    LETTERS = 2 * MAX_RANK          # labels below this are letters; the rest lie under the ellipsis
    LABELS = LETTERS + MAX_RANK
    GATHERED_DEPTH = 256            # of a left operand that is copied to make its depth contiguous
    GATHERED_STRIDE = GATHERED_DEPTH + 16  # keeps its rows out of one cache set
    # Products that are read in place have at most this depth, or with packed weights the second.
    DEEPEST_IN_PLACE = 512
    DEEPEST_PACKED_IN_PLACE = 16


ctypedef struct Subscript:
    int count
    int labels[9]


ctypedef struct Loop:
    int64_t size
    int64_t a
    int64_t b
    int64_t c


ctypedef struct Nest:
    int count
    Loop loops[16]


ctypedef struct Bound:
    Loop rows
    Loop columns
    Loop depth
    Nest batch
    Nest sums
    bint swapped
    int a_dtype
    Matrix b        # without its data, unless it is the weights
    bint is_small   # see `suits_batch`
    Grid grid


ctypedef struct Operands:
    const char* a
    const char* b
    char* c
    Epilogue epilogue
    char* scratch
    Watch* watch


cdef class Contraction(Kernel):
    """`subscripts` label the axes of `a`, `b` and the output with 0, 1 ..., or -1 for an ellipsis.

    With `weights`, they are `b`, of `weight_shape`: its summed labels, which end those of `a`,
    and then those that end the output. Otherwise `b` is the second input. `spec` has the result's
    dtype: that of the operands, or int32 for bytes, or float32 for narrow floats.
    """

    cdef Subscript subscripts[3]
    cdef bint broadcasts, is_packed
    cdef Weights weights
    cdef int weight_rank
    cdef int64_t weight_dims[8]
    cdef EpilogueSpec spec

    def __init__(
        self, subscripts, EpilogueSpec spec, bint broadcasts, Weights weights=None, weight_shape=()
    ):
        cdef int operand, axis
        for operand, labels in enumerate(subscripts):
            self.subscripts[operand].count = len(labels)
            for axis, label in enumerate(labels):
                self.subscripts[operand].labels[axis] = label
        self.weights, self.is_packed = weights, weights is not None
        self.weight_rank = len(weight_shape)
        for axis, size in enumerate(weight_shape):
            self.weight_dims[axis] = size
        self.spec, self.broadcasts = spec, broadcasts
        self.state_bytes, self.reads_values = sizeof(Bound), spec.reads_values

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Bound* bound = <Bound*>call.state
        cdef Loop loops[LABELS]
        cdef int labels[MAX_RANK]
        cdef int64_t dims[MAX_RANK]
        cdef int rank = self.read_operands(call, loops, labels)
        if rank < 0:
            return DECLINE
        for axis in range(rank):
            dims[axis] = loops[labels[axis]].size
        arrange(bound, loops, labels, rank, not self.is_packed and not has_column_values(self.spec))
        if self.spec.bind(call, rank, dims, bound.columns.size) != OK:
            return DECLINE
        bound.a_dtype = call.inputs[bound.swapped].dtype
        if self.is_packed:
            bound.b = self.weights.first
        else:
            bound.b = Matrix(NULL, call.inputs[not bound.swapped].dtype, 0, bound.depth.b, bound.columns.b)
        plan_grid(
            &bound.grid, call, nest_size(&bound.batch), bound.rows.size, bound.columns.size,
            bound.depth.size * nest_size(&bound.sums), &bound.b,
        )
        bound.is_small = suits_batch(bound)
        if not bound.is_small:
            call.scratch_bytes = round_up(bound.grid.block_rows * sizeof(void*), 64)
            call.scratch_bytes += round_up(bound.grid.block_rows * gathered_bytes(bound), 64)
            call.scratch_bytes += bound.grid.scratch_bytes
        elif bound.b.column_stride != 1:
            call.scratch_bytes = bound.grid.scratch_bytes
        overwrite_residual(self.spec, call)
        return OK

    # Fill each label's size and its strides in the operands, and the output's labels.
    # Gives the output's rank, or -1 if the shapes do not fit.
    cdef int read_operands(self, const Call* call, Loop* loops, int* labels) noexcept nogil:
        cdef int ranks[2]
        cdef int spare[2]
        cdef const int64_t* dims[2]
        cdef int64_t stride
        cdef Loop* loop
        cdef bint broadcasts
        ranks[0], dims[0] = call.inputs[0].rank, call.inputs[0].dims
        if self.is_packed:
            ranks[1], dims[1] = self.weight_rank, self.weight_dims
        else:
            ranks[1], dims[1] = call.inputs[1].rank, call.inputs[1].dims
        for label in range(LABELS):
            loops[label] = Loop(-1, 0, 0, 0)
        for operand in range(2):
            spare[operand] = ranks[operand] - letter_count(&self.subscripts[operand])
            if spare[operand] < 0 or spell(&self.subscripts[operand], spare[operand], labels) < 0:
                return -1
            stride = 1
            for axis in reversed(range(ranks[operand])):
                loop = &loops[labels[axis]]
                broadcasts = self.broadcasts and labels[axis] >= LETTERS
                if not merge_size(loop, dims[operand][axis], broadcasts):
                    return -1
                if dims[operand][axis] != 1:
                    (&loop.b if operand else &loop.a)[0] += stride
                stride *= max(dims[operand][axis], 1)
        if not self.broadcasts and spare[0] != spare[1]:
            return -1
        return spell(&self.subscripts[2], max(spare[0], spare[1]), labels)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Bound* bound = <const Bound*>call.state
        cdef Share share
        cdef Operands operands
        operands.a, operands.c = call.inputs[bound.swapped].data, call.outputs[0].data
        operands.b = <const char*>bound.b.data if self.is_packed else call.inputs[not bound.swapped].data
        operands.epilogue = self.spec.for_call(call)
        operands.scratch, operands.watch = task.scratch, watch_of(call, task.thread)
        if call.tasks[0] == 1:
            share = Share(Span(0, bound.grid.batches), Span(0, bound.rows.size), Span(0, bound.columns.size))
        else:
            share = share_of(&bound.grid, task.index)
        if bound.is_small:
            multiply_small(bound, &operands, &share)
        else:
            multiply_blocks(bound, &operands, &share)
        return OK


# Whether the products are too small to repay packing, and do not suit dot products.
cdef bint suits_batch(const Bound* bound) noexcept nogil:
    cdef int dtype = bound.b.dtype
    cdef int64_t depth = bound.depth.size, columns = bound.columns.size, lanes = bound.grid.gemm.lanes
    if bound.sums.count or dtype != bound.a_dtype or is_narrow(dtype) or depth > DEEPEST_IN_PLACE:
        return False
    if depth * round_up(columns, lanes) * operand_bytes(dtype) > MOST_BATCH_BYTES:
        return False
    if bound.b.panel:
        return depth <= DEEPEST_PACKED_IN_PLACE
    return not (
        bound.depth.a == bound.b.depth_stride == 1 and depth >= lanes and min(2 * bound.rows.size, columns) <= 4
    )


cdef inline void multiply_small(const Bound* bound, const Operands* operands, const Share* share) noexcept nogil:
    cdef int64_t size = operand_bytes(bound.a_dtype), row = share.rows.start, column = share.columns.start
    cdef int64_t offset, batch = share.batches.start
    cdef Loop at, inner = bound.batch.loops[0] if bound.batch.count else Loop(1, 0, 0, 0)
    cdef Epilogue moved
    cdef Batch p
    p.rows, p.columns, p.depth = share.rows.stop - row, share.columns.stop - column, bound.depth.size
    p.a_batch, p.a_row, p.a_depth = inner.a, bound.rows.a, bound.depth.a
    p.b, p.b_batch, p.c_batch, p.c_row = bound.b, inner.b, inner.c, bound.rows.c
    p.scratch, p.watch, p.epilogue = operands.scratch, operands.watch, &operands.epilogue
    while batch < share.batches.stop and not must_stop(p.watch, 0):
        at = nest_offsets(&bound.batch, batch)
        p.count = min(share.batches.stop - batch, inner.size - (batch % inner.size if batch else 0))
        offset = at.c + row * bound.rows.c + column
        if offset:
            moved = epilogue_at(&operands.epilogue, offset, column)
            p.epilogue = &moved
        p.a = operands.a + (at.a + row * bound.rows.a) * size
        p.b.data = operands.b + (at.b + column * bound.b.column_stride) * size
        p.c = operands.c + offset * size
        bound.grid.gemm.multiply_batch(&p)
        batch += p.count


cdef void multiply_blocks(const Bound* bound, const Operands* operands, const Share* share) noexcept nogil:
    cdef int64_t row, offset, column = share.columns.start
    cdef Matrix b = bound.b
    cdef Loop at
    cdef Product p
    p.columns, p.c_stride = share.columns.stop - column, bound.rows.c
    p.runs, p.a_offset, p.watch = 1, 0, operands.watch
    p.all_rows, p.all_columns = bound.rows.size, bound.columns.size
    for batch in range(share.batches.start, share.batches.stop):
        at, row = nest_offsets(&bound.batch, batch), share.rows.start
        b.data = element(b.dtype, operands.b, at.b)
        while row < share.rows.stop:
            if must_stop(p.watch, 0):
                return
            p.rows = next_block(share.rows.stop - row, bound.grid.block_rows)
            offset = at.c + row * bound.rows.c + column
            p.b = columns_from(b, column)
            p.next_b = columns_from(p.b, p.columns).data
            p.c = element(operands.epilogue.dtype, operands.c, offset)
            p.epilogue = epilogue_at(&operands.epilogue, offset, column)
            multiply_block(bound, &p, element(bound.a_dtype, operands.a, at.a + row * bound.rows.a), operands.scratch)
            row += p.rows


cdef inline void* element(int dtype, const void* data, int64_t index) noexcept nogil:
    return <char*>data + index * operand_bytes(dtype)


cdef inline int gathered_dtype(const Bound* bound) noexcept nogil:
    return bound.a_dtype if is_integer_operand(bound.a_dtype) else computed_dtype(bound.a_dtype)


# For each row of a left operand whose depth is not contiguous.
cdef inline int64_t gathered_bytes(const Bound* bound) noexcept nogil:
    return 0 if bound.depth.a == 1 else GATHERED_STRIDE * operand_bytes(gathered_dtype(bound))


# Compute a block of the output, for which `a` is the first row.
cdef void multiply_block(
    const Bound* bound, Product* p, const void* a, char* scratch
) noexcept nogil:
    cdef int64_t depth = bound.depth.size, step = depth, start, sums = nest_size(&bound.sums)
    cdef void* gathered = NULL
    cdef bint is_last
    p.a = <const void**>take(&scratch, p.rows * sizeof(void*))
    if bound.depth.a != 1:
        step, gathered = GATHERED_DEPTH, take(&scratch, p.rows * gathered_bytes(bound))
    p.scratch = scratch
    cdef const void* b = p.b.data
    cdef Loop at
    for index in range(sums):
        at, start = nest_offsets(&bound.sums, index), 0
        while True:
            p.run_length = min(step, depth - start)
            point_at_rows(bound, p, element(bound.a_dtype, a, at.a + start * bound.depth.a), gathered)
            p.b.data = element(p.b.dtype, b, at.b + start * bound.depth.b)
            is_last = index == sums - 1 and start + step >= depth
            bound.grid.gemm.multiply_term(p, index == 0 and start == 0, is_last)
            if must_stop(p.watch, 0):
                return
            start += step
            if start >= depth:
                break


cdef void point_at_rows(
    const Bound* bound, Product* p, const void* a, void* gathered
) noexcept nogil:
    cdef Matrix rows = Matrix(a, bound.a_dtype, 0, bound.rows.a, bound.depth.a)
    cdef int64_t stride = round_up(p.run_length, 16) | 16
    if gathered:
        bound.grid.gemm.gather(gathered, stride, &rows, p.rows, p.run_length)
        rows = Matrix(gathered, gathered_dtype(bound), 0, stride, 1)
    p.a_dtype, stride = rows.dtype, rows.depth_stride * operand_bytes(rows.dtype)
    for row in range(p.rows):
        p.a[row] = <const char*>rows.data + row * stride


cdef int letter_count(const Subscript* subscript) noexcept nogil:
    cdef int count = 0
    for index in range(subscript.count):
        count += subscript.labels[index] != ELLIPSIS
    return count


# Write a label for each axis, with `spare` axes under the ellipsis. Gives their number, or -1.
cdef int spell(const Subscript* subscript, int spare, int* labels) noexcept nogil:
    cdef int letters = letter_count(subscript), axis = 0
    if letters + spare > MAX_RANK or (spare and letters == subscript.count):
        return -1
    for index in range(subscript.count):
        if subscript.labels[index] != ELLIPSIS:
            labels[axis] = subscript.labels[index]
            axis += 1
        else:
            for label in range(LABELS - spare, LABELS):
                labels[axis] = label
                axis += 1
    return axis


cdef bint merge_size(Loop* loop, int64_t size, bint broadcasts) noexcept nogil:
    if loop.size < 0 or (broadcasts and loop.size == 1):
        loop.size = size
    return loop.size == size or (broadcasts and size == 1)


# Choose the rows, columns and depth among `loops`. `labels` are the output's.
cdef void arrange(
    Bound* bound, Loop* loops, const int* labels, int rank, bint may_swap
) noexcept nogil:
    cdef int64_t stride = 1
    memset(bound, 0, sizeof(Bound))
    for axis in reversed(range(rank)):
        loops[labels[axis]].c = stride
        stride *= max(loops[labels[axis]].size, 1)
        add_loop(&bound.batch, loops[labels[axis]])
    for label in reversed(range(LETTERS)):  # they are numbered in the order of their axes in `a`
        if loops[label].size >= 0 and loops[label].c == 0:
            add_loop(&bound.sums, loops[label])
    # Vectors lie along the output's last axis, so that must be one of `b`.
    if may_swap and bound.batch.count and bound.batch.loops[0].b == 0:
        bound.swapped = not is_matrix_by_vector(bound)
    if bound.swapped:
        swap_operands(&bound.batch)
        swap_operands(&bound.sums)
    bound.columns = Loop(1, 0, 1, 1)
    if bound.batch.count and bound.batch.loops[0].a == 0:
        bound.columns = remove_loop(&bound.batch, 0)
    bound.rows = remove_longest(&bound.batch, True)
    if nest_size(&bound.sums) == 0:
        bound.sums.count, bound.depth = 0, Loop(0, 1, 1, 0)
    else:
        bound.depth = remove_longest(&bound.sums, False)


# Whether `b` adds no axis to the output and the rows of `a` are contiguous: dot products serve.
cdef bint is_matrix_by_vector(const Bound* bound) noexcept nogil:
    for index in range(bound.batch.count):
        if bound.batch.loops[index].a == 0:
            return False
    return bound.sums.count and bound.sums.loops[0].a == 1


cdef void swap_operands(Nest* nest) noexcept nogil:
    for index in range(nest.count):
        nest.loops[index].a, nest.loops[index].b = nest.loops[index].b, nest.loops[index].a


# Add `loop` outside those of `nest`, or merge it with the outermost.
cdef void add_loop(Nest* nest, Loop loop) noexcept nogil:
    if loop.size == 1:
        return
    cdef Loop* inner = &nest.loops[max(nest.count - 1, 0)]
    cdef int64_t size = max(inner.size, 1)
    if (
        nest.count
        and loop.a == inner.a * size and loop.b == inner.b * size and loop.c == inner.c * size
    ):
        inner.size *= loop.size
    else:
        nest.loops[nest.count] = loop
        nest.count += 1


cdef Loop remove_loop(Nest* nest, int index) noexcept nogil:
    cdef Loop loop = nest.loops[index]
    nest.count -= 1
    for later in range(index, nest.count):
        nest.loops[later] = nest.loops[later + 1]
    return loop


cdef Loop remove_longest(Nest* nest, bint only_of_a) noexcept nogil:
    cdef int best = -1
    for index in range(nest.count):
        if not (only_of_a and nest.loops[index].b):
            if best < 0 or nest.loops[index].size > nest.loops[best].size:
                best = index
    return remove_loop(nest, best) if best >= 0 else Loop(1, 1, 1, 0)


cdef int64_t nest_size(const Nest* nest) noexcept nogil:
    cdef int64_t size = 1
    for index in range(nest.count):
        size *= nest.loops[index].size
    return size


cdef Loop nest_offsets(const Nest* nest, int64_t position) noexcept nogil:
    cdef Loop at = Loop(0, 0, 0, 0)
    cdef const Loop* loop
    for index in range(nest.count if position else 0):
        loop = &nest.loops[index]
        at.a += position % loop.size * loop.a
        at.b += position % loop.size * loop.b
        at.c += position % loop.size * loop.c
        position //= loop.size
    return at
