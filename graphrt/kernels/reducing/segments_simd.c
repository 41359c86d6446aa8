/* Entries are read a batch at a time, and those of the owned segments listed. Totals stay in registers
 * while the segment stays the same, so one loop serves sorted ids and scattered ones. */
#include "segments_simd.h"

#include "simd/exchange.h"
#include "simd/stored.h"
#include "simd/vecmath.h"

enum { BATCH = 512, VECTORS = 4, TILE = VECTORS * V_LANES, AHEAD = 12, FEW_COLUMNS = 4, WIDE_BATCH = 32 };

#define EACH_VECTOR(v) _Pragma("GCC unroll 4") for (int v = 0; v < VECTORS; v++)

/* For each i that is `listed`, entry `start + i` takes row sources[i] to the owned segment number
 * targets[i]. */
typedef struct {
    int64_t start, sources[BATCH];
    lane_int targets[BATCH];
    int32_t listed[BATCH + AHEAD];
} batch;

V_INLINE int is_integer(const grt_segments *s) { return s->dtype == GRT_INT32 || s->dtype == GRT_INT64; }

/* Row-major positions, which are below 2^31, and their range. Outside the limits a lone index stays
 * as it is, and others give -1. */
static void read_indices(const grt_indices *indices, int64_t start, int count, int64_t *restrict out,
                         int64_t range[2]) {
    const int64_t stride = indices->stride;
#define RANGE(T, values)                                                                          \
    T least = values[0], most = least;                                                            \
    for (int i = 0; i < count; i++) {                                                             \
        const T index = out[i] = values[i];                                                       \
        least = index < least ? index : least, most = index > most ? index : most;                \
    }                                                                                             \
    range[0] = least, range[1] = most;
#define RANGE_OF_GIVEN(T) RANGE(T, ((const T *)indices->data + start))
    if (stride == 1) {
        if (indices->itemsize == 4) { RANGE_OF_GIVEN(int32_t) } else { RANGE_OF_GIVEN(int64_t) }
        return;
    }
    memset(out, 0, count * sizeof *out);
    for (int axis = 0; axis < indices->depth; axis++) {
        const int64_t limit = indices->limits[axis];
#define READ(T, stride)                                                                           \
    for (int i = 0; i < count; i++) {                                                             \
        const uint64_t index = ((const T *)indices->data)[(start + i) * stride + axis];           \
        const int64_t position = (uint64_t)(uint32_t)out[i] * (uint32_t)limit + index;            \
        out[i] = (out[i] < 0) | (index >= (uint64_t)limit) ? -1 : position;                       \
    }
#define READ_BY(stride) \
    if (indices->itemsize == 4) { READ(int32_t, stride) } else { READ(int64_t, stride) }
        if (stride == 2) { READ_BY(2) } else { READ_BY(stride) } /* pairs are read as vectors */
    }
    RANGE(int64_t, out)
}

V_INLINE vreal combined(const grt_segments *s, int is_sum, vreal total, vreal x) {
    if (is_sum) return total + x;
    if (s->operation == GRT_PROD) return total * x;
    if (s->start == GRT_FROM_RESULT) return s->operation == GRT_MAX ? v_max(x, total) : v_min(x, total);
    return s->operation == GRT_MAX ? v_maximum(total, x) : v_minimum(total, x);
}

