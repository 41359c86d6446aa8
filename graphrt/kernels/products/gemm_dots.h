/* Products as dot products, with the vectors along the depth. This is for a `b` whose columns are
 * contiguous, when there are too few columns to fill a vector or too few rows to repay packing.
 * Both operands have the same dtype. */
#ifndef GRT_GEMM_DOTS_H
#define GRT_GEMM_DOTS_H

#include "gemm_passes.h"
#include "simd/exchange.h"

enum { MOST_DOTS = 12, LONGEST_SIDE = 8 };

#define EACH_DOT UNROLLED for (int i = 0; i < height; i++) UNROLLED for (int j = 0; j < width; j++)

V_INLINE void add_dots(int dtype, int height, int width, vreal *sums, const void *const *a,
                       const void *const *b, int64_t k, int64_t lanes) {
    vreal columns[LONGEST_SIDE];
    UNROLLED for (int j = 0; j < width; j++) columns[j] = v_load_at(dtype, b[j], k, lanes);
    EACH_DOT {
        vreal *sum = &sums[i * width + j];
        *sum = v_accumulate(*sum, v_load_at(dtype, a[i], k, lanes), columns[j]);
    }
}

/* The sum of the lanes of each of `count` vectors. Each step halves the vectors that are left. */
V_INLINE void sum_each(real *totals, const vreal *sums, int count) {
    UNROLLED for (int first = 0; first < count; first += V_LANES) {
        vreal left[V_LANES];
        UNROLLED for (int r = 0; r < V_LANES; r++) left[r] = first + r < count ? sums[first + r] : v_zero();
        UNROLLED for (int bit = 0; bit < __builtin_ctz(V_LANES); bit++)
            UNROLLED for (int r = 0; r < V_LANES; r++)
                if (r % (2 << bit) == 0 && first + r < count) {
                    v_exchange(&left[r], &left[r | 1 << bit], 1 << bit);
                    left[r] += left[r | 1 << bit];
                }
        v_store(totals + first, left[0]);
    }
}

/* One tile of one pass. Where it overhangs the block, it repeats the last row or column. */
V_INLINE void dot_tile(int dtype, int height, int width, const grt_product *p, pass at, int64_t row,
                       int64_t column) {
    const int64_t rest = at.length & (V_LANES - 1), whole = at.length - rest;
    const int64_t start = pass_start(p, at);
    const void *a[LONGEST_SIDE], *b[LONGEST_SIDE];
    vreal sums[MOST_DOTS];
    EACH_DOT sums[i * width + j] = v_zero();
    UNROLLED for (int j = 0; j < width; j++)
        b[j] = grt_element(dtype, p->b.data,
                           least(column + j, p->columns - 1) * p->b.column_stride + start);
    for (int64_t run = at.run; run < at.run + at.runs; run++) {
        UNROLLED for (int i = 0; i < height; i++)
            a[i] = grt_element(dtype, p->a[run * p->rows + least(row + i, p->rows - 1)],
                               p->a_offset + at.offset);
        for (int64_t k = 0; k < whole; k += V_LANES, KEEP(k))
            add_dots(dtype, height, width, sums, a, b, k, V_LANES);
        if (rest) add_dots(dtype, height, width, sums, a, b, whole, rest);
        UNROLLED for (int j = 0; j < width; j++) b[j] = grt_element(dtype, b[j], at.length);
    }
    real *c = p->c, totals[MOST_DOTS + V_LANES];
    sum_each(totals, sums, height * width);
    const real *before = start ? c : p->epilogue.before;
    EACH_DOT if (row + i < p->rows && column + j < p->columns) {
        const int64_t offset = (row + i) * p->c_stride + column + j;
        c[offset] = totals[i * width + j] + (before ? before[offset] : 0);
    }
}

V_INLINE void dot_tiles(int dtype, int height, int width, const grt_product *p, pass at) {
    for (int64_t row = 0; row < p->rows; row += height)
        for (int64_t column = 0; column < p->columns; column += width) {
            if (must_stop(p, height, width, at.runs * at.length)) return;
            dot_tile(dtype, height, width, p, at, row, column);
        }
}

#define DEFINE_DOTS(height, width)                                              \
    TILE_FUNCTION void dots_##height##x##width(const grt_product *p, pass at) { \
        V_WITH_STORED(p->b.dtype, dot_tiles(stored, height, width, p, at))      \
    }

DEFINE_DOTS(8, 1) DEFINE_DOTS(1, 8) DEFINE_DOTS(4, 2) DEFINE_DOTS(4, 3)

/* Of the epilogue, this only adds `before`. */
static void pass_dots(const grt_product *p, pass at) {
    if (p->columns == 1) dots_8x1(p, at);
    else if (p->rows == 1) dots_1x8(p, at);
    else if (p->columns == 2 || p->columns == 4) dots_4x2(p, at);
    else dots_4x3(p, at);
}

#endif
