/* Some outputs of a tile, summed term by term from the packed filter. The order of each sum is
 * fixed, whichever other outputs and filters are computed with it. */
#ifndef GRT_WINOGRAD_DIRECT_H
#define GRT_WINOGRAD_DIRECT_H

#include "tiles.h"
#include "winograd_simd.h"

enum { SUMS = 8 };        /* outputs, times vectors of filters */
enum { MOST_TERMS = 24 }; /* of a sparse window */
enum { FEWEST_SPARSE_CHANNELS = 17 }; /* that repay looking for those */

/* Taps are counted through the filter's slices. */
V_INLINE const float *pixel_at(const grt_winograd_tile *t, int output, int64_t tap) {
    const int64_t row = tap / 9 * (t->side + 2) + output / 4 + tap % 9 / 3;
    return t->pixels[row * (t->side + 2) + output % 4 + tap % 3];
}

/* Where a panel has the weights of one tap and channel. */
V_INLINE int64_t weights_at(const grt_winograd_tile *t, int64_t tap, int64_t channel) {
    return ((tap / 9 * t->channels + channel) * 9 + tap % 9) * PANEL;
}

V_INLINE const float *column_at(const grt_winograd_tile *t, const float *taps, int64_t column) {
    return taps + column / PANEL * weights_at(t, 9 * t->slices, 0) + column % PANEL;
}

static void store_output(const grt_winograd_tile *t, int output, vfloat sum, int64_t column) {
    const int64_t at = output / 4 * t->row_stride + output % 4 * t->pixel_stride + column;
    const int64_t lanes = t->columns - column;
    if (lanes <= 0) return;
    v_store_up_to(t->out + at, v_epilogue_early(V_DTYPE, sum, &t->epilogue, at, column, lanes), lanes);
}

/* Up to `count` of the `outputs`, by so many `vectors` of the panel at `column`. */
V_INLINE void sum_group(int vectors, const grt_winograd_tile *t, const float *taps,
                        const int *outputs, int count, int64_t column) {
#define EACH_OUTPUT UNROLLED for (int i = 0; i < SUMS / vectors; i++)
#define EACH_SUM EACH_OUTPUT UNROLLED for (int j = 0; j < vectors; j++)
    const int64_t channels = t->channels;
    vfloat totals[SUMS][2], sums[SUMS][2];
    const float *pixels[SUMS];
    EACH_SUM totals[i][j] = v_zero();
    for (int64_t tap = 0; tap < 9 * t->slices; tap++) {
        const float *filter = column_at(t, taps, column) + weights_at(t, tap, 0);
        EACH_OUTPUT pixels[i] = pixel_at(t, outputs[i < count ? i : 0], tap);
        EACH_SUM sums[i][j] = v_zero();
        for (int64_t k = 0; k < channels; k++, filter += 9 * PANEL) {
            const vfloat weights[2] = {v_load(filter), v_load(filter + V_LANES)};
            EACH_SUM sums[i][j] = v_accumulate(sums[i][j], v_set(pixels[i][k]), weights[j]);
        }
        EACH_SUM if (pixels[i] != t->absent) totals[i][j] += sums[i][j];
    }
    EACH_SUM if (i < count) store_output(t, outputs[i], totals[i][j], column + j * V_LANES);
#undef EACH_SUM
#undef EACH_OUTPUT
}

TILE_FUNCTION void sum_outputs(const grt_winograd_tile *t, const float *taps, const int *outputs,
                               int count, int64_t column) {
    if (t->columns - column > V_LANES)
        for (int i = 0; i < count; i += SUMS / 2) sum_group(2, t, taps, outputs + i, count - i, column);
    else
        for (int i = 0; i < count; i += SUMS) sum_group(1, t, taps, outputs + i, count - i, column);
}

/* Sum one output from its window's few values that are not zero. Returns 0 if there are many. */
static int sum_sparse(const grt_winograd_tile *t, const float *taps, int output) {
    const int64_t channels = t->channels;
    float values[MOST_TERMS + V_LANES];
    int64_t rows[MOST_TERMS + V_LANES], count = 0;
    for (int64_t tap = 0; tap < 9 * t->slices; tap++) {
        const float *pixel = pixel_at(t, output, tap);
        for (int64_t c = 0; c < channels; c += V_LANES) {
            if (!v_any(v_load_up_to(pixel + c, channels - c) != 0)) continue;
            for (int64_t k = c; k < least(c + V_LANES, channels); k++) {
                values[count] = pixel[k], rows[count] = weights_at(t, tap, k);
                count += pixel[k] != 0;
            }
            if (count > MOST_TERMS) return 0;
        }
    }
    for (int64_t j = 0; j < t->columns; j += V_LANES) {
        const float *filter = column_at(t, taps, j);
        vfloat sum = v_zero();
        for (int64_t i = 0; i < count; i++) sum = v_fma(v_set(values[i]), v_load(filter + rows[i]), sum);
        store_output(t, output, sum, j);
    }
    return 1;
}

static void direct(const grt_winograd_tile *t, grt_winograd_doubts doubts, const float *taps) {
    const int may_be_sparse = t->may_skip_zeros && t->channels >= FEWEST_SPARSE_CHANNELS;
    int outputs[16], count = 0;
    for (int output = 0; output < 16; output++) {
        if (!(doubts >> output & 1) || output / 4 >= t->height || output % 4 >= t->width) continue;
        if (!(may_be_sparse && sum_sparse(t, taps, output))) outputs[count++] = output;
    }
    for (int64_t column = 0; column < t->columns; column += PANEL)
        sum_outputs(t, taps, outputs, count, column);
}

#endif
