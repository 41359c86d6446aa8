/* Sums and maxima of contiguous rows: of one long row, or of V_LANES short ones. */
#ifndef GRT_ROWS_H
#define GRT_ROWS_H

#include "vecmath.h"

/* The first `count` lanes of `v`, with `padding` after them. */
V_INLINE vreal v_first_or(vreal v, int count, real padding) {
    return v_select(v_lane_numbers() < (lane_int)count, v, v_set(padding));
}

V_INLINE real v_largest(vreal v) {
    for (int width = V_LANES / 2; width; width /= 2) v = v_max(v_swap_lanes(v, width), v);
    return v[0];
}

/* Set the double `total` to the sum of `term`, a formula in the vector `x` of `row` at `at`, of
 * which `lanes` are in the row. Vectors only ever add a few terms, so the error does not grow with
 * `count`. */
#define ROW_SUM(total, row, count, term)                                              \
    do {                                                                              \
        int64_t i = 0;                                                                \
        total = -0.0;                                                                 \
        do {                                                                          \
            int64_t stop = count - i > 64 * V_LANES ? i + 64 * V_LANES : count;       \
            vreal sums[4] = {v_set(-0.0f), v_set(-0.0f), v_set(-0.0f), v_set(-0.0f)}; \
            int lanes __attribute__((unused)) = V_LANES;                              \
            for (; i + 4 * V_LANES <= stop; i += 4 * V_LANES)                         \
                _Pragma("GCC unroll 4") for (int k = 0; k < 4; k++) {                 \
                    int64_t at = i + k * V_LANES;                                     \
                    vreal x = v_load(row + at);                                       \
                    sums[k] += term;                                                  \
                }                                                                     \
            for (; i + V_LANES <= stop; i += V_LANES) {                               \
                int64_t at = i;                                                       \
                vreal x = v_load(row + at);                                           \
                sums[0] += term;                                                      \
            }                                                                         \
            if (i < stop) {                                                           \
                int64_t at = i;                                                       \
                lanes = stop - i, i = stop;                                           \
                vreal x = v_load_first(row + at, lanes);                              \
                sums[1] += v_first_or(term, lanes, -0.0f);                            \
            }                                                                         \
            total += v_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));                \
        } while (i < count);                                                          \
    } while (0)

V_INLINE double row_sum(const real *row, int64_t count) {
    double total;
    ROW_SUM(total, row, count, x);
    return total;
}

/* The greatest of sign * x, for a sign of 1 or -1. NaN is passed over, and noted in `has_nan`. */
V_INLINE real row_peak(const real *row, int64_t count, real sign, int *has_nan) {
    vreal even = v_set(-INFINITY), odd = even;
    vint nan = {0};
    int64_t i = 0;
    for (; i + 2 * V_LANES <= count; i += 2 * V_LANES) {
        vreal a = sign * v_load(row + i), b = sign * v_load(row + i + V_LANES);
        even = v_max(a, even), odd = v_max(b, odd);
        nan |= (a != a) | (b != b);
    }
    for (; i < count; i += V_LANES) {
        int lanes = count - i < V_LANES ? count - i : V_LANES;
        vreal a = v_first_or(sign * v_load_first(row + i, lanes), lanes, -INFINITY);
        even = v_max(a, even);
        nan |= a != a;
    }
    if (has_nan) *has_nan = v_any(nan);
    return v_largest(v_max(even, odd));
}

enum { SHORT_ROW = 32 * V_LANES };

V_INLINE vreal v_add(vreal a, vreal b) { return a + b; }

/* Set lane r of `result` to the `combine` of `term` over row r, for `rows` rows (1 to V_LANES) of
 * `width`, `pitch` apart. `term` is a formula in r and in the vector `x` of that row at `at`.
 * The rows' partial results are transposed as they are combined, so no lane is idle. */
#define FOLD_ROWS(result, in, pitch, rows, width, combine, identity, term) \
    do {                                                                   \
        vreal parts[V_LANES];                                              \
        const real *starts[V_LANES];                                       \
        int64_t at = (width - 1) & -V_LANES;                               \
        EACH_LANE(r) {                                                     \
            starts[r] = in + (r < rows ? r : 0) * pitch;                   \
            vreal x = v_load_first(starts[r] + at, width - at);            \
            parts[r] = v_first_or(term, width - at, identity);             \
        }                                                                  \
        while ((at -= V_LANES) >= 0) EACH_LANE(r) {                        \
            vreal x = v_load(starts[r] + at);                              \
            parts[r] = combine(term, parts[r]);                            \
        }                                                                  \
        FOLD_PAIRS(8, combine) FOLD_PAIRS(4, combine)                      \
        FOLD_PAIRS(2, combine) FOLD_PAIRS(1, combine)                      \
        result = parts[0];                                                 \
    } while (0)
#define FOLD_PAIRS(half, combine)                                           \
    _Pragma("GCC unroll 8") for (int r = 0; r < half % V_LANES; r++) {      \
        vint is_upper = (v_lane_numbers() & half) != 0;                     \
        vreal lower = parts[r], upper = parts[r + half % V_LANES];          \
        vreal other = v_swap_lanes(v_select(is_upper, lower, upper), half); \
        parts[r] = combine(other, v_select(is_upper, upper, lower));        \
    }
#define EACH_LANE(r) _Pragma("GCC unroll 16") for (int r = 0; r < V_LANES; r++)

V_INLINE vreal short_sums(const real *in, int64_t pitch, int64_t rows, int64_t width) {
    vreal sums;
    FOLD_ROWS(sums, in, pitch, rows, width, v_add, -0.0f, x);
    return sums;
}

/* As `row_peak`. */
V_INLINE vreal short_peaks(const real *in, int64_t pitch, int64_t rows, int64_t width,
                            real sign) {
    vreal peaks, lowest = v_set(-INFINITY);
    FOLD_ROWS(peaks, in, pitch, rows, width, v_max, -INFINITY, v_max(sign * x, lowest));
    return peaks;
}

#endif
