/* See winograd_simd.h. */
#include "winograd_simd.h"

#include "simd/partial.h"
#include "winograd_direct.h"
#include "winograd_gradient.h"
#include "winograd_lines.h"
#include "winograd_products.h"
#include "winograd_range.h"

V_INLINE void filter_of(int side, float *to, int64_t position_stride, const float *taps,
                        int64_t depth) {
    for (; depth--; taps += 9 * PANEL, to += PANEL)
        for (int j = 0; j < PANEL; j += V_LANES) {
            vfloat in[3], done[MOST][MOST];
            EACH(x, 3) {
                EACH(y, 3) in[y] = v_load(taps + (3 * y + x) * PANEL + j);
                filter_line(side, done[x], in);
            }
            store_positions(filter_line, side, 3, to + j, position_stride, done);
        }
}

/* Returns the sum of the inputs' squares. */
V_INLINE vfloat input_vector(int side, float *to, int64_t position_stride, const float **pixels,
                             int64_t channel, int64_t lanes) {
    vfloat in[MOST], done[MOST][MOST], energy = v_zero();
    EACH(x, side + 2) {
        vfloat squares = v_zero();
        EACH(y, side + 2) {
            in[y] = v_load_up_to(pixels[y * (side + 2) + x] + channel, lanes);
            squares = v_accumulate(squares, in[y], in[y]);
        }
        energy += squares;
        input_line(side, done[x], in);
    }
    to += channel / GRT_RUN * (side + 2) * (side + 2) * position_stride + channel % GRT_RUN;
    store_positions(input_line, side, side + 2, to, position_stride, done);
    return energy;
}

V_INLINE grt_winograd_doubts input_of(int side, const grt_winograd_tile *t, float *to,
                                      int64_t position_stride) {
    const float **pixels = t->pixels;
    const int64_t channels = t->channels;
    vfloat energies = v_zero();
    int64_t channel = 0;
    for (; channel + V_LANES <= channels; channel += V_LANES)
        energies += input_vector(side, to, position_stride, pixels, channel, V_LANES);
    if (channel < channels)
        energies += input_vector(side, to, position_stride, pixels, channel, channels % V_LANES);
    return find_doubts(t, v_sum(energies));
}

V_INLINE void output_vector(int side, const grt_winograd_tile *t, const float *sums,
                            int64_t position_stride, int64_t column, int64_t lanes) {
    const grt_epilogue epilogue = t->epilogue; /* a copy that stores cannot change */
    vfloat in[MOST], out[MOST], done[MOST][MOST];
    sums += column / PANEL * (side + 2) * (side + 2) * position_stride + column % PANEL;
    EACH(y, side + 2) {
        EACH(x, side + 2) in[x] = v_load(sums), sums += position_stride, KEEP(sums);
        output_line(side, done[y], in);
    }
    for (int x = 0; x < least(t->width, side); x++) {
        EACH(y, side + 2) in[y] = done[y][x];
        output_line(side, out, in);
        EACH(y, side) if (y < t->height) {
            const int64_t at = y * t->row_stride + x * t->pixel_stride + column;
            const vfloat sum = v_epilogue_early(V_DTYPE, out[y], &epilogue, at, column, lanes);
            v_store_up_to(t->out + at, sum, lanes);
        }
    }
}

V_INLINE void output_of(int side, const grt_winograd_tile *t, const float *sums,
                        int64_t position_stride) {
    int64_t column = 0;
    for (; column + V_LANES <= t->columns; column += V_LANES)
        output_vector(side, t, sums, position_stride, column, V_LANES);
    if (column < t->columns)
        output_vector(side, t, sums, position_stride, column, t->columns % V_LANES);
}

static void filter(int side, float *to, int64_t position_stride, const float *taps, int64_t depth) {
    if (side == 2) filter_of(2, to, position_stride, taps, depth);
    else filter_of(4, to, position_stride, taps, depth);
}

static grt_winograd_doubts input(const grt_winograd_tile *t, float *to, int64_t position_stride) {
    return t->side == 2 ? input_of(2, t, to, position_stride) : input_of(4, t, to, position_stride);
}

static void output(const grt_winograd_tile *given, const float *sums, int64_t position_stride) {
    const grt_winograd_tile t = *given; /* a copy that stores cannot change */
    if (t.side == 2) output_of(2, &t, sums, position_stride);
    else output_of(4, &t, sums, position_stride);
}

const grt_winograd_table GRT_AT_LEVEL(grt_winograd) = {
    PANEL, is_even_filter, filter, input, multiply, output, direct,
    gradient, multiply_across, add_taps,
};
