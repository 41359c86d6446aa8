# cython: infer_types=True
# simd: systems_simd.c (float32 float64)
"""Cholesky and LU factors, determinants, inverses and solutions, of batches of square matrices.

Aliasing  None. A matrix that is singular, not finite or (for Cholesky) not positive declines.
Threads   Split by system, or by panel of columns where the systems are few and large.
"""

from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport (
    DECLINE, MAX_RANK, OK, Call, Kernel, Span, Task, Value, Watch, must_stop, set_result,
    share_work, simd_level, span_of, watch_of,
)
from graphrt.kernels.core.checks cimport checked_size


cdef extern from "linalg/systems_simd.h" nogil:
    enum:
        CHOLESKY "GRT_CHOLESKY"
        LU "GRT_LU"
        DETERMINANT "GRT_DETERMINANT"
        LOG_DETERMINANT "GRT_LOG_DETERMINANT"
        INVERSE "GRT_INVERSE"
        SOLVE "GRT_SOLVE"
        TRIANGULAR_SOLVE "GRT_TRIANGULAR_SOLVE"
        PANEL_BYTES "GRT_PANEL_BYTES"

    ctypedef struct Problem "grt_problem":
        int operation
        bint is_adjoint
        bint is_lower
        int index_bytes
        int64_t size
        int64_t columns

    ctypedef struct Systems "grt_systems":
        const void** matrix
        const void** rhs
        void** result
        void** second

    ctypedef struct Table "grt_systems_table":
        int lanes
        bint (*side_by_side)(const Problem*, const Systems*, int, void*) noexcept nogil
        int64_t (*factor_bytes)(const Problem*) noexcept nogil
        int64_t (*scratch_bytes)(const Problem*) noexcept nogil
        void (*begin)(void*) noexcept nogil
        bint (*factor)(const Problem*, const Systems*, void*, int64_t, void*) noexcept nogil
        void (*solve)(const Problem*, const Systems*, void*, int64_t, void*) noexcept nogil
        void (*finish)(const Problem*, const Systems*, void*, int64_t, void*) noexcept nogil

    const Table* grt_systems_for(int level, int dtype)
    int64_t fetch_and_add "__sync_fetch_and_add"(int64_t* counter, int64_t amount)


cdef enum:  # the phases of work on panels
    BEGIN, FACTOR, SUBSTITUTE, FINISH, PHASES

cdef enum:  # the ways to work
    SIDE_BY_SIDE, ONE_BY_ONE, TOGETHER

cdef enum:
    LARGEST_IN_LANES = 32
    LEAST_SHARED_WORK = 100000  # of one system
    TICKET_BYTES = 128
    LARGEST = 1 << 20

OPERATIONS = {
    "Cholesky": CHOLESKY,
    "Lu": LU,
    "MatrixDeterminant": DETERMINANT,
    "LogMatrixDeterminant": LOG_DETERMINANT,
    "MatrixInverse": INVERSE,
    "MatrixSolve": SOLVE,
    "MatrixTriangularSolve": TRIANGULAR_SOLVE,
}


ctypedef struct Bound:
    Problem problem
    const Table* table
    int way
    int rank                      # of the batch
    bint broadcasts
    int64_t count                 # of systems
    int64_t dims[MAX_RANK]
    int64_t steps[2][MAX_RANK]    # in matrices, for each input
    int64_t matrix_bytes, rhs_bytes, result_bytes, second_bytes, factor_bytes
    int64_t panels[PHASES]
    int64_t panel_work


