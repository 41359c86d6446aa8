/* See depthwise_simd.h. A tile is a few adjacent pixels, by one vector of filters. Each is followed
 * by the one below it, which finds its weights and most of its inputs in the nearest cache. */
#include "depthwise_simd.h"

#include "simd/partial.h"

/* The sums, a row of the longest unrolled filter and one input fit in 16 registers. Deep filters
 * are shorter, and need the widest tiles so that no sum waits for its last step. */
enum { WIDEST = 8, WIDE = 7, NARROW = 4, MOST_TAPS = 7 };
enum { MOST_SPREAD_TAPS = 256 };
enum { OWN = GRT_OWN_CHANNEL, SWAPPED = GRT_SWAPPED_CHANNELS, EVERY = GRT_EVERY_CHANNEL };

typedef grt_depthwise_band band;

/* What is known of a tile when it is compiled. With 0 taps, the filter is not. */
typedef struct {
    int source, taps, stride, pixels;
    int is_inside; /* whether it neither reads padding nor overhangs the output */
} shape;

/* One depth of one line, from a tile's first pixel on. */
typedef struct {
    const real *in, *filter;
    int64_t pixel_step, tap_step;
    vint order;
} reader;

#define EACH_PIXEL UNROLLED for (int i = 0; i < s.pixels; i++)

V_INLINE int is_in_line(const band *r, int64_t x) {
    return __builtin_expect((uint64_t)x < (uint64_t)r->length, 1);
}

V_INLINE vreal load_input(shape s, const real *in, vint order, int64_t lanes) {
    if (s.source == EVERY) return v_set(*in);
    const vreal value = v_load_up_to(in, lanes);
    if (s.source == OWN) return value;
#if defined(__clang__)
    vreal swapped = value;
    for (int i = 0; i < V_LANES; i++) swapped[i] = value[order[i]];
    return swapped;
#else
    return __builtin_shuffle(value, order);
#endif
}

/* Load each input once, and add it to every pixel that reads it. */
V_INLINE void add_known_line(shape s, vreal *sums, const band *r, reader from, int64_t x,
                             int64_t lanes) {
    vreal weights[MOST_TAPS];
    UNROLLED for (int tap = 0; tap < s.taps; tap++)
        weights[tap] = v_load_up_to(from.filter + tap * from.tap_step, lanes);
    _Pragma("GCC unroll 32") for (int at = 0; at < (s.pixels - 1) * s.stride + s.taps; at++) {
        if (s.is_inside || is_in_line(r, x + at)) {
            const vreal value = load_input(s, from.in, from.order, lanes);
            EACH_PIXEL if (at >= i * s.stride && at < i * s.stride + s.taps)
                sums[i] = v_accumulate(sums[i], value, weights[at - i * s.stride]);
        }
        from.in += from.pixel_step, KEEP(from.in);
    }
}

V_INLINE void add_any_line(shape s, vreal *sums, const band *r, reader from, int64_t x,
                           int64_t lanes) {
    for (int64_t tap = 0; tap < r->taps; tap++) {
        const vreal weight = v_load_up_to(from.filter + tap * from.tap_step, lanes);
        EACH_PIXEL {
            const int64_t at = i * r->stride + tap * r->dilation;
            if (!s.is_inside && !is_in_line(r, x + at)) continue;
            const vreal value = load_input(s, from.in + at * from.pixel_step, from.order, lanes);
            sums[i] = v_fma(value, weight, sums[i]);
        }
    }
}

