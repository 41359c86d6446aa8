# cython: infer_types=True
"""Kernels that lead a gradient back through a broadcast or a gather."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from graphrt.kernels.core.base cimport (
    DECLINE, MAX_RANK, OK, Call, Kernel, Span, Task, Value, Watch, int_at, must_stop, set_result,
    share_work, span_of, watch_of,
)
from graphrt.kernels.core.checks cimport put_int, read_ints, same_dims, set_checked_result, size_of


ctypedef struct BroadcastAxes:
    int64_t counts[2]
    int64_t axes[2][MAX_RANK]


cdef class BroadcastGradientArgs(Kernel):
    def __cinit__(self):
        self.state_bytes, self.reads_values = sizeof(BroadcastAxes), 0b11

    cdef int bind(self, Call* call) noexcept nogil:
        cdef BroadcastAxes* found = <BroadcastAxes*>call.state
        cdef int64_t dims[2][MAX_RANK]
        cdef int64_t sizes[2]
        cdef int[2] ranks = [read_ints(call.inputs[0], dims[0]), read_ints(call.inputs[1], dims[1])]
        cdef int rank = max(ranks[0], ranks[1])
        if min(ranks[0], ranks[1]) < 0:
            return DECLINE
        cdef bint are_equal = ranks[0] == ranks[1] and same_dims(dims[0], dims[1], rank)
        found.counts[0] = found.counts[1] = 0
        for axis in range(rank):
            for side in range(2):
                own_axis = axis - rank + ranks[side]
                sizes[side] = dims[side][own_axis] if own_axis >= 0 else 1
                if sizes[side] == 1 and not are_equal:
                    found.axes[side][found.counts[side]] = axis
                    found.counts[side] += 1
            if min(sizes[0], sizes[1]) < 0 or (1 != sizes[0] != sizes[1] != 1):
                return DECLINE
        for side in range(2):
            set_result(call, side, 1, &found.counts[side])
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const BroadcastAxes* found = <const BroadcastAxes*>call.state
        for side in range(2):
            for place in range(found.counts[side]):
                put_int(call.outputs[side], place, found.axes[side][place])
        return OK


cdef class UnsortedSegmentSum(Kernel):
    """Of float32 data. Each task owns a run of segments, and adds their rows in order."""

    def __cinit__(self):
        self.reads_values = 0b100

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* data = call.inputs[0]
        cdef const Value* ids = call.inputs[1]
        cdef int64_t dims[MAX_RANK + 1]
        cdef int rank = 1 + data.rank - ids.rank
        if rank < 1 or call.inputs[2].rank != 0 or not same_dims(data.dims, ids.dims, ids.rank):
            return DECLINE
        dims[0] = int_at(call.inputs[2], 0)
        memcpy(&dims[1], &data.dims[ids.rank], (rank - 1) * sizeof(int64_t))
        if set_checked_result(call, 0, rank, dims) != OK:
            return DECLINE
        share_work(call, (data.size + size_of(dims, 0, rank)) // 4, call.threads)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Value* out = call.outputs[0]
        cdef int64_t width = size_of(out.dims, 1, out.rank)
        cdef Span mine = span_of(out.dims[0], task.index, call.tasks[0])
        cdef float* sums = <float*>out.data
        cdef Watch* watch = watch_of(call, task.thread)
        memset(sums + mine.start * width, 0, (mine.stop - mine.start) * width * sizeof(float))
        for row in range(call.inputs[1].size):
            segment = int_at(call.inputs[1], row)
            if segment >= out.dims[0] or must_stop(watch, 8 + width):
                return DECLINE
            if mine.start <= segment < mine.stop:
                terms = <const float*>call.inputs[0].data + row * width
                for column in range(width):
                    sums[segment * width + column] += terms[column]
        return OK
