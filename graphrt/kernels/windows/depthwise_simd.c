/* See depthwise_simd.h. A tile is a few adjacent pixels, by one vector of channels. */
#include "depthwise_simd.h"

#include "simd/partial.h"

/* The sums, a row of the longest unrolled filter and one input fit in 16 registers. */
enum { WIDE = 7, NARROW = 4, MOST_TAPS = 7 };
enum { MOST_SPREAD_TAPS = 256 };

/* What is known of a tile when it is compiled. With 0 taps, the filter is not. */
typedef struct {
    int taps, stride, pixels;
    int is_inside; /* whether it neither reads padding nor overhangs the output */
} shape;

#define EACH_PIXEL UNROLLED for (int i = 0; i < s.pixels; i++)

V_INLINE int is_in_line(const grt_depthwise_row *r, int64_t x) {
    return __builtin_expect((uint64_t)x < (uint64_t)r->length, 1);
}

/* Load each input once, and add it to every pixel that reads it. */
V_INLINE void add_known_line(shape s, vreal *sums, const grt_depthwise_row *r, const real *in,
                             const real *filter, int64_t x, int64_t lanes) {
    vreal weights[MOST_TAPS];
    UNROLLED for (int tap = 0; tap < s.taps; tap++)
        weights[tap] = v_load_up_to(filter + tap * r->channels, lanes);
    _Pragma("GCC unroll 32") for (int at = 0; at < (s.pixels - 1) * s.stride + s.taps; at++) {
        if (s.is_inside || is_in_line(r, x + at)) {
            const vreal value = v_load_up_to(in, lanes);
            EACH_PIXEL if (at >= i * s.stride && at < i * s.stride + s.taps)
                sums[i] = v_accumulate(sums[i], value, weights[at - i * s.stride]);
        }
        in += r->channels, KEEP(in);
    }
}

V_INLINE void add_any_line(shape s, vreal *sums, const grt_depthwise_row *r, const real *in,
                           const real *filter, int64_t x, int64_t lanes) {
    for (int64_t tap = 0; tap < r->taps; tap++) {
        const vreal weight = v_load_up_to(filter + tap * r->channels, lanes);
        EACH_PIXEL {
            const int64_t at = i * r->stride + tap * r->dilation;
            if (s.is_inside || is_in_line(r, x + at))
                sums[i] = v_fma(v_load_up_to(in + at * r->channels, lanes), weight, sums[i]);
        }
    }
}

V_INLINE void tile(shape s, const grt_depthwise_row *r, int64_t pixel, int64_t channel,
                   int64_t lanes) {
    const int64_t x = pixel * r->stride - r->before;
    const int64_t count = s.is_inside ? s.pixels : r->stop - pixel;
    const int64_t offset = pixel * r->channels + channel;
    const real *biases = r->epilogue.bias, *before = r->epilogue.before;
    const vreal bias = biases ? v_load_up_to(biases + channel, lanes) : v_zero();
    vreal sums[WIDE];
    EACH_PIXEL sums[i] = bias;
    for (int64_t line = 0; line < r->line_count; line++) {
        const real *in = (const real *)r->lines[line].image + x * r->channels + channel;
        const real *filter = (const real *)r->lines[line].filter + channel;
        if (s.taps) add_known_line(s, sums, r, in, filter, x, lanes);
        else add_any_line(s, sums, r, in, filter, x, lanes);
    }
    if (before)
        EACH_PIXEL if (i < count) sums[i] += v_load_up_to(before + offset + i * r->channels, lanes);
    const vreal low = v_set(r->epilogue.low), high = v_set(r->epilogue.high);
    real *out = (real *)r->out + offset;
    EACH_PIXEL if (i < count) {
        v_store_up_to(out, v_min(high, v_max(low, sums[i])), lanes);
        out += r->channels, KEEP(out);
    }
}

/* The last vector overlaps the one before it, where the channels are not a whole number. */
V_INLINE void each_channel(shape s, const grt_depthwise_row *r, int64_t pixel) {
    for (int64_t channel = 0; channel < r->channels; channel += V_LANES)
        tile(s, r, pixel, least(channel, r->channels - V_LANES), V_LANES);
}

V_INLINE int is_inside(const grt_depthwise_row *r, int64_t pixel) {
    const int64_t x = pixel * r->stride - r->before;
    const int64_t last = x + (WIDE - 1) * r->stride + (r->taps - 1) * r->dilation;
    return x >= 0 && last < r->length && pixel + WIDE <= r->stop;
}