cdef class Solver(Kernel):
    """`op_type` is one of OPERATIONS. `index_bytes` is for Lu."""

    cdef Problem problem

    def __init__(self, op_type, bint is_adjoint, bint is_lower, int index_bytes):
        self.problem = Problem(
            OPERATIONS[op_type], is_adjoint, is_lower != is_adjoint, index_bytes, 0, 0
        )
        self.state_bytes = sizeof(Bound)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Bound* b = <Bound*>call.state
        cdef const Value* matrix = call.inputs[0]
        cdef const Value* rhs = call.inputs[call.n_inputs - 1]
        cdef int operation = self.problem.operation
        if matrix.rank < 2 or rhs.rank < 2 or matrix.size == 0 or rhs.size == 0:
            return DECLINE
        cdef int64_t n = matrix.dims[matrix.rank - 1], m = rhs.dims[rhs.rank - 1]
        if matrix.dims[matrix.rank - 2] != n or rhs.dims[rhs.rank - 2] != n or n > LARGEST:
            return DECLINE
        if not read_batch(b, matrix, rhs) or (b.broadcasts and operation != TRIANGULAR_SOLVE):
            return DECLINE
        b.dims[b.rank], b.dims[b.rank + 1] = n, m
        if checked_size(b.rank + 2, b.dims) < 0:
            return DECLINE
        b.problem, b.table = self.problem, grt_systems_for(simd_level(), matrix.dtype)
        b.problem.size, b.problem.columns = n, m if operation >= INVERSE else 0
        b.matrix_bytes, b.rhs_bytes = n * n * matrix.itemsize, n * m * matrix.itemsize
        if operation == DETERMINANT or operation == LOG_DETERMINANT:
            b.result_bytes = b.second_bytes = matrix.itemsize
            for output in range(call.n_outputs):
                set_result(call, output, b.rank, b.dims)
        else:
            b.result_bytes, b.second_bytes = b.rhs_bytes, n * b.problem.index_bytes
            for output in range(call.n_outputs):
                set_result(call, output, b.rank + 2 - output, b.dims)
        choose_way(b, call, PANEL_BYTES // matrix.itemsize)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Bound* b = <const Bound*>call.state
        cdef Systems systems
        cdef int64_t lanes = b.table.lanes, group, first, count
        cdef Span mine
        if b.way == TOGETHER:
            return run_together(b, call, task)
        if b.way == ONE_BY_ONE:
            return run_one_by_one(b, call, task)
        mine = Span(0, 1)
        if b.count > lanes:
            mine = span_of((b.count + lanes - 1) // lanes, task.index, call.tasks[0])
        for group in range(mine.start, mine.stop):
            first = group * lanes
            count = min(lanes, b.count - first)
            for lane in range(count):
                locate(&systems, lane, b, call, first + lane)
            if not b.table.side_by_side(&b.problem, &systems, count, task.scratch):
                return DECLINE
        return OK


# Broadcast the axes before the last two. False if they do not fit.
cdef bint read_batch(Bound* b, const Value* matrix, const Value* rhs) noexcept nogil:
    cdef const Value* value
    cdef int64_t step, size
    b.rank, b.count, b.broadcasts = max(matrix.rank, rhs.rank) - 2, 1, matrix.rank != rhs.rank
    for side in range(2):
        value, step = rhs if side else matrix, 1
        for axis in reversed(range(b.rank)):
            own = axis + value.rank - 2 - b.rank
            size = value.dims[own] if own >= 0 else 1
            b.steps[side][axis] = step if size > 1 else 0
            step *= size
            if side and size != b.dims[axis]:
                if size != 1 and b.dims[axis] != 1:
                    return False
                b.broadcasts, size = True, max(size, b.dims[axis])
            b.dims[axis] = size
    b.count = checked_size(b.rank, b.dims)
    return b.count > 0


cdef void choose_way(Bound* b, Call* call, int64_t panel) noexcept nogil:
    cdef int64_t n = b.problem.size, m = b.problem.columns, lanes = b.table.lanes
    cdef int operation = b.problem.operation
    cdef bint factors = operation != TRIANGULAR_SOLVE, pivots = factors and operation != CHOLESKY
    # Multiply-adds, and from them rough counts of cycles.
    cdef int64_t terms = n * n * ((factors + pivots) * n // 6 + (1 + pivots) * m // 2 + 1)
    cdef int64_t each = terms // lanes + (2 + 2 * pivots) * n * n + 40 * n + 200
    cdef int64_t of_group = 2 * terms + 4 * n * (n + m), groups = (b.count + lanes - 1) // lanes
    if max(n, m) <= LARGEST_IN_LANES and groups * of_group < b.count * each:
        b.way, call.scratch_bytes = SIDE_BY_SIDE, n * (n + m + 1) * 64
        share_work(call, groups * of_group, groups)
        return
    b.panels[BEGIN], b.panels[SUBSTITUTE] = 0, (m + panel - 1) // panel
    b.panels[FACTOR] = (n + panel - 1) // panel if factors else 0
    b.panels[FINISH] = b.panels[FACTOR] if pivots and operation != SOLVE else 0
    b.panel_work = each // (b.panels[FACTOR] + b.panels[SUBSTITUTE])
    b.factor_bytes = b.table.factor_bytes(&b.problem)
    b.way, call.scratch_bytes = ONE_BY_ONE, b.table.scratch_bytes(&b.problem)
    share_work(call, b.count * each, b.count)
    if each < LEAST_SHARED_WORK or (b.count > 1 and b.count >= call.threads):
        call.scratch_bytes += b.factor_bytes
        return
    b.way, call.phases, call.shared_bytes = TOGETHER, PHASES, TICKET_BYTES + b.count * b.factor_bytes
    for phase in range(PHASES):
        call.tasks[phase] = b.count * b.panels[phase] if phase != BEGIN else 1


cdef inline void locate(
    Systems* systems, int lane, const Bound* b, const Call* call, int64_t index
) noexcept nogil:
    cdef int64_t matrix = index, rhs = index, rest = index
    if b.broadcasts:
        matrix = rhs = 0
        for axis in reversed(range(b.rank)):
            matrix += rest % b.dims[axis] * b.steps[0][axis]
            rhs += rest % b.dims[axis] * b.steps[1][axis]
            rest //= b.dims[axis]
    systems.matrix[lane] = call.inputs[0].data + matrix * b.matrix_bytes
    systems.rhs[lane] = call.inputs[call.n_inputs - 1].data + rhs * b.rhs_bytes
    systems.result[lane] = call.outputs[0].data + index * b.result_bytes
    systems.second[lane] = call.outputs[call.n_outputs - 1].data + index * b.second_bytes


cdef int run_panel(
    const Bound* b, const Systems* system, char* factors, int phase, int64_t panel, char* scratch
) noexcept nogil:
    if phase == FACTOR:
        return OK if b.table.factor(&b.problem, system, factors, panel, scratch) else DECLINE
    if phase == SUBSTITUTE:
        b.table.solve(&b.problem, system, factors, panel, scratch)
    else:
        b.table.finish(&b.problem, system, factors, panel, scratch)
    return OK


cdef int run_one_by_one(const Bound* b, const Call* call, const Task* task) noexcept nogil:
    cdef Systems system
    cdef Watch* watch = watch_of(call, task.thread)
    cdef char* factors = task.scratch
    mine = span_of(b.count, task.index, call.tasks[0])
    for index in range(mine.start, mine.stop):
        locate(&system, 0, b, call, index)
        b.table.begin(factors)
        for phase in range(FACTOR, PHASES):
            for panel in range(b.panels[phase]):
                if must_stop(watch, b.panel_work):
                    return DECLINE
                if run_panel(b, &system, factors, phase, panel, factors + b.factor_bytes) != OK:
                    return DECLINE
    return OK


# A task factors the next panel, whatever its own index, so all that it waits for are under way.
# It must not ask `must_stop`: a signal's handler could then hold up the threads that wait for it.
cdef int run_together(const Bound* b, const Call* call, const Task* task) noexcept nogil:
    cdef Systems system
    cdef int64_t* ticket = <int64_t*>call.shared
    cdef char* factors = call.shared + TICKET_BYTES
    cdef int64_t index = task.index
    if task.phase == BEGIN:
        ticket[0] = 0
        for index in range(b.count):
            b.table.begin(factors + index * b.factor_bytes)
        return OK
    if task.phase == FACTOR:
        index = fetch_and_add(ticket, 1)
    locate(&system, 0, b, call, index % b.count)
    factors += index % b.count * b.factor_bytes
    return run_panel(b, &system, factors, task.phase, index // b.count, task.scratch)
