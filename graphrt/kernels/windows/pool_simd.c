/* Everything is one primitive, `reduce`, over a contiguous run of elements. A run is one pixel's
 * channels or, where that would waste lanes, a whole row of pixels. Narrow images are widened as
 * a window's rows are reduced, and the rest is done in scratch. */
#include "pool_simd.h"

#include "simd/stored.h"

enum { FEWEST_PIXELS = 4 * V_LANES }; /* between looks at the watch, so that blocks are full */

/* The elements of a window, relative to its first. */
typedef struct {
    int64_t rows, row_step, columns, column_step;
    int dtype;
    real lowest;
} window;

enum { AVERAGE, MAXIMUM, MAXIMUM_FROM_NAN };

V_INLINE int kind_of(const grt_pool *pool) {
    return pool->is_average ? AVERAGE : pool->lowest == pool->lowest ? MAXIMUM : MAXIMUM_FROM_NAN;
}

V_INLINE vreal combine(int kind, vreal total, vreal value) {
    if (kind == AVERAGE) return total + value;
    if (kind == MAXIMUM) return v_max(value, total);
    return v_select(value == value, v_max(total, value), total);
}

/* `vectors` whole vectors or, if `lanes` is not 0, that much of one. */
V_INLINE void reduce_block(const void *x, real *out, window w, real divisor, int kind,
                           int vectors, int lanes) {
    vreal totals[4];
    for (int i = 0; i < vectors; i++) totals[i] = v_set(kind == AVERAGE ? 0 : w.lowest);
    for (int64_t r = 0; r < w.rows; r++, x = grt_element(w.dtype, x, w.row_step)) {
        const void *pixel = x;
        for (int64_t c = 0; c < w.columns; c++, pixel = grt_element(w.dtype, pixel, w.column_step)) {
            for (int i = 0; i < vectors; i++) {
                const void *at = grt_element(w.dtype, pixel, i * V_LANES);
                vreal value = v_load_as(w.dtype, at, lanes ? lanes & (V_LANES - 1) : V_LANES);
                totals[i] = combine(kind, totals[i], value);
            }
        }
    }
    for (int i = 0; i < vectors; i++) {
        if (kind == AVERAGE && divisor != 1) totals[i] /= divisor;
        if (lanes) v_store_first(out, totals[i], lanes);
        else v_store(out + i * V_LANES, totals[i]);
    }
}

/* The last block of a run overlaps the one before it. */
V_INLINE void reduce_blocks(const void *x, real *out, int64_t count, window w, real divisor,
                            int kind, int vectors) {
    for (int64_t i = 0, last = count - vectors * V_LANES;; i += vectors * V_LANES) {
        if (i > last) i = last;
        reduce_block(grt_element(w.dtype, x, i), out + i, w, divisor, kind, vectors, 0);
        if (i == last) return;
    }
}

/* `pixels` runs of `count` elements, which lie `step` apart in `x` and together in `out`. */
V_INLINE void reduce_as(const void *x, real *out, int64_t pixels, int64_t step, int64_t count,
                        window w, real divisor, int kind) {
#define EACH_PIXEL for (int64_t p = 0; p < pixels; p++, x = grt_element(w.dtype, x, step), out += count)
    int64_t vectors = count / V_LANES;
    if (vectors >= 4) EACH_PIXEL reduce_blocks(x, out, count, w, divisor, kind, 4);
    else if (vectors >= 2) EACH_PIXEL reduce_blocks(x, out, count, w, divisor, kind, 2);
    else if (vectors == 1) EACH_PIXEL reduce_blocks(x, out, count, w, divisor, kind, 1);
    else if (count > 0) EACH_PIXEL reduce_block(x, out, w, divisor, kind, 1, count);
}

static void reduce(const real *x, real *out, int64_t pixels, int64_t step, int64_t count,
                   window w, real divisor, int kind) {
    w.dtype = V_DTYPE;
    if (kind == AVERAGE) reduce_as(x, out, pixels, step, count, w, divisor, AVERAGE);
    else if (kind == MAXIMUM) reduce_as(x, out, pixels, step, count, w, divisor, MAXIMUM);
    else reduce_as(x, out, pixels, step, count, w, divisor, MAXIMUM_FROM_NAN);
}

