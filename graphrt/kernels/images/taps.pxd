# Which pixels each output reads along one axis, as ops/media/resampling.py works it out.
#
# Positions are computed in float32, in TensorFlow's order of operations, since their rounding
# decides which pixel is read. Taps that lie past an end of the axis read the pixel at that end.
from libc.math cimport M_PI, ceilf, expf, fabs, fabsf, floor, floorf, fmaxf, fminf, isfinite, rintf, sinf
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from graphrt.kernels.core.base cimport DECLINE, OK


cdef extern from "images/resample_simd.h" nogil:
    enum:
        TAP_LANES "GRT_TAP_LANES"

    ctypedef struct Taps "grt_taps":
        int64_t size, pitch, most
        int32_t* first
        int32_t* count
        float* weights


cdef enum Method:
    NEAREST, BILINEAR, BICUBIC, AREA
    LANCZOS1, LANCZOS3, LANCZOS5, GAUSSIAN, BOX, TRIANGLE, KEYS_CUBIC, MITCHELL_CUBIC

cdef enum:
    MAX_SIDE = 1 << 22  # float32 counts half pixels exactly up to here, with room to spare
    MOST_WEIGHTS = 1 << 24  # which bounds the time that `bind` takes
    CUBIC_STEPS = 1024


# Output i lies at (i + half) * step + shift. A filter is `stretch` times as wide as its own.
ctypedef struct Sampling:
    Method method
    int64_t length, size
    float step, half, shift, stretch
    bint rounds


ctypedef struct Run:
    int32_t first, count


cdef inline Sampling resizing(
    Method method, int64_t length, int64_t size, bint aligns_corners, bint is_centered
) noexcept nogil:
    cdef int64_t ends = aligns_corners and min(length, size) > 1
    cdef float step = <float>(length - ends) / <float>(size - ends)
    return Sampling(method, length, size, step, 0.5 * is_centered, 0, 1, aligns_corners)


cdef inline Sampling scaling(
    Method method, int64_t length, int64_t size, float scale, float shift, bint antialias
) noexcept nogil:
    cdef float step = <float>1 / scale
    return Sampling(
        method, length, size, step, 0.5, -(step * shift), fmaxf(step, 1) if antialias else 1, False
    )


cdef inline float radius_of(Method method) noexcept nogil:
    if method == LANCZOS3 or method == LANCZOS5:
        return 3 if method == LANCZOS3 else 5
    return 1.5 if method == GAUSSIAN else 2 if method >= KEYS_CUBIC else 1


cdef inline int64_t most_taps(const Sampling* s) noexcept nogil:
    if s.method == AREA:
        return <int64_t>s.step + 4
    if s.method < AREA:
        return 1 << s.method
    return <int64_t>fminf(2 * ceilf(radius_of(s.method) * s.stretch) + 1, s.length)


# At most how many outputs read one pixel.
cdef inline int64_t most_readers(const Sampling* s) noexcept nogil:
    return min(<int64_t>((most_taps(s) + 1) / s.step) + 4, s.size)


cdef inline int64_t pitch_of(int64_t size) noexcept nogil:
    return (size + TAP_LANES - 1) // TAP_LANES * TAP_LANES


cdef inline int64_t table_bytes(int64_t size, int64_t most) noexcept nogil:
    return pitch_of(size) * (most + 2) * 4


cdef inline Taps blank_taps(char* memory, int64_t size, int64_t most) noexcept nogil:
    cdef int64_t pitch = pitch_of(size)
    cdef int32_t* words = <int32_t*>memset(memory, 0, table_bytes(size, most))
    return Taps(size, pitch, most, words, words + pitch, <float*>(words + 2 * pitch))


cdef inline double keys_cubic(double x, double a) noexcept nogil:
    if x <= 1:
        return ((a + 2) * x - (a + 3)) * x * x + 1
    return ((a * x - 5 * a) * x + 8 * a) * x - 4 * a


cdef inline float filter_weight(Method method, float x) noexcept nogil:
    cdef float radius = radius_of(method), angle = <float>M_PI * x
    if not x < radius:
        return 0
    if method <= LANCZOS5:
        return 1 if x <= 1e-3 else radius * sinf(angle) * sinf(angle / radius) / (angle * angle)
    if method == GAUSSIAN:
        return expf(-2 * x * x)
    if method == BOX:
        return 1 if x < 0.5 else 0.5 if x == 0.5 else 0
    if method == TRIANGLE:
        return 1 - x
    if method == KEYS_CUBIC:
        return keys_cubic(x, -0.5)
    if x < 1:
        return (7.0 / 6 * x - 2) * x * x + 8.0 / 9
    return ((-7.0 / 18 * x + 2) * x - 10.0 / 3) * x + 16.0 / 9


cdef inline void normalize(float* weights, int64_t pitch, int64_t count) noexcept nogil:
    cdef float total = 0
    cdef int64_t k
    for k in range(count):
        total += weights[k * pitch]
    total = <float>1 / total if fabsf(total) >= 1000 * 1.1754943508222875e-38 else 0
    for k in range(count):
        weights[k * pitch] *= total


cdef inline int32_t inside(double pixel, int64_t length) noexcept nogil:
    return <int32_t>min(max(pixel, 0.0), <double>(length - 1))


# The one weight is the share of the second pixel.
cdef inline Run linear_run(float position, int64_t length, float* weight) noexcept nogil:
    cdef int32_t first = inside(floorf(position), length), last = inside(ceilf(position), length)
    weight[0] = position - first if last > first else 0
    return Run(first, last - first + 1)


