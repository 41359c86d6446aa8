# The C side of Fourier transforms, which signal/fft_simd.h explains.
from libc.stdint cimport int32_t, int64_t, uint8_t

from graphrt.kernels.core.base cimport Watch


cdef extern from "signal/fft_simd.h" nogil:
    enum:
        LARGEST_RADIX "GRT_LARGEST_RADIX"
        BINS_PER_GROUP "GRT_BINS_PER_GROUP"
        INPUT "GRT_FFT_INPUT"
        OUTPUT "GRT_FFT_OUTPUT"
        FIRST_SPARE "GRT_FFT_FIRST_SPARE"
        SECOND_SPARE "GRT_FFT_SECOND_SPARE"
        COMPLEX "GRT_FFT_COMPLEX"
        REAL "GRT_FFT_REAL"
        MAGNITUDE "GRT_FFT_MAGNITUDE"
        POWER "GRT_FFT_POWER"
        PLAIN "GRT_FFT_PLAIN"
        UNPACK "GRT_FFT_UNPACK"
        PACK "GRT_FFT_PACK"
        HALVE_FIRST "GRT_FFT_HALVE_FIRST"

    ctypedef struct Factors "grt_factors":
        void* re
        void* im

    ctypedef struct Fft "grt_fft":
        int64_t length, size
        int stages
        uint8_t radices[32]
        int32_t* order
        Factors roots, chirp, filter

    ctypedef struct Side "grt_fft_side":
        int buffer, form
        int64_t steps[3]
        int64_t pitch, limit
        const void* window
        Factors factors
        bint conjugates
        double scale

    ctypedef struct Filterbank "grt_filterbank":
        int64_t columns, bins
        const void* weights
        const int64_t* ends

    ctypedef struct Pass "grt_fft_pass":
        Fft fft
        int64_t counts[2]
        int64_t columns
        Side source, target
        int packing
        Factors turns, coarse, fine
        const Filterbank* bank

    ctypedef struct Job "grt_fft_job":
        char* buffers[4]
        int64_t first, count
        const void* starts
        int64_t frames, unit, starts_pitch, starts_itemsize
        char* scratch
        Watch* watch

    ctypedef struct Runner "grt_fft_table":
        int lanes
        void (*run)(const Pass* step, const Job* job, int64_t start, int64_t stop) noexcept nogil

    int64_t room_of "grt_fft_room"(const Pass* step, int lanes)
    const Runner* grt_fft_passes_for(int level, int dtype)
