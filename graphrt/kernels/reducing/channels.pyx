# cython: infer_types=True
# simd: channels_simd.c
"""Kernels that sum each channel over a float32 batch whose channels are last.

Empty batches are declined.

Aliasing  An output like the batch may take the memory of input 0.
Threads   Split by rows, into parts whose sums one task then adds up: see partials.pxd.
"""

from libc.math cimport sqrtf
from libc.stdint cimport int64_t
from libc.string cimport memset

from graphrt.kernels.core.base cimport (
    DECLINE, OK, Call, Kernel, Span, Task, Value, set_result, simd_level, span_of,
)
from graphrt.kernels.core.checks cimport same_dims
from graphrt.kernels.products.gemm cimport round_up
from graphrt.kernels.core.partials cimport count_parts


cdef extern from "reducing/channels_simd.h" nogil:
    ctypedef struct Batch "grt_batch":
        int64_t rows, channels
        const float* x
        const float* grad
        const float* mean

    ctypedef struct Loops "grt_channels_table":
        void (*add_grads)(const Batch*, double*) noexcept nogil
        void (*add_squares)(const Batch*, double*) noexcept nogil
        void (*add_products)(const Batch*, double*, double*) noexcept nogil
        void (*normalize)(const Batch*, const float*, const float*, float*) noexcept nogil
        void (*project)(
            const Batch*, const float*, const float*, const float*, float*
        ) noexcept nogil

    const Loops* grt_channels_for(int level)


cdef const Loops* loops = grt_channels_for(simd_level())


cdef enum:
    VECTORS = 3  # of floats, in shared memory after the parts' sums


ctypedef struct Bound:
    int64_t rows, channels, parts
    int64_t width  # the channels, rounded up so that parts share no cache line


# Plan phases that alternate between a pass over the parts of input 0 and a single task.
cdef int plan_phases(Call* call, int phases, int least_rank, int most_rank) noexcept nogil:
    cdef const Value* x = call.inputs[0]
    cdef Bound* bound = <Bound*>call.state
    if not least_rank <= x.rank <= most_rank or x.size == 0:
        return DECLINE
    bound.channels = x.dims[x.rank - 1]
    bound.rows, bound.width = x.size // bound.channels, round_up(bound.channels, 16)
    call.phases, call.work = phases, bound.rows * bound.width * phases // 8
    bound.parts = count_parts(call.work, bound.rows, 4 * bound.width)
    for phase in range(phases):
        call.tasks[phase] = 1 if phase % 2 else bound.parts
    call.shared_bytes = bound.width * (2 * bound.parts * sizeof(double) + VECTORS * sizeof(float))
    return OK


# Check inputs `start` to `stop` against the channels, and shape the first 1 + `vectors` outputs.
cdef int bind_vectors(Call* call, int start, int stop, int vectors) noexcept nogil:
    cdef int64_t channels = (<Bound*>call.state).channels
    for index in range(start, stop):
        if call.inputs[index].rank != 1 or call.inputs[index].size != channels:
            return DECLINE
    set_result(call, 0, call.inputs[0].rank, call.inputs[0].dims).may_overwrite = 1
    for index in range(1, 1 + vectors):
        set_result(call, index, 1, &channels)
    return OK


cdef inline float* floats(const Value* value) noexcept nogil:
    return <float*>value.data


# A part's `width` sums, which its `width` products follow.
cdef inline double* sums_of(const Call* call, int64_t part) noexcept nogil:
    return <double*>call.shared + 2 * part * (<const Bound*>call.state).width


cdef inline double* cleared_sums(const Call* call, int64_t part) noexcept nogil:
    cdef size_t size = 2 * (<const Bound*>call.state).width * sizeof(double)
    return <double*>memset(sums_of(call, part), 0, size)


cdef double* total_sums(const Call* call) noexcept nogil:
    cdef const Bound* bound = <const Bound*>call.state
    cdef double* total = sums_of(call, 0)
    for part in range(1, bound.parts):
        sums = sums_of(call, part)
        for index in range(2 * bound.width):
            total[index] += sums[index]
    return total


cdef inline float* shared_vector(const Call* call, int index) noexcept nogil:
    cdef const Bound* bound = <const Bound*>call.state
    return <float*>sums_of(call, bound.parts) + index * bound.width


# A part's rows, with input 0 as `grad` and input `x_input` as `x`.
cdef Batch batch_of(const Call* call, int64_t part, int x_input, const float* mean) noexcept nogil:
    cdef const Bound* bound = <const Bound*>call.state
    cdef Span rows = span_of(bound.rows, part, bound.parts)
    cdef int64_t start = rows.start * bound.channels
    return Batch(
        rows.stop - rows.start, bound.channels, floats(call.inputs[x_input]) + start,
        floats(call.inputs[0]) + start, mean,
    )