cdef inline Run cubic_run(
    const Sampling* s, float position, float* weights, int64_t pitch
) noexcept nogil:
    cdef float below = floorf(position)
    cdef double fraction = rintf((position - below) * CUBIC_STEPS) / <double>CUBIC_STEPS
    cdef int32_t k, first = <int32_t>below - 1
    for k in range(4):
        if not s.half or 0 <= first + k < s.length:
            weights[k * pitch] = keys_cubic(fabs(k - 1 - fraction), -0.5 if s.half else -0.75)
    if s.half:
        normalize(weights, pitch, 4)
    return Run(first, 4)


cdef inline Run area_run(const Sampling* s, int64_t i, float* weights, int64_t pitch) noexcept nogil:
    cdef float start = <float>i * s.step, end = <float>(i + 1) * s.step
    cdef int32_t k, first = <int32_t>start
    cdef int32_t count = min(<int64_t>ceilf(end) - first, most_taps(s))
    for k in range(count):
        weights[k * pitch] = (fminf(first + k + 1, end) - fmaxf(first + k, start)) / s.step
    return Run(first, count)


# As in TensorFlow, the run is as long as any can be, so a NaN spreads through weights of 0.
cdef inline Run filter_run(
    const Sampling* s, float center, float* weights, int64_t pitch
) noexcept nogil:
    if not 0 <= center <= s.length:
        return Run(0, most_taps(s))
    cdef float half = 0.5, reach = radius_of(s.method) * s.stretch, unit = <float>1 / s.stretch
    cdef int32_t k, first = inside(ceilf(center - reach - half), s.length)
    cdef int32_t count = min(most_taps(s), s.length - first)
    cdef int32_t used = min(inside(floorf(center + reach - half), s.length) - first + 1, count)
    for k in range(used):
        weights[k * pitch] = filter_weight(
            s.method, fabsf((<float>(first + k) + half - center) * unit)
        )
    normalize(weights, pitch, used)
    return Run(first, count)


# The taps of output `i`. Their weights are `pitch` apart, and start as zeros.
cdef inline Run run_of(const Sampling* s, int64_t i, float* weights, int64_t pitch) noexcept nogil:
    cdef float scaled = (<float>i + s.half) * s.step
    if s.method == NEAREST:
        weights[0] = 1
        return Run(inside(floor(<double>scaled + 0.5 * s.rounds), s.length), 1)
    if s.method == BILINEAR:
        return linear_run(scaled - s.half, s.length, weights)
    if s.method == BICUBIC:
        return cubic_run(s, scaled - s.half, weights, pitch)
    if s.method == AREA:
        return area_run(s, i, weights, pitch)
    return filter_run(s, scaled + s.shift, weights, pitch)


cdef inline void fill_taps(Taps* taps, const Sampling* s) noexcept nogil:
    cdef Run run
    cdef int64_t i
    taps.most = 1
    for i in range(s.size):
        run = run_of(s, i, taps.weights + i, taps.pitch)
        taps.first[i], taps.count[i], taps.most = run.first, run.count, max(taps.most, run.count)


# The taps of the gradient: for each pixel, the outputs that read it. There are four taps at most.
cdef inline int fill_transposed(Taps* taps, const Sampling* s) noexcept nogil:
    cdef float[4] weights
    cdef Run run
    cdef int64_t i, k, pixel, room = taps.most
    taps.most = 1
    for i in range(s.size):
        memset(weights, 0, sizeof(weights))
        run = run_of(s, i, weights, 1)
        if s.method == BILINEAR:
            weights[0], weights[1] = 1 - weights[0], weights[0]
        for k in range(run.count):
            pixel = inside(run.first + k, s.length)
            if taps.count[pixel] == 0:
                taps.first[pixel] = i
            if i - taps.first[pixel] >= room:
                return DECLINE
            taps.count[pixel] = i - taps.first[pixel] + 1
            taps.weights[(i - taps.first[pixel]) * taps.pitch + pixel] += weights[k]
            taps.most = max(taps.most, taps.count[pixel])
    return OK


# One axis of a crop from `start` to `end`, as fractions. A sample off the image has no taps.
cdef inline int fill_crop(
    Taps* taps, Method method, float start, float end, int64_t length
) noexcept nogil:
    cdef float last = length - 1, half = 0.5, position
    cdef float step = (end - start) * last / <float>(taps.size - 1)
    cdef Run run
    cdef int64_t i
    for i in range(taps.size):
        position = half * (start + end) * last if taps.size == 1 else start * last + <float>i * step
        if 0 <= position <= last:
            position = floor(<double>position + 0.5) if method == NEAREST else position
            run = linear_run(position, length, taps.weights + i)
            taps.first[i], taps.count[i] = run.first, run.count
    return OK if isfinite(start) and isfinite(end) else DECLINE


# The pixels that any tap reads. `first` then counts elements from there, `stride` to a pixel.
cdef inline Run count_elements(Taps* taps, int64_t stride) noexcept nogil:
    cdef int32_t start = 2 * MAX_SIDE, stop = 1
    cdef int64_t i
    for i in range(taps.size):
        if taps.count[i]:
            start, stop = min(start, taps.first[i]), max(stop, taps.first[i] + taps.count[i])
    start = min(start, stop - 1)
    for i in range(taps.size):
        taps.first[i] = (taps.first[i] - start) * stride if taps.count[i] else 0
    return Run(start, stop - start)