/* Up to TILE columns of the listed entries. */
V_INLINE void combine_tile(grt_segments s, int dtype, int is_sum, const batch *b, const int32_t *listed,
                           int count, real *totals, int64_t column, int64_t columns) {
    const char *rows = grt_element(dtype, s.rows, column);
    const int64_t row_bytes = s.width * grt_itemsize(dtype);
    vreal weight = v_set(s.operation == GRT_SUBTRACT ? -1 : 1), held[VECTORS];
#define PREFETCH(start, dtype)                                       \
    for (int at = 0; at < TILE * grt_itemsize(dtype); at += 64)      \
        if (at < columns * grt_itemsize(dtype)) __builtin_prefetch((const char *)(start) + at);
#define EACH_PART EACH_VECTOR(v) if (v * V_LANES < columns)
#define PART(dtype, data) v_load_as(dtype, grt_element(dtype, data, v * V_LANES), columns - v * V_LANES)
    for (int n = 0; n < count;) {
        const int64_t target = b->targets[listed[n]];
        real *total = totals + target * s.width + column;
        PREFETCH(totals + b->targets[listed[n + AHEAD]] * s.width + column, V_DTYPE)
        EACH_VECTOR(v) held[v] = v * V_LANES < columns ? PART(V_DTYPE, total) : v_zero();
        do {
            const int i = listed[n];
            const char *row = rows + b->sources[i] * row_bytes;
            PREFETCH(rows + b->sources[listed[n + AHEAD]] * row_bytes, dtype)
            if (s.has_wide_weights) {
                const char *weights = grt_element(dtype, s.weights, (b->start + i) * s.width + column);
                EACH_PART held[v] = combined(&s, is_sum, held[v], PART(dtype, row) * PART(dtype, weights));
                continue;
            }
            if (s.weights) weight = v_set(load_one(dtype, s.weights, b->start + i));
            EACH_PART held[v] = combined(&s, is_sum, held[v], PART(dtype, row) * weight);
        } while (++n < count && b->targets[listed[n]] == target);
        EACH_PART v_store_as(V_DTYPE, total + v * V_LANES, held[v], columns - v * V_LANES);
    }
}

static __attribute__((noinline)) void combine_vectors(const grt_segments *s, const batch *b, int count,
                                                      real *totals) {
    const int most = s->width > 4 * TILE ? WIDE_BATCH : BATCH; /* so that wide rows are read as streams */
    for (int done = 0; done < count; done += most)
        for (int64_t column = 0; column < s->width; column += TILE) {
            const int some = count - done < most ? count - done : most;
            const int64_t columns = s->width - column < TILE ? s->width - column : TILE;
#define TILE_OF(dtype, is_sum, columns) \
    combine_tile(*s, dtype, is_sum, b, b->listed + done, some, totals, column, columns)
            V_WITH_STORED(s->dtype, s->operation >= GRT_PROD ? TILE_OF(stored, 0, columns)
                                    : columns == TILE        ? TILE_OF(stored, 1, TILE)
                                                             : TILE_OF(stored, 1, columns))
        }
}

static void combine_integers(const grt_segments *s, const batch *b, int count, lane_int *totals) {
    const int64_t width = s->width;
#define INTEGERS(formula)                                                             \
    for (int n = 0; n < count; n++) {                                                 \
        const lane_int *restrict x = (const lane_int *)s->rows + b->sources[b->listed[n]] * width; \
        lane_int *restrict total = totals + b->targets[b->listed[n]] * width; \
        for (int64_t j = 0; j < width; j++) total[j] = formula;                       \
    }
    switch (s->operation) {
    default: INTEGERS((lane_uint)total[j] + x[j]) break;
    case GRT_SUBTRACT: INTEGERS((lane_uint)total[j] - x[j]) break;
    case GRT_PROD: INTEGERS((lane_uint)total[j] * x[j]) break;
    case GRT_MAX: INTEGERS(x[j] > total[j] ? x[j] : total[j]) break;
    case GRT_MIN: INTEGERS(x[j] < total[j] ? x[j] : total[j])
    }
}

