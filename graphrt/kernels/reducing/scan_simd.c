/* A lane holds a line, so rows are transposed a square at a time. Summing within a vector would
 * regroup the terms: totals of positive ones could then fall, and products overflow on the way. */
#include "scan_simd.h"

#include "simd/exchange.h"
#include "simd/stored.h"
#include "simd/vecmath.h"

enum { FEWEST_LINES = 3, ROWS_A_PASS = 8 < V_LANES ? 8 : V_LANES };

#define EACH_ROW(r) _Pragma("GCC unroll 16") for (int r = 0; r < V_LANES; r++)

/* A logarithm's total is value + log1p(rest), where `value` is the greatest term. */
typedef struct {
    vreal value, rest;
} totals;

static totals identity(const grt_scan *scan) {
    const vreal values[] = {v_set(scan->is_exclusive ? 0.0f : -0.0f), v_set(1), v_zero(),
                            (vreal)v_set_int(1), v_set(-INFINITY)};
    return (totals){values[scan->operation], v_zero()};
}

V_INLINE vreal step(int operation, int is_exclusive, totals *t, vreal x) {
    const totals before = *t;
    if (operation == GRT_SCAN_SUM) t->value += x;
    if (operation == GRT_SCAN_PROD) t->value *= x;
    if (operation == GRT_SCAN_INTEGER_SUM) t->value = (vreal)((vuint)t->value + (vuint)x);
    if (operation == GRT_SCAN_INTEGER_PROD) t->value = (vreal)((vuint)t->value * (vuint)x);
    if (operation == GRT_SCAN_LOGSUMEXP) {
        const vreal ratio = v_exp(v_select(x == t->value, v_zero(), -v_abs(x - t->value)));
        t->rest = v_select(x > t->value, (t->rest + 1) * ratio, t->rest + ratio);
        t->value = v_max(x, t->value);
    }
    const totals shown = is_exclusive ? before : *t;
    return operation == GRT_SCAN_LOGSUMEXP ? shown.value + v_log1p(shown.rest) : shown.value;
}

/* `count` steps, `stride` apart, of the first `lanes` lines. */
static void advance(const grt_scan *scan, totals *kept, real *out, const real *in, int64_t count,
                    int64_t stride, int64_t lanes) {
    const int is_exclusive = scan->is_exclusive;
    totals t = *kept;
    int64_t at = scan->is_reverse ? (count - 1) * stride : 0;
    stride = scan->is_reverse ? -stride : stride;
#define STEPS(operation)                                                                          \
    case operation:                                                                               \
        for (; count--; at += stride)                                                             \
            v_store_as(V_DTYPE, out + at,                                                         \
                       step(operation, is_exclusive, &t, v_load_as(V_DTYPE, in + at, lanes)), lanes); \
        break;
    switch (scan->operation) {
        STEPS(GRT_SCAN_SUM) STEPS(GRT_SCAN_PROD) STEPS(GRT_SCAN_INTEGER_SUM)
        STEPS(GRT_SCAN_INTEGER_PROD) STEPS(GRT_SCAN_LOGSUMEXP)
    }
    *kept = t;
}

/* Too few lines to fill a vector go one by one. False if they cannot. */
static int scan_singly(const grt_scan *scan, void *output, const void *input, int64_t count,
                       int64_t pitch, int64_t length, int64_t stride) {
    if (count >= FEWEST_LINES || scan->operation == GRT_SCAN_LOGSUMEXP) return 0;
    if (grt_itemsize(scan->dtype) < 4) return 0;
    const int is_exclusive = scan->is_exclusive;
    const int64_t first = scan->is_reverse ? (length - 1) * stride : 0;
    const vreal start = identity(scan).value;
    stride = scan->is_reverse ? -stride : stride;
#define LINES(operation, T, Vector, OP)                                          \
    case operation:                                                              \
        for (int64_t line = 0; line < count; line++) {                           \
            T total = ((Vector)start)[0];                                        \
            for (int64_t i = 0, at = first + line * pitch; i < length; i++, at += stride) { \
                const T next = total OP((const T *)input)[at];                   \
                ((T *)output)[at] = is_exclusive ? total : next, total = next;   \
            }                                                                    \
        }                                                                        \
        break;
    switch (scan->operation) {
        LINES(GRT_SCAN_SUM, real, vreal, +) LINES(GRT_SCAN_INTEGER_SUM, lane_uint, vuint, +)
        LINES(GRT_SCAN_PROD, real, vreal, *) LINES(GRT_SCAN_INTEGER_PROD, lane_uint, vuint, *)
    }
    return 1;
}