static void reduce_rows(const void *x, real *out, int64_t count, window w, int kind) {
    V_WITH_STORED(w.dtype, w.dtype = stored;
                  if (is_narrow(stored)) reduce_as(x, out, 1, 0, count, w, 1, kind);
                  else reduce(x, out, 1, 0, count, w, 1, kind))
}

/* Keeps every `stride`th pixel. */
V_INLINE void thin(const real *restrict x, real *restrict out, int64_t pixels, int64_t stride,
                   int channels) {
    for (int64_t p = 0; p < pixels; p++)
        memcpy(out + p * channels, x + p * stride * channels, channels * sizeof(real));
}

/* Pixels whose windows are whole. */
static void reduce_interior(const grt_pool *pool, const real *x, real *out, int64_t pixels,
                            window w, real divisor, real *scratch) {
    int64_t channels = pool->channels, stride = pool->x.stride;
    if (stride == 1) return reduce(x, out, 1, 0, pixels * channels, w, divisor, kind_of(pool));
    if (channels > 4 || stride > 4)
        return reduce(x, out, pixels, stride * channels, channels, w, divisor, kind_of(pool));
    int64_t count = ((pixels - 1) * stride + 1) * channels;
    reduce(x, scratch, 1, 0, count, w, divisor, kind_of(pool));
    if (channels == 1 && stride == 2) thin(scratch, out, pixels, 2, 1);
    else if (channels == 1) thin(scratch, out, pixels, stride, 1);
    else if (channels == 2) thin(scratch, out, pixels, stride, 2);
    else if (channels == 3) thin(scratch, out, pixels, stride, 3);
    else thin(scratch, out, pixels, stride, 4);
}

/* Whether reducing the window's rows first, over the whole width, is less work. */
static int is_separated(const grt_pool *pool, int64_t rows) {
    int64_t size = pool->x.size, stride = pool->x.stride;
    if (is_narrow(pool->dtype)) return 1;
    if (rows == 1 || size == 1) return 0;
    return pool->channels < V_LANES || rows * size > (rows + 2) * stride + size;
}

static void pool_row(const grt_pool *pool, const void *image, int64_t y, void *result,
                     void *memory, grt_watch *watch) {
    const grt_pool_axis *across = &pool->x;
    int64_t channels = pool->channels, row_size = across->length * channels;
    const grt_overlap slices = grt_overlap_at(&pool->z, y / pool->y.count);
    const grt_overlap rows = grt_overlap_at(&pool->y, y % pool->y.count);
    const int64_t slice_size = pool->y.length * row_size;
    real *scratch = memory, *out = is_narrow(pool->dtype) ? scratch + 2 * row_size : result;
    const void *x = grt_element(pool->dtype, image, slices.start * slice_size + rows.start * row_size);
    window w = {rows.count, row_size, 1, channels, pool->dtype, pool->lowest};
    if (slices.count > 1 || is_separated(pool, rows.count)) {
        const window all = {slices.count, slice_size, rows.count, row_size, w.dtype, w.lowest};
        if (grt_must_stop(watch, slices.count * rows.count * row_size / V_LANES)) return;
        reduce_rows(x, scratch + row_size, row_size, all, kind_of(pool));
        x = scratch + row_size;
        w.rows = 1;
    }
    for (int64_t at = 0, pixels; at < across->count; at += pixels) {
        grt_overlap columns = grt_overlap_at(across, at);
        const real *first = (const real *)x + columns.start * channels;
        real divisor = slices.count * rows.count * columns.count;
        w.columns = columns.count;
        const int64_t cycles = w.rows * w.columns * (1 + channels / V_LANES); /* for each pixel */
        if (grt_must_stop(watch, cycles)) return;
        if (columns.count == across->size) {
            pixels = (across->length - across->size - columns.start) / across->stride + 1;
            if (watch && pixels > FEWEST_PIXELS + GRT_WATCH_CYCLES / cycles)
                pixels = FEWEST_PIXELS + GRT_WATCH_CYCLES / cycles;
            if (grt_must_stop(watch, pixels * cycles)) return;
            reduce_interior(pool, first, out + at * channels, pixels, w, divisor, scratch);
        } else {
            pixels = 1;
            reduce(first, out + at * channels, 1, 0, channels, w, divisor, kind_of(pool));
        }
    }
    if (is_narrow(pool->dtype)) narrow_row(pool->dtype, result, out, across->count * channels);
}

const grt_pool_table GRT_AT_LEVEL(grt_pooling) = {pool_row};
