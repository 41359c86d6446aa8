# simd: philox_simd.c
"""Uniform float32 samples, as dropout needs them, with the values that the references give."""

from libc.stdint cimport int64_t, uint64_t

from graphrt.kernels.core.base cimport (
    DECLINE, MAX_RANK, OK, Call, Kernel, Span, Task, int_at, set_result, share_work, simd_level,
    span_of,
)
from graphrt.kernels.core.checks cimport checked_size, read_ints

cdef extern from "stateful/philox_simd.h" nogil:
    ctypedef struct grt_stream:
        uint64_t key, low, high
    ctypedef struct grt_philox_table:
        void (*uniform)(float* out, int64_t count, grt_stream stream, uint64_t first_block) noexcept nogil
    const grt_philox_table* grt_philox_for(int level)

cdef extern from * nogil:
    uint64_t fetch_and_add "__sync_fetch_and_add"(uint64_t* count, uint64_t amount)

cdef enum:
    PHILOX = 1
    AUTO_SELECT = 3


cdef class Position:
    """How far one stateful node has come in its stream."""

    cdef readonly uint64_t key, high
    cdef uint64_t low

    def __init__(self, uint64_t key, uint64_t high):
        self.key, self.high = key, high

    def reserve(self, uint64_t blocks):
        """Move on by `blocks`, and give the low half of the counter as it was."""
        return fetch_and_add(&self.low, blocks)


# Layout    Input 0 is the shape. Without a `position`, inputs 1 to 3 are key, counter and algorithm.
# Threads   Phase 0 settles the stream; phase 1 is split by block, so any team gives the same values.
cdef class Uniform(Kernel):
    cdef Position position
    cdef uint64_t blocks_kept_per_sample

    def __init__(self, Position position=None, uint64_t blocks_kept_per_sample=0):
        self.position, self.blocks_kept_per_sample = position, blocks_kept_per_sample
        self.reads_values = 0b1001

    cdef int bind(self, Call* call) noexcept nogil:
        cdef int64_t dims[MAX_RANK]
        cdef int rank = read_ints(call.inputs[0], dims)
        cdef int64_t count = checked_size(rank, dims)
        if rank < 0 or count < 0:
            return DECLINE
        if self.position is None and not (
            call.inputs[1].rank == call.inputs[2].rank == call.inputs[1].size == 1
            and call.inputs[2].size >= 2
            and call.inputs[3].rank == 0
            and int_at(call.inputs[3], 0) in (PHILOX, AUTO_SELECT)
        ):
            return DECLINE
        set_result(call, 0, rank, dims)
        share_work(call, 4 * count, count // 4 + 1)
        call.phases, call.tasks[0], call.tasks[1] = 2, 1, call.tasks[0]
        call.shared_bytes = sizeof(grt_stream)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef grt_stream* stream = <grt_stream*>call.shared
        cdef int64_t count = call.outputs[0].size
        cdef Span mine
        if task.phase == 1:
            mine = span_of((count + 3) // 4, task.index, call.tasks[1])
            count = min(count, 4 * mine.stop) - 4 * mine.start
            grt_philox_for(simd_level()).uniform(
                <float*>call.outputs[0].data + 4 * mine.start, count, stream[0], mine.start
            )
        elif self.position is None:
            stream.key = (<const uint64_t*>call.inputs[1].data)[0]
            stream.low = (<const uint64_t*>call.inputs[2].data)[0]
            stream.high = (<const uint64_t*>call.inputs[2].data)[1]
        else:
            stream.key, stream.high = self.position.key, self.position.high
            stream.low = fetch_and_add(&self.position.low, count * self.blocks_kept_per_sample)
        return OK