V_INLINE void tiles_down(shape s, const band *r, int64_t pixel, int64_t filter, int64_t lanes) {
    const int64_t x = pixel * r->stride - r->before, depth = s.source == OWN ? 1 : r->depth;
    const int64_t count = s.is_inside ? s.pixels : r->stop - pixel;
    const int64_t pixel_step = s.source == EVERY ? depth : r->filters;
    const int64_t first = x * pixel_step + (s.source == EVERY ? 0 : filter);
    const real *biases = r->epilogue.bias, *before = r->epilogue.before;
    const vreal bias = biases ? v_load_up_to(biases + filter, lanes) : v_zero();
    const vreal low = v_set(r->epilogue.low), high = v_set(r->epilogue.high);
    const grt_depthwise_line *line = r->lines;
    int64_t offset = pixel * r->filters + filter;
    for (int64_t row = 0; row < r->rows; row++, offset += r->row_stride) {
        vreal sums[WIDEST];
        EACH_PIXEL sums[i] = bias;
        for (const grt_depthwise_line *end = line + r->line_counts[row]; line < end; line++) {
            reader from = {(const real *)line->image + first, (const real *)line->filter + filter,
                           pixel_step, depth * r->filters};
            int64_t j = 0;
            do {
                from.order = v_lane_numbers() ^ (lane_int)j;
                if (s.taps) add_known_line(s, sums, r, from, x, lanes);
                else add_any_line(s, sums, r, from, x, lanes);
                from.in += s.source == EVERY, from.filter += r->filters;
            } while (++j < depth);
        }
        if (before) {
            const real *term = before + offset;
            EACH_PIXEL if (i < count) sums[i] += v_load_up_to(term, lanes), term += r->filters, KEEP(term);
        }
        real *out = (real *)r->out + offset;
        EACH_PIXEL if (i < count) {
            v_store_up_to(out, v_min(high, v_max(low, sums[i])), lanes);
            out += r->filters, KEEP(out);
        }
    }
}

/* The last vector overlaps the one before it, where the filters are not a whole number. */
V_INLINE void each_vector(shape s, const band *r, int64_t pixel, int64_t lanes) {
    for (int64_t filter = 0; filter < r->filters; filter += V_LANES)
        tiles_down(s, r, pixel, least(filter, r->filters - lanes), lanes);
}

V_INLINE int is_inside(const band *r, int64_t pixel, int64_t count) {
    const int64_t x = pixel * r->stride - r->before;
    const int64_t last = x + (count - 1) * r->stride + (r->taps - 1) * r->dilation;
    return x >= 0 && last < r->length && pixel + count <= r->stop;
}

V_INLINE void each_tile(int source, int taps, int stride, const band *given, int64_t lanes) {
    const band r = *given; /* a copy that stores cannot change */
    const int wide = source == OWN ? WIDE : WIDEST;
    for (int64_t pixel = r.start; pixel < r.stop; pixel += wide) {
        if (is_inside(&r, pixel, wide))
            each_vector((shape){source, taps, stride, wide, 1}, &r, pixel, lanes);
        else if (source != OWN || r.stop - pixel > NARROW)
            each_vector((shape){source, taps, stride, wide, 0}, &r, pixel, lanes);
        else each_vector((shape){source, taps, stride, NARROW, 0}, &r, pixel, lanes);
    }
}

