# simd: copy_simd.c
"""Runs the pieces that data movement kernels describe. The contract is in copying.pxd."""

from libc.string cimport memcpy

from graphrt.kernels.core.base cimport (
    DECLINE, LONGEST_TASK, OK, PARALLEL_WORK, Result, Task, reserve_table, simd_level,
)
from graphrt.kernels.core.checks cimport size_of


cdef extern from "movement/copy_simd.h" nogil:
    const Copying* grt_copying_for(int level)


cdef enum:
    MAX_PIECES = 1 << 18
    TASK_BYTES = 1 << 16  # a task's output stays in cache from one piece to the next
    SHARE_BYTES = 2048  # less than this is not worth cutting up
    MAX_TASKS = 1 << 12


ctypedef struct Moves:
    int64_t count
    int64_t capacity
    int64_t bytes


cdef const Copying* table = grt_copying_for(simd_level())
cdef int64_t[2] zeros = [0, 0]


cdef const Copying* copying() noexcept nogil:
    return table


cdef bint becomes_view(Call* call, const Piece* piece) noexcept nogil:
    cdef Result* result = &call.results[piece.output]
    if piece.copy.rank > 0 or piece.input == ZEROS:
        return False
    if piece.bytes != size_of(result.dims, 0, result.rank) * call.inputs[piece.input].itemsize:
        return False
    result.view_of = piece.input
    result.view_offset = piece.source
    return True


cdef int add_piece(Call* call, Piece* piece) noexcept nogil:
    cdef Moves* moves = <Moves*>call.state
    cdef int axis
    piece.bytes = piece.copy.unit
    for axis in range(piece.copy.rank):
        piece.bytes *= piece.copy.axes[axis].count
    if piece.bytes == 0:
        return OK
    simplify(&piece.copy)
    if becomes_view(call, piece):
        return OK
    if moves.count == moves.capacity:
        moves.capacity = max(4, 2 * moves.capacity)
        if moves.capacity > MAX_PIECES or not reserve_table(call, moves.capacity * sizeof(Piece)):
            return DECLINE
    (<Piece*>call.table)[moves.count] = piece[0]
    moves.count += 1
    moves.bytes += piece.bytes
    call.work += piece.bytes // 16 + (piece.bytes // piece.copy.unit // 2 if piece.copy.rank else 0)
    return OK


cdef class Mover(Kernel):
    def __cinit__(self):
        self.state_bytes = sizeof(Moves)

    cdef int describe(self, Call* call) noexcept nogil:
        return DECLINE

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Moves* moves = <Moves*>call.state
        moves[0] = Moves(0, 0, 0)
        if self.describe(call) != OK:
            return DECLINE
        cdef int64_t tasks = moves.count > 0
        if moves.count > 1 and moves.bytes > TASK_BYTES:
            tasks += moves.bytes // max(TASK_BYTES, moves.count * SHARE_BYTES)
        tasks = max(tasks, call.work // LONGEST_TASK)
        if call.work >= PARALLEL_WORK and call.threads > 1:
            tasks = (tasks // call.threads + 1) * call.threads
        call.tasks[0] = min(tasks, MAX_TASKS)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef int64_t count = (<const Moves*>call.state).count, tasks = call.tasks[0]
        cdef int64_t index, part, parts
        cdef const Piece* piece
        cdef const char* source
        cdef char* target
        for index in range(count):
            piece = <const Piece*>call.table + index
            part, parts = task.index, tasks
            if tasks > 1 and piece.bytes < SHARE_BYTES:
                if index * tasks // count != task.index:
                    continue
                part, parts = 0, 1
            source = <const char*>zeros
            if piece.input != ZEROS:
                source = call.inputs[piece.input].data + piece.source
            target = call.outputs[piece.output].data + piece.target
            if piece.copy.rank == 0 and parts == 1:
                memcpy(target, source, piece.bytes)
            else:
                table.copy(&piece.copy, source, target, part, parts)
        return OK
