/* Some outputs of a tile, summed term by term from the filter as it was given. The order of each
 * sum is fixed, whichever other outputs and filters are computed with it. */
#ifndef GRT_WINOGRAD_DIRECT_H
#define GRT_WINOGRAD_DIRECT_H

#include "simd/partial.h"
#include "winograd_simd.h"

enum { GROUP = 4, BREADTH = V_REGISTERS >= 32 ? 4 : 2 }; /* outputs, and vectors of filters */
enum { MOST_TERMS = 24 };                                /* of a sparse window */

V_INLINE const float *pixel_at(const grt_winograd_tile *t, int output, int tap) {
    return t->pixels[(output / 4 + tap / 3) * (t->side + 2) + output % 4 + tap % 3];
}

V_INLINE void store_output(const grt_winograd_tile *t, int output, vfloat sum, int64_t column,
                           int64_t lanes) {
    const int64_t at = output / 4 * t->row_stride + output % 4 * t->filters + column;
    v_store_up_to(t->out + at, v_epilogue_early(V_DTYPE, sum, &t->epilogue, at, column, lanes), lanes);
}

/* `count` of the GROUP `outputs`, by `vectors` from `column` on. Only a lone vector may be short. */
V_INLINE void sum_group(const grt_winograd_tile *t, const float *filter, const int *outputs,
                        int count, int vectors, int64_t column, int64_t lanes) {
#define EACH_SUM UNROLLED for (int i = 0; i < GROUP; i++) UNROLLED for (int j = 0; j < vectors; j++)
    const int64_t channels = t->channels, stride = t->filters;
    vfloat totals[GROUP][BREADTH], sums[GROUP][BREADTH], weights[BREADTH];
    const float *pixels[GROUP];
    EACH_SUM totals[i][j] = v_zero();
    filter += column;
    for (int tap = 0; tap < 9; tap++) {
        UNROLLED for (int i = 0; i < GROUP; i++)
            pixels[i] = pixel_at(t, outputs[i < count ? i : 0], tap);
        EACH_SUM sums[i][j] = v_zero();
        for (int64_t k = 0; k < channels; k++, filter += stride) {
            UNROLLED for (int j = 0; j < vectors; j++)
                weights[j] = v_load_up_to(filter + j * V_LANES, lanes);
            EACH_SUM sums[i][j] = v_accumulate(sums[i][j], v_set(pixels[i][k]), weights[j]);
        }
        EACH_SUM if (pixels[i] != t->absent) totals[i][j] += sums[i][j];
    }
    EACH_SUM if (i < count) store_output(t, outputs[i], totals[i][j], column + j * V_LANES, lanes);
#undef EACH_SUM
}

TILE_FUNCTION void sum_outputs(const grt_winograd_tile *t, const float *filter, const int *outputs,
                               int count) {
    int64_t column = 0;
    for (; column + BREADTH * V_LANES <= t->columns; column += BREADTH * V_LANES)
        for (int i = 0; i < count; i += GROUP)
            sum_group(t, filter, outputs + i, count - i, BREADTH, column, V_LANES);
    for (; column + 2 * V_LANES <= t->columns; column += 2 * V_LANES)
        for (int i = 0; i < count; i += GROUP)
            sum_group(t, filter, outputs + i, count - i, 2, column, V_LANES);
    for (; column < t->columns; column += V_LANES)
        for (int i = 0; i < count; i += GROUP)
            sum_group(t, filter, outputs + i, count - i, 1, column, t->columns - column);
}

/* Sum one output from its window's few values that are not zero. Returns 0 if there are many. */
static int sum_sparse(const grt_winograd_tile *t, const float *filter, int output) {
    const int64_t channels = t->channels;
    float values[MOST_TERMS + V_LANES];
    int64_t rows[MOST_TERMS + V_LANES], count = 0;
    for (int tap = 0; tap < 9; tap++) {
        const float *pixel = pixel_at(t, output, tap);
        for (int64_t c = 0; c < channels; c += V_LANES) {
            if (!v_any(v_load_up_to(pixel + c, channels - c) != 0)) continue;
            for (int64_t k = c; k < least(c + V_LANES, channels); k++) {
                values[count] = pixel[k], rows[count] = tap * channels + k;
                count += pixel[k] != 0;
            }
            if (count > MOST_TERMS) return 0;
        }
    }
    for (int64_t j = 0; j < t->columns; j += V_LANES) {
        vfloat sum = v_zero();
        for (int64_t i = 0; i < count; i++)
            sum = v_fma(v_set(values[i]),
                        v_load_up_to(filter + rows[i] * t->filters + j, t->columns - j), sum);
        store_output(t, output, sum, j, t->columns - j);
    }
    return 1;
}

static void direct(const grt_winograd_tile *t, grt_winograd_doubts doubts, const float *filter) {
    int outputs[16], count = 0;
    for (int output = 0; output < 16; output++) {
        if (!(doubts >> output & 1) || output / 4 >= t->height || output % 4 >= t->width) continue;
        if (!(t->may_skip_zeros && sum_sparse(t, filter, output))) outputs[count++] = output;
    }
    if (count) sum_outputs(t, filter, outputs, count);
}

#endif
