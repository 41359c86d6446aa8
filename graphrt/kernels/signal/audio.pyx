"""AudioSpectrogram and Mfcc. Both compute in float64, and are split by frame."""

from libc.math cimport M_PI, cos, log, log1p, sqrt, sqrtf
from libc.stdint cimport int64_t
from libc.string cimport memset

from graphrt.kernels.core.base cimport (
    DECLINE, FLOAT64, OK, Call, Kernel, Span, Task, Value, int_at, reserve_table, set_result,
    share_work, span_of,
)
from graphrt.kernels.signal.factoring cimport parts_of
from graphrt.kernels.signal.passes cimport INPUT, OUTPUT, POWER, REAL, Job
from graphrt.kernels.signal.planning cimport Plan, Transform, place_spares, plan_transform, run_passes

import numpy as np

cdef enum:
    LARGEST_TABLE = 1 << 20
    FRAMES_AT_ONCE = 8


# Layout    [samples, channels] to [channels, frames, bins].
cdef class Spectrogram(Kernel):
    cdef Transform transform
    cdef int64_t window_size, stride
    cdef bint is_squared
    cdef object window

    def __init__(self, int64_t window_size, int64_t stride, bint is_squared):
        self.window_size, self.stride, self.is_squared = window_size, stride, is_squared
        self.state_bytes = sizeof(Plan)
        if not (2 <= window_size <= LARGEST_TABLE and 1 <= stride <= LARGEST_TABLE):
            return
        self.window = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(window_size) / window_size)
        self.transform.dtype, self.transform.rank, self.transform.is_real = FLOAT64, 1, True
        self.transform.source_form, self.transform.target_form = REAL, POWER
        self.transform.signals, self.transform.source_step = FRAMES_AT_ONCE, min(stride, window_size)
        self.transform.sizes[0] = window_size
        self.transform.lengths[0] = 2 ** int(window_size - 1).bit_length()
        self.transform.window = <const void*><size_t>self.window.__array_interface__["data"][0]

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* audio = call.inputs[0]
        cdef Plan* plan = <Plan*>call.state
        if audio.rank != 2 or self.transform.window == NULL or audio.dims[0] < self.window_size:
            return DECLINE
        if not plan.count and not plan_transform(plan, &self.transform, call):
            plan.count = 0
            return DECLINE
        cdef int64_t frames = (audio.dims[0] - self.window_size) // self.stride + 1
        cdef int64_t[3] dims = [audio.dims[1], frames, self.transform.lengths[0] // 2 + 1]
        set_result(call, 0, 3, dims)
        call.tasks[0] = dims[0] * parts_of(frames, FRAMES_AT_ONCE)
        call.work = 2 * call.tasks[0] * plan.work
        call.scratch_bytes = plan.scratch_bytes + place_spares(plan, FRAMES_AT_ONCE, NULL, NULL)
        call.scratch_bytes += FRAMES_AT_ONCE * (self.window_size + dims[2]) * sizeof(double)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Plan* plan = <const Plan*>call.state
        cdef const int64_t* dims = call.outputs[0].dims
        cdef int64_t channels = dims[0], channel = task.index % channels, frame, i
        cdef int64_t first = task.index // channels * FRAMES_AT_ONCE
        cdef int64_t step = self.transform.source_step
        cdef const float* audio = <const float*>call.inputs[0].data
        audio += first * self.stride * channels + channel
        cdef float* out = <float*>call.outputs[0].data + (channel * dims[1] + first) * dims[2]
        cdef char* spares = task.scratch + plan.scratch_bytes
        cdef Job job
        memset(&job, 0, sizeof(Job))
        cdef double* samples = <double*>(spares + place_spares(plan, FRAMES_AT_ONCE, spares, &job))
        cdef double* powers = samples + FRAMES_AT_ONCE * self.window_size
        job.buffers[<int>INPUT], job.buffers[<int>OUTPUT] = <char*>samples, <char*>powers
        job.count, job.scratch = min(dims[1] - first, FRAMES_AT_ONCE), task.scratch
        for frame in range(job.count):  # frames that overlap share their samples
            for i in range(self.window_size - step if frame else 0, self.window_size):
                samples[frame * step + i] = audio[(frame * self.stride + i) * channels]
        run_passes(plan, &job)
        for i in range(job.count * dims[2]):
            out[i] = <float>powers[i] if self.is_squared else sqrtf(<float>powers[i])
        return OK


# Bin `first + i` gives `shares[i]` of its magnitude to band `bands[i]`, and the rest to the one
# below. Bands are counted from 1, so that 0 and the one past the last can take what falls outside.
ctypedef struct Filterbank:
    int64_t first, count
    double* shares
    double* cosines  # [bands, coefficients]
    int64_t* bands


cdef inline double mel(double hertz) noexcept nogil:
    return 1127 * log1p(hertz / 700)


# Layout    [channels, frames, bins] and a scalar rate to [channels, frames, coefficients].
cdef class Mfcc(Kernel):
    cdef double lower, upper
    cdef int64_t bands, coefficients

    def __init__(self, double lower, double upper, int64_t bands, int64_t coefficients):
        self.lower, self.upper, self.bands, self.coefficients = lower, upper, bands, coefficients
        self.state_bytes, self.reads_values = sizeof(Filterbank), 0b10

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* spectra = call.inputs[0]
        if spectra.rank != 3 or call.inputs[1].rank != 0 or not 2 <= spectra.dims[2] <= LARGEST_TABLE:
            return DECLINE
        cdef double bin_width = 0.5 * int_at(call.inputs[1], 0) / (spectra.dims[2] - 1)
        if not (0 <= self.lower < self.upper and bin_width > 0 and self.upper / bin_width < spectra.dims[2]):
            return DECLINE
        if not 1 <= self.coefficients <= self.bands <= 1024 or not self.fill(call, bin_width):
            return DECLINE
        set_result(call, 0, 3, spectra.dims).dims[2] = self.coefficients
        cdef int64_t frames = spectra.dims[0] * spectra.dims[1]
        share_work(call, frames * (4 * spectra.dims[2] + self.bands * (30 + self.coefficients)), frames)
        call.scratch_bytes = (self.bands + 3 + self.coefficients) * sizeof(double)
        return OK

    cdef bint fill(self, Call* call, double bin_width) noexcept nogil:
        cdef Filterbank* bank = <Filterbank*>call.state
        cdef int64_t i, k, products = self.bands * self.coefficients
        cdef double position, spacing = (mel(self.upper) - mel(self.lower)) / (self.bands + 1)
        bank.first = <int64_t>(1.5 + self.lower / bin_width)
        bank.count = max(<int64_t>(self.upper / bin_width) + 1 - bank.first, 0)
        bank.shares = <double*>reserve_table(call, (2 * bank.count + products) * 8)
        if bank.shares == NULL or not spacing > 0:
            return False
        bank.cosines = bank.shares + bank.count
        bank.bands = <int64_t*>(bank.cosines + products)
        for i in range(bank.count):
            position = (mel((bank.first + i) * bin_width) - mel(self.lower)) / spacing
            position = min(max(position, 0), self.bands + 1)
            bank.bands[i], bank.shares[i] = <int64_t>position + 1, position - <int64_t>position
        for i in range(self.bands):
            for k in range(self.coefficients):
                bank.cosines[i * self.coefficients + k] = (
                    sqrt(2.0 / self.bands) * cos(M_PI * k * (i + 0.5) / self.bands)
                )
        return True

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Value* spectra = call.inputs[0]
        cdef Span mine = span_of(spectra.dims[0] * spectra.dims[1], task.index, call.tasks[0])
        cdef int64_t frame
        for frame in range(mine.start, mine.stop):
            self.one_frame(
                <const Filterbank*>call.state,
                <const float*>spectra.data + frame * spectra.dims[2],
                <float*>call.outputs[0].data + frame * self.coefficients,
                <double*>task.scratch,
            )
        return OK

    cdef void one_frame(self, const Filterbank* bank, const float* powers, float* out, double* energies) noexcept nogil:
        cdef double* sums = energies + self.bands + 3
        cdef int64_t i, k, coefficients = self.coefficients
        cdef double magnitude, level
        for i in range(self.bands + 3 + coefficients):
            energies[i] = 0
        for i in range(bank.count):
            magnitude = sqrtf(powers[bank.first + i])
            energies[bank.bands[i]] += magnitude * bank.shares[i]
            energies[bank.bands[i] - 1] += magnitude * (1 - bank.shares[i])
        for i in range(self.bands):
            level = log(1e-12 if energies[i + 1] < 1e-12 else energies[i + 1])
            for k in range(coefficients):
                sums[k] += level * bank.cosines[i * coefficients + k]
        for k in range(coefficients):
            out[k] = <float>sums[k]
