/* Products as dot products, with the vectors along the depth. This is for a `b` whose columns are
 * contiguous, when there are too few columns to fill a vector or too few rows to repay packing. */
#ifndef GRT_GEMM_DOTS_H
#define GRT_GEMM_DOTS_H

#include "gemm.h"
#include "partial.h"

enum { DOTS = 8, DOT_SPAN = 4096 };

#define EACH_DOT UNROLLED for (int i = 0; i < height; i++) UNROLLED for (int j = 0; j < width; j++)

V_INLINE void add_dots(int height, int width, vfloat *sums, const float *const *a,
                       const float *const *b, int64_t k, int64_t count) {
    EACH_DOT sums[i * width + j] =
        v_fma(v_load_up_to(a[i] + k, count), v_load_up_to(b[j] + k, count), sums[i * width + j]);
}

/* One tile. Where it overhangs the block, it repeats the last row or column. */
V_INLINE void dot_tile(int height, int width, const grt_product *p, int64_t row, int64_t column) {
    const int64_t length = p->run_length;
    const float *a[DOTS], *b[DOTS];
    vfloat totals[DOTS] = {0};
    UNROLLED for (int j = 0; j < width; j++)
        b[j] = p->b.data + least(column + j, p->columns - 1) * p->b.column_stride;
    for (int64_t run = 0; run < p->runs; run++) {
        UNROLLED for (int i = 0; i < height; i++)
            a[i] = p->a[run * p->rows + least(row + i, p->rows - 1)] + p->a_offset;
        int64_t k = 0;
        for (; k + DOT_SPAN <= length; k += DOT_SPAN) { /* summed apart, to keep rounding small */
            vfloat sums[DOTS] = {0};
            for (int64_t at = k; at < k + DOT_SPAN; at += V_LANES)
                add_dots(height, width, sums, a, b, at, V_LANES);
            EACH_DOT totals[i * width + j] += sums[i * width + j];
        }
        for (; k + V_LANES <= length; k += V_LANES) add_dots(height, width, totals, a, b, k, V_LANES);
        if (k < length) add_dots(height, width, totals, a, b, k, length % V_LANES);
        UNROLLED for (int j = 0; j < width; j++) b[j] += length;
    }
    const float *before = p->finish.before;
    EACH_DOT if (row + i < p->rows && column + j < p->columns) {
        const int64_t at = (row + i) * p->c_stride + column + j;
        p->c[at] = v_sum(totals[i * width + j]) + (before ? before[at] : 0);
    }
}

V_INLINE void dot_tiles(int height, int width, const grt_product *p) {
    for (int64_t row = 0; row < p->rows; row += height)
        for (int64_t column = 0; column < p->columns; column += width)
            dot_tile(height, width, p, row, column);
}

/* c = a b + before. The other steps of the finish are left to the caller. */
static void multiply_by_dots(const grt_product *p) {
    if (p->columns == 1) dot_tiles(DOTS, 1, p);
    else if (p->rows == 1) dot_tiles(1, DOTS, p);
    else dot_tiles(DOTS / 2, 2, p);
}

#endif