/* Rows too short for vectors. */
static __attribute__((noinline)) void combine_singles(const grt_segments *s, const batch *b, int count,
                                                      real *totals) {
    const real *rows = (const real *)s->rows, *weights = (const real *)s->weights;
    const real sign = s->operation == GRT_SUBTRACT ? -1 : 1;
    const int keeps_nan = s->start != GRT_FROM_RESULT;
    const int64_t width = s->width;
    if (!width) return;
#define TERM(n, width) \
    (rows[b->sources[b->listed[n]] * width + j] * (weights ? weights[b->start + b->listed[n]] : sign))
#define SCATTERED(width, formula)                                         \
    for (int n = 0; n < count; n++)                                       \
        for (int64_t j = 0; j < width; j++) {                             \
            real *place = totals + b->targets[b->listed[n]] * width + j;  \
            const real total = *place, x = TERM(n, width);                \
            *place = formula;                                             \
        }
#define SINGLES(formula)                                                  \
    if (width > 1) { SCATTERED(width, formula) }                          \
    else if (s->start != GRT_FROM_FIRST) { SCATTERED(1, formula) }        \
    else for (int n = 0, j = 0; n < count;) {                             \
        const lane_int target = b->targets[b->listed[n]];                 \
        real total = totals[target];                                      \
        do {                                                              \
            const real x = TERM(n, 1);                                    \
            total = formula;                                              \
        } while (++n < count && b->targets[b->listed[n]] == target);      \
        totals[target] = total;                                           \
    }
    switch (s->operation) {
    default: SINGLES(total + x) break;
    case GRT_PROD: SINGLES(total * x) break;
    case GRT_MAX: SINGLES(x != x && keeps_nan ? x : x > total ? x : total) break;
    case GRT_MIN: SINGLES(x != x && keeps_nan ? x : x < total ? x : total)
    }
}

/* Entry by entry into the stored result: assignments, and updates of narrow floats. */
static void combine_stored(const grt_segments *s, const batch *b, int count, char *out) {
    const int64_t width = s->width, bytes = width * s->itemsize;
    const real sign = s->operation == GRT_SUBTRACT ? -1 : 1;
    for (int n = 0; n < count; n++) {
        const char *row = s->rows + b->sources[b->listed[n]] * bytes;
        char *total = out + b->targets[b->listed[n]] * bytes;
        if (s->operation == GRT_ASSIGN) {
            if (bytes == 4) memcpy(total, row, 4);
            else if (bytes == 8) memcpy(total, row, 8);
            else memcpy(total, row, bytes);
            continue;
        }
        for (int64_t j = 0, at = 0; j < width; j += V_LANES, at += V_LANES * s->itemsize) {
            const vreal x = v_load_as(s->dtype, row + at, width - j) * sign;
            const vreal old = v_load_as(s->dtype, total + at, width - j);
            v_store_as(s->dtype, total + at, combined(s, s->operation < GRT_PROD, old, x), width - j);
        }
    }
}

static void start_totals(const grt_segments *s, lane_int *totals, int64_t count) {
    const real far = s->start == GRT_FROM_FIRST ? INFINITY : s->greatest;
    const lane_int most = V_BY_DTYPE(INT32_MAX, INT64_MAX);
    const int is_max = s->operation == GRT_MAX, is_extreme = is_max || s->operation == GRT_MIN;
    const real neutral = s->operation == GRT_PROD ? 1 : s->bag ? -0.0f : 0.0f;
    vint start = (vint)v_set(is_extreme ? (is_max ? -far : far) : neutral);
    if (is_integer(s)) start = v_set_int(is_extreme ? (is_max ? ~most : most) : s->operation == GRT_PROD);
    for (int64_t i = 0; i < count; i += V_LANES) v_store_as(V_DTYPE, totals + i, (vreal)start, count - i);
}

static void finish_totals(const grt_segments *s, real *totals, const int64_t *counts, int64_t segments) {
    const int64_t width = s->width;
    for (int64_t n = 0; n < segments; n++, totals += width) {
        if (!counts[n]) memset(totals, 0, width * sizeof(real));
        if (!counts[n] || s->operation > GRT_SQRTN) continue;
        const real divisor = s->operation == GRT_MEAN ? counts[n] : __builtin_sqrt(counts[n]);
        for (int64_t j = 0; j < width; j += V_LANES)
            v_store_as(V_DTYPE, totals + j, v_load_as(V_DTYPE, totals + j, width - j) / divisor, width - j);
    }
}

