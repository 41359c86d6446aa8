# simd: spectrum_simd.c
"""AudioSpectrogram and Mfcc. Both compute in float64, and are split by frame."""

from libc.math cimport M_PI, cos, log, log1p, sin, sqrt, sqrtf
from libc.stdint cimport int32_t, int64_t

from graphrt.kernels.core.base cimport (
    DECLINE, OK, Call, Kernel, Span, Task, Value, int_at, reserve_table, set_result, share_work,
    simd_level, span_of,
)

cdef extern from "media/spectrum_simd.h" nogil:
    enum: GRT_FRAMES_AT_ONCE
    ctypedef struct grt_spectrum_plan:
        int64_t window_size, fft_size
        const double* window
        const double* turns
        const int32_t* reversed
        bint is_squared
    ctypedef struct grt_spectrum_table:
        void (*magnitudes)(const grt_spectrum_plan*, const float*, int64_t, int64_t, int, float*, double*) noexcept nogil
    const grt_spectrum_table* grt_spectrum_for(int level)

cdef enum:
    LARGEST_TABLE = 1 << 20


# Layout    [samples, channels] to [channels, frames, bins].
cdef class Spectrogram(Kernel):
    cdef int64_t window_size, stride
    cdef bint is_squared

    def __init__(self, int64_t window_size, int64_t stride, bint is_squared):
        self.window_size, self.stride, self.is_squared = window_size, stride, is_squared
        self.state_bytes = sizeof(grt_spectrum_plan)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* audio = call.inputs[0]
        cdef grt_spectrum_plan* plan = <grt_spectrum_plan*>call.state
        cdef int64_t dims[3]
        if audio.rank != 2 or not 2 <= self.window_size <= min(audio.dims[0], LARGEST_TABLE):
            return DECLINE
        if not 1 <= self.stride <= LARGEST_TABLE or (not plan.fft_size and not self.fill(plan, call)):
            return DECLINE
        dims[0], dims[2] = audio.dims[1], plan.fft_size // 2 + 1
        dims[1] = (audio.dims[0] - self.window_size) // self.stride + 1
        set_result(call, 0, 3, dims)
        call.tasks[0] = dims[0] * ((dims[1] + GRT_FRAMES_AT_ONCE - 1) // GRT_FRAMES_AT_ONCE)
        call.work = 8 * dims[0] * dims[1] * plan.fft_size
        call.scratch_bytes = GRT_FRAMES_AT_ONCE * plan.fft_size * sizeof(double)
        return OK

    cdef bint fill(self, grt_spectrum_plan* plan, Call* call) noexcept nogil:
        cdef int64_t i, half = 1
        while 2 * half < self.window_size:
            half *= 2
        cdef double* window = <double*>reserve_table(call, (5 * half + 2) * sizeof(double))
        if window == NULL:
            return False
        cdef double* turns = window + 2 * half
        cdef int32_t* order = <int32_t*>(turns + 2 * half + 2)
        for i in range(self.window_size):
            window[i] = 0.5 - 0.5 * cos(2 * M_PI * i / self.window_size)
        for i in range(half + 1):
            turns[2 * i], turns[2 * i + 1] = cos(M_PI * i / half), -sin(M_PI * i / half)
        order[0] = 0
        for i in range(1, half):
            order[i] = order[i // 2] // 2 + (i % 2) * (half // 2)
        plan[0] = grt_spectrum_plan(self.window_size, 2 * half, window, turns, order, self.is_squared)
        return True

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const int64_t* dims = call.outputs[0].dims
        cdef int64_t channels = dims[0], channel = task.index % channels
        cdef int64_t first = task.index // channels * GRT_FRAMES_AT_ONCE
        grt_spectrum_for(simd_level()).magnitudes(
            <const grt_spectrum_plan*>call.state,
            <const float*>call.inputs[0].data + first * self.stride * channels + channel,
            self.stride * channels,
            channels,
            min(dims[1] - first, GRT_FRAMES_AT_ONCE),
            <float*>call.outputs[0].data + (channel * dims[1] + first) * dims[2],
            <double*>task.scratch,
        )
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