static void load_tile(vreal *tile, int dtype, const void *in, int64_t rows, int64_t pitch, int64_t lanes) {
    V_WITH_STORED(dtype, for (int64_t r = 0; r < rows; r++)
                             tile[r] = v_load_as(stored, grt_element(stored, in, r * pitch), lanes))
}

static void store_tile(const vreal *tile, int dtype, void *out, int64_t rows, int64_t pitch, int64_t lanes) {
    V_WITH_STORED(dtype, for (int64_t r = 0; r < rows; r++)
                             v_store_as(stored, grt_element(stored, out, r * pitch), tile[r], lanes))
}

static __attribute__((noinline)) void transpose(vreal *tile) {
    vreal rows[V_LANES];
    EACH_ROW(r) rows[r] = tile[r];
    v_transpose_square(rows);
    EACH_ROW(r) tile[r] = rows[r];
}

/* The part of a line that comes `done` elements after its start, and has up to `most`. */
V_INLINE int64_t next_part(const grt_scan *scan, int64_t length, int64_t done, int most, int64_t *at) {
    const int64_t count = length - done < most ? length - done : most;
    *at = scan->is_reverse ? length - done - count : done;
    return count;
}

static void rows(const grt_scan *scan, void *out, const void *in, int64_t count, int64_t length) {
    const int dtype = V_BY_DTYPE(grt_itemsize(scan->dtype) < 4 ? scan->dtype : V_DTYPE, V_DTYPE);
    const totals start = identity(scan);
    vreal tile[V_LANES] = {0};
    if (scan_singly(scan, out, in, count, length, length, 1)) return;
    for (int64_t row = 0; row < count; row += V_LANES) {
        const int64_t lines = count - row < V_LANES ? count - row : V_LANES;
        totals t = start;
        for (int64_t done = 0, at; done < length; done += V_LANES) {
            const int64_t steps = next_part(scan, length, done, V_LANES, &at);
            load_tile(tile, dtype, grt_element(dtype, in, row * length + at), lines, length, steps);
            transpose(tile);
            advance(scan, &t, (real *)tile, (real *)tile, steps, V_LANES, V_LANES);
            transpose(tile);
            store_tile(tile, dtype, grt_element(dtype, out, row * length + at), lines, length, steps);
        }
    }
}

static void columns(const grt_scan *scan, void *out, const void *in, int64_t count, int64_t length,
                    int64_t stride) {
    const int dtype = scan->dtype;
    totals all[GRT_SCAN_COLUMNS / V_LANES];
    vreal tile[ROWS_A_PASS];
    if (scan_singly(scan, out, in, count, 1, length, stride)) return;
    for (int64_t j = 0; j < count; j += V_LANES) all[j / V_LANES] = identity(scan);
    for (int64_t done = 0, row; done < length; done += ROWS_A_PASS) {
        const int64_t steps = next_part(scan, length, done, ROWS_A_PASS, &row);
        for (int64_t j = 0, at = row * stride; j < count; j += V_LANES, at += V_LANES) {
            totals *t = &all[j / V_LANES];
            if (grt_itemsize(dtype) >= 4) {
                advance(scan, t, (real *)out + at, (const real *)in + at, steps, stride, count - j);
                continue;
            }
            load_tile(tile, dtype, grt_element(dtype, in, at), steps, stride, count - j);
            advance(scan, t, (real *)tile, (real *)tile, steps, V_LANES, V_LANES);
            store_tile(tile, dtype, grt_element(dtype, out, at), steps, stride, count - j);
        }
    }
}

const grt_scan_table GRT_AT_LEVEL(grt_scans) = {rows, columns};