/* Lists those of `size` entries that go to the owned segments. Gives their number, or -1. */
static __attribute__((noinline)) int read_batch(const grt_segments *s, grt_segment_share share, int size,
                                                batch *b) {
    const int64_t start = b->start, first = share.first, owned = share.last - first;
    int64_t ids[BATCH], range[2], segments = 1;
    int count = 0;
    if (s->picks.data) {
        read_indices(&s->picks, start, size, b->sources, range);
        if (range[0] < 0 || range[1] >= s->picks.limits[0]) return -1;
    } else {
        for (int i = 0; i < size; i++) b->sources[i] = start + i;
    }
    if (s->bag) {
        for (int64_t i = 0, id = start / s->bag; i < size; id++)
            for (const int64_t stop = (id + 1) * s->bag - start; i < size && i < stop; i++) ids[i] = id;
        range[0] = ids[0], range[1] = ids[size - 1];
    } else {
        read_indices(&s->ids, start, size, ids, range);
        for (int axis = 0; axis < s->ids.depth; axis++) segments *= s->ids.limits[axis];
        if ((range[0] < 0 && !s->skips_below) || (range[1] >= segments && !s->skips_above)) return -1;
    }
    if (range[1] < first || range[0] >= share.last || !owned) return 0;
    for (int i = 0; i < size; i++) {
        const uint64_t target = (uint64_t)ids[i] - first;
        b->targets[i] = target < (uint64_t)owned ? (int64_t)target : owned;
    }
    if (range[0] >= first && range[1] < share.last)
        for (; count < size; count++) b->listed[count] = count;
    else
        for (int at = 0; at < size; at += 64)
            for (uint64_t bits = v_bits_at_most(b->targets + at, size - at, owned - 1); bits; bits &= bits - 1)
                b->listed[count++] = at + __builtin_ctzll(bits);
    memset(b->listed + count, 0, AHEAD * sizeof *b->listed);
    return count;
}

static int reduce(const grt_segments *s, grt_segment_share share, char *out, int64_t *counts, void *wide,
                  grt_watch *watch) {
    const int64_t segments = share.last - share.first;
    const int is_narrow = s->itemsize < V_REAL_BYTES, is_update = s->start == GRT_FROM_RESULT;
    const int is_counted = grt_counts_entries(s);
    void *const own = segments ? out + share.first * s->width * s->itemsize : NULL;
    void *const totals = is_narrow ? wide : own;
    batch b;
    if (!is_update) start_totals(s, totals, segments * s->width);
    if (is_counted) memset(counts, 0, segments * sizeof *counts);
    for (b.start = share.start; b.start < share.stop; b.start += BATCH) {
        const int size = share.stop - b.start < BATCH ? share.stop - b.start : BATCH;
        const int count = read_batch(s, share, size, &b);
        if (count < 0 || grt_must_stop(watch, size + count * s->width / 2)) return 1;
        for (int n = 0; is_counted && n < count; n++) counts[b.targets[b.listed[n]]]++;
        if (s->operation == GRT_ASSIGN || (is_narrow && is_update)) combine_stored(s, &b, count, own);
        else if (is_integer(s)) combine_integers(s, &b, count, totals);
        else if (is_narrow || s->width > FEW_COLUMNS || s->has_wide_weights)
            combine_vectors(s, &b, count, totals);
        else combine_singles(s, &b, count, totals);
    }
    if (is_counted) finish_totals(s, totals, counts, segments);
    if (is_narrow && !is_update) narrow_row(s->dtype, own, totals, segments * s->width);
    return 0;
}

const grt_segments_table GRT_AT_LEVEL(grt_segmenting) = {reduce};
