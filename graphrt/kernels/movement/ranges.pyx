"""Range: out[i] = start + i * delta, in the dtype of the inputs."""

from libc.math cimport ceil, fabs
from libc.stdint cimport INT64_MIN, int32_t, int64_t

from graphrt.kernels.core.base cimport (
    DECLINE, FLOAT32, FLOAT64, INT32, OK, Call, Kernel, Span, Task, Value, int_at, set_result,
    share_work, span_of,
)
from graphrt.kernels.core.checks cimport SIZE_LIMIT


ctypedef fused real:
    float
    double

ctypedef fused number:
    float
    double
    int32_t
    int64_t


cdef extern from * nogil:
    bint difference_overflows "__builtin_sub_overflow"(int64_t a, int64_t b, int64_t* difference)


# The lengths are negative where the inputs are wrong.
cdef int64_t real_length(real start, real limit, real delta) noexcept nogil:
    cdef real steps = (limit - start) / delta
    if (start > limit if delta > 0 else start < limit) or not fabs(steps) < SIZE_LIMIT:
        return -1
    return max(<int64_t>ceil(fabs(steps)), <int64_t>(start != limit))  # `steps` may underflow


cdef int64_t integer_length(int64_t start, int64_t limit, int64_t delta) noexcept nogil:
    cdef int64_t distance = 0
    if INT64_MIN < delta < 0:
        start, limit, delta = limit, start, -delta
    if delta <= 0 or start > limit or difference_overflows(limit, start, &distance):
        return -1
    return distance // delta + (distance % delta != 0)


cdef void count_up(const Call* call, Span mine, number* out) noexcept nogil:
    cdef number start = (<const number*>call.inputs[0].data)[0]
    cdef number delta = (<const number*>call.inputs[2].data)[0]
    cdef int64_t position
    for position in range(mine.start, mine.stop):
        out[position] = start + <number>position * delta


cdef class Range(Kernel):
    def __cinit__(self):
        self.reads_values = 0b111

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* start = call.inputs[0]
        cdef const Value* limit = call.inputs[1]
        cdef const Value* delta = call.inputs[2]
        cdef int64_t length
        if start.rank or limit.rank or delta.rank:
            return DECLINE
        if start.dtype == FLOAT32:
            length = real_length[float](start.small.f32, limit.small.f32, delta.small.f32)
        elif start.dtype == FLOAT64:
            length = real_length[double](start.small.f64, limit.small.f64, delta.small.f64)
        else:
            length = integer_length(int_at(start, 0), int_at(limit, 0), int_at(delta, 0))
        if not 0 <= length <= SIZE_LIMIT:
            return DECLINE
        set_result(call, 0, 1, &length)
        share_work(call, length // 2, length)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Value* out = call.outputs[0]
        cdef Span mine = span_of(out.size, task.index, call.tasks[0])
        if out.dtype == FLOAT32:
            count_up(call, mine, <float*>out.data)
        elif out.dtype == FLOAT64:
            count_up(call, mine, <double*>out.data)
        elif out.dtype == INT32:
            count_up(call, mine, <int32_t*>out.data)
        else:
            count_up(call, mine, <int64_t*>out.data)
        return OK