/* For fewer filters than a vector holds. */
TILE_FUNCTION void pixel_by_pixel(const band *given, int64_t start, int64_t stop) {
    band r = *given;
    const int64_t lanes = r.filters % V_LANES;
    r.stop = stop;
    for (int64_t pixel = start; pixel < stop; pixel += NARROW) {
        if (is_inside(&r, pixel, NARROW)) tiles_down((shape){OWN, 0, 0, NARROW, 1}, &r, pixel, 0, lanes);
        else tiles_down((shape){OWN, 0, 0, NARROW, 0}, &r, pixel, 0, lanes);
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
TILE_FUNCTION void pixels_side_by_side(const band *given, int64_t start,
                                       int64_t stop) {
    const band r = *given;
    const int64_t step = V_LANES / r.filters * r.filters, last = stop * r.filters - WIDE * step;
    const vreal bias = r.epilogue.bias ? repeated(r.epilogue.bias, r.filters) : v_zero();
    vreal weights[MOST_SPREAD_TAPS], sums[WIDE];
    for (int64_t tap = 0; tap < r.line_counts[0] * r.taps; tap++) {
        const real *filter = r.lines[tap / r.taps].filter;
        weights[tap] = repeated(filter + tap % r.taps * r.filters, r.filters);
    }
    grt_epilogue epilogue = r.epilogue;
    epilogue.bias = NULL;
    for (int64_t next = start * r.filters; next < stop * r.filters; next += WIDE * step) {
        const int64_t at = least(next, last);
        UNROLLED for (int i = 0; i < WIDE; i++) sums[i] = bias;
        for (int64_t line = 0; line < r.line_counts[0]; line++)
            for (int64_t tap = 0; tap < r.taps; tap++) {
                const real *in = r.lines[line].image;
                in += at + (tap * r.dilation - r.before) * r.filters;
                UNROLLED for (int i = 0; i < WIDE; i++)
                    sums[i] = v_fma(v_load(in + i * step), weights[line * r.taps + tap], sums[i]);
            }
        UNROLLED for (int i = 0; i < WIDE; i++)
            v_store((real *)r.out + at + i * step,
                    v_epilogue_early(V_DTYPE, sums[i], &epilogue, at + i * step, 0, V_LANES));
    }
}

static void row_of_few_channels(const band *r) {
    const int64_t spill = V_LANES % r->filters != 0; /* the pixel that a vector reaches into */
    const int64_t start = r->start > r->before ? r->start : r->before;
    const int64_t padded_from = r->length + r->before - (r->taps - 1) * r->dilation;
    const int64_t stop = least(r->stop, padded_from) - spill;
    const int fits = r->stride == 1 && r->line_counts[0] * r->taps <= MOST_SPREAD_TAPS;
    if (!fits || stop - start < WIDE * (V_LANES / r->filters))
        return pixel_by_pixel(r, r->start, r->stop);
    pixels_side_by_side(r, start, stop);
    pixel_by_pixel(r, r->start, start);
    pixel_by_pixel(r, stop, r->stop);
}

static void band_of_few_channels(const band *all) {
    band r = *all;
    r.rows = 1;
    for (int64_t row = 0; row < all->rows; row++) {
        r.line_counts[0] = all->line_counts[row];
        row_of_few_channels(&r);
        r.lines += r.line_counts[0], r.out = (real *)r.out + r.row_stride;
        r.epilogue = grt_epilogue_at(&r.epilogue, r.row_stride, 0);
    }
}

/* X(source, taps, stride, whether its vectors are whole). The first that suits is used. */
#define EACH_DEPTHWISE(X) X(OWN, 3, 1, 1) X(OWN, 3, 2, 1) X(OWN, 5, 1, 1) X(OWN, 5, 2, 1) X(OWN, 7, 1, 1)
#define EACH_DEEP(X) X(SWAPPED, 3, 1, 1) X(EVERY, 3, 1, 1) X(EVERY, 3, 2, 1) X(EVERY, 3, 1, 0)
#define EACH_GENERAL(X) X(OWN, 0, 0, 1) X(SWAPPED, 0, 0, 1) X(EVERY, 0, 0, 0)
#if V_REAL_BYTES == 4
#define EACH_KIND(X) EACH_DEPTHWISE(X) EACH_DEEP(X) EACH_GENERAL(X)
#else
#define EACH_KIND(X) X(OWN, 3, 1, 1) X(OWN, 3, 2, 1) X(OWN, 0, 0, 1)
#endif

#define DEFINE_BAND(source, taps, stride, is_whole)                                         \
    TILE_FUNCTION void band_##source##_##taps##_##stride##_##is_whole(const band *r) {      \
        each_tile(source, taps, stride, r, is_whole ? V_LANES : least(r->filters, V_LANES)); \
    }
#define TRY_BAND(SOURCE, TAPS, STRIDE, is_whole)                                \
    if (r->source == SOURCE && (!is_whole || r->filters >= V_LANES) &&          \
        (!TAPS || (r->taps == TAPS && r->stride == STRIDE && r->dilation == 1))) \
        return band_##SOURCE##_##TAPS##_##STRIDE##_##is_whole(r);

EACH_KIND(DEFINE_BAND)

static void any_band(const band *r) {
    EACH_KIND(TRY_BAND)
    band_of_few_channels(r);
}

const grt_depthwise_table GRT_AT_LEVEL(grt_depthwise) = {any_band};