V_INLINE void each_tile(int taps, int stride, const grt_depthwise_row *given) {
    const grt_depthwise_row r = *given; /* a copy that stores cannot change */
    for (int64_t pixel = r.start; pixel < r.stop; pixel += WIDE) {
        if (is_inside(&r, pixel)) each_channel((shape){taps, stride, WIDE, 1}, &r, pixel);
        else if (r.stop - pixel > NARROW) each_channel((shape){taps, stride, WIDE, 0}, &r, pixel);
        else each_channel((shape){taps, stride, NARROW, 0}, &r, pixel);
    }
}

TILE_FUNCTION void pixel_by_pixel(const grt_depthwise_row *given, int64_t start, int64_t stop) {
    grt_depthwise_row r = *given;
    const int64_t lanes = r.channels % V_LANES;
    r.stop = stop;
    for (int64_t pixel = start; pixel < stop; pixel += NARROW) {
        if (is_inside(&r, pixel)) tile((shape){0, 0, NARROW, 1}, &r, pixel, 0, lanes);
        else tile((shape){0, 0, NARROW, 0}, &r, pixel, 0, lanes);
    }
}

/* A vector of `values`, one for each channel, over and over. */
V_INLINE vreal repeated(const real *values, int64_t channels) {
    if (channels == 1) return v_set(*values);
    vreal lanes;
    for (int lane = 0, channel = 0; lane < V_LANES; lane++) {
        lanes[lane] = values[channel];
        if (++channel == channels) channel = 0;
    }
    return lanes;
}

/* For a stride of 1, and pixels that read no padding: each vector holds as many whole ones as fit.
 * Lanes left over touch the pixel after them, which is computed later. */
TILE_FUNCTION void pixels_side_by_side(const grt_depthwise_row *given, int64_t start,
                                       int64_t stop) {
    const grt_depthwise_row r = *given;
    const int64_t step = V_LANES / r.channels * r.channels, last = stop * r.channels - WIDE * step;
    const vreal bias = r.epilogue.bias ? repeated(r.epilogue.bias, r.channels) : v_zero();
    vreal weights[MOST_SPREAD_TAPS], sums[WIDE];
    for (int64_t tap = 0; tap < r.line_count * r.taps; tap++) {
        const real *filter = r.lines[tap / r.taps].filter;
        weights[tap] = repeated(filter + tap % r.taps * r.channels, r.channels);
    }
    grt_epilogue epilogue = r.epilogue;
    epilogue.bias = NULL;
    for (int64_t next = start * r.channels; next < stop * r.channels; next += WIDE * step) {
        const int64_t at = least(next, last);
        UNROLLED for (int i = 0; i < WIDE; i++) sums[i] = bias;
        for (int64_t line = 0; line < r.line_count; line++)
            for (int64_t tap = 0; tap < r.taps; tap++) {
                const real *in = r.lines[line].image;
                in += at + (tap * r.dilation - r.before) * r.channels;
                UNROLLED for (int i = 0; i < WIDE; i++)
                    sums[i] = v_fma(v_load(in + i * step), weights[line * r.taps + tap], sums[i]);
            }
        UNROLLED for (int i = 0; i < WIDE; i++)
            v_store((real *)r.out + at + i * step,
                    v_epilogue_early(V_DTYPE, sums[i], &epilogue, at + i * step, 0, V_LANES));
    }
}

static void row_of_few_channels(const grt_depthwise_row *r) {
    const int64_t spill = V_LANES % r->channels != 0; /* the pixel that a vector reaches into */
    const int64_t start = r->start > r->before ? r->start : r->before;
    const int64_t padded_from = r->length + r->before - (r->taps - 1) * r->dilation;
    const int64_t stop = least(r->stop, padded_from) - spill;
    const int fits = r->stride == 1 && r->line_count * r->taps <= MOST_SPREAD_TAPS;
    if (!fits || stop - start < WIDE * (V_LANES / r->channels))
        return pixel_by_pixel(r, r->start, r->stop);
    pixels_side_by_side(r, start, stop);
    pixel_by_pixel(r, r->start, start);
    pixel_by_pixel(r, stop, r->stop);
}

#define EACH_FILTER(X) X(3, 1) X(3, 2) X(5, 1) X(5, 2) X(7, 1)
#define DEFINE_ROW(taps, stride) \
    TILE_FUNCTION void row_##taps##_##stride(const grt_depthwise_row *r) { \
        each_tile(taps, stride, r); \
    }
#define TRY_ROW(TAPS, STRIDE) \
    if (r->taps == TAPS && r->stride == STRIDE && r->dilation == 1) return row_##TAPS##_##STRIDE(r);

EACH_FILTER(DEFINE_ROW)

static void row(const grt_depthwise_row *r) {
    if (r->channels < V_LANES) return row_of_few_channels(r);
    EACH_FILTER(TRY_ROW)
    each_tile(0, 0, r);
}

const grt_depthwise_table GRT_AT_LEVEL(grt_depthwise) = {row};