cdef inline float* output_for(const Call* call, const Batch* batch) noexcept nogil:
    return floats(call.outputs[0]) + (batch.grad - floats(call.inputs[0]))


cdef class BiasGradient(Kernel):
    def __cinit__(self):
        self.state_bytes = sizeof(Bound)

    cdef int bind(self, Call* call) noexcept nogil:
        if plan_phases(call, 2, 2, call.inputs[0].rank) != OK:
            return DECLINE
        set_result(call, 0, 1, &(<Bound*>call.state).channels)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Batch batch = batch_of(call, task.index, 0, NULL)
        if task.phase == 0:
            loops.add_grads(&batch, cleared_sums(call, task.index))
            return OK
        total = total_sums(call)
        for channel in range(batch.channels):
            floats(call.outputs[0])[channel] = total[channel]
        return OK


cdef class BatchNorm(Kernel):
    """FusedBatchNorm in training, of any version. `factor` is its `exponential_avg_factor`."""

    cdef float epsilon, factor

    def __init__(self, float epsilon, float factor):
        self.epsilon, self.factor, self.state_bytes = epsilon, factor, sizeof(Bound)

    cdef int bind(self, Call* call) noexcept nogil:
        if call.inputs[3].rank != 1 or call.inputs[4].rank != 1:
            return DECLINE
        return plan_phases(call, 5, 4, 5) or bind_vectors(call, 1, 3 if self.factor == 1 else 5, 4)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Bound* bound = <const Bound*>call.state
        cdef float* mean = floats(call.outputs[3])
        cdef Batch batch = batch_of(call, task.index, 0, mean)
        if task.phase == 0:
            loops.add_grads(&batch, cleared_sums(call, task.index))
        elif task.phase == 1:
            sums = total_sums(call)
            for channel in range(bound.channels):
                mean[channel] = sums[channel] / bound.rows
        elif task.phase == 2:
            loops.add_squares(&batch, cleared_sums(call, task.index))
        elif task.phase == 3:
            self.settle_moments(call, bound)
        else:
            gain, offset = shared_vector(call, 0), floats(call.inputs[2])
            loops.normalize(&batch, gain, offset, output_for(call, &batch))
        return OK

    cdef void settle_moments(self, const Call* call, const Bound* bound) noexcept nogil:
        cdef const double* sums = total_sums(call)
        cdef float variance
        for c in range(bound.channels):
            squares = sums[c]
            floats(call.outputs[4])[c] = variance = squares / bound.rows
            shared_vector(call, 0)[c] = floats(call.inputs[1])[c] / sqrtf(variance + self.epsilon)
            floats(call.outputs[1])[c] = self.running(call.inputs[3], c, floats(call.outputs[3])[c])
            unbiased = squares / max(bound.rows - 1, 1)
            floats(call.outputs[2])[c] = self.running(call.inputs[4], c, unbiased)
        if call.n_outputs > 5:
            floats(call.outputs[5])[0] = 0

    cdef float running(self, const Value* old, int64_t channel, float new) noexcept nogil:
        if self.factor == 1:
            return new
        return (1 - self.factor) * floats(old)[channel] + self.factor * new


cdef class BatchNormGradient(Kernel):
    """FusedBatchNormGrad, of any version."""

    cdef float epsilon
    cdef bint is_training

    def __init__(self, float epsilon, bint is_training):
        self.epsilon, self.is_training, self.state_bytes = epsilon, is_training, sizeof(Bound)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[1]
        cdef int64_t nothing = 0
        if x.rank != call.inputs[0].rank or not same_dims(x.dims, call.inputs[0].dims, x.rank):
            return DECLINE
        set_result(call, 3, 1, &nothing)
        set_result(call, 4, 1, &nothing)
        return plan_phases(call, 3, 4, 5) or bind_vectors(call, 2, 5, 2)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Bound* bound = <const Bound*>call.state
        cdef Batch batch = batch_of(call, task.index, 1, floats(call.inputs[3]))
        gain, offset, slope = shared_vector(call, 0), shared_vector(call, 1), shared_vector(call, 2)
        if task.phase == 0:
            sums = cleared_sums(call, task.index)
            loops.add_products(&batch, sums, sums + bound.width)
        elif task.phase == 1:
            sums = total_sums(call)
            for c in range(bound.channels):
                inverse = 1 / sqrtf(floats(call.inputs[4])[c] + self.epsilon)
                by_scale = sums[bound.width + c] * inverse
                floats(call.outputs[1])[c], floats(call.outputs[2])[c] = by_scale, sums[c]
                gain[c] = floats(call.inputs[2])[c] * inverse
                offset[c], slope[c] = sums[c] / bound.rows, inverse * by_scale / bound.rows
        else:
            out = output_for(call, &batch)
            loops.project(&batch, gain, offset, slope if self.is_training else NULL, out)
        return OK
