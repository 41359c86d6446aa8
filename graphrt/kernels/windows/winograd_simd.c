/* See winograd_simd.h. Each transform is a one-dimensional one, down the columns and then along rows. */
#include "winograd_simd.h"

#include "simd/partial.h"
#include "winograd_direct.h"
#include "winograd_products.h"
#include "winograd_range.h"

/* The small tile evaluates polynomials at 0, 1, -1 and infinity; the large one at 0, +-P, +-Q and
 * infinity. These round several times less than the textbook's 1 and 2. */
#define P 0.625f
#define Q 1.5f

enum { MOST = 6 };

#define EACH(i, count) UNROLLED for (int i = 0; i < (count); i++)

V_INLINE vfloat add_times(vfloat sum, float factor, vfloat x) {
    return v_fma(v_set(factor), x, sum);
}

/* The filter's polynomial at `point` and its negative, divided by `scale`. */
V_INLINE void at_both_signs(vfloat *to, const vfloat *g, double point, double scale) {
    const vfloat even = add_times(g[0] * (float)(1 / scale), point * point / scale, g[2]);
    to[0] = add_times(even, point / scale, g[1]);
    to[1] = add_times(even, -point / scale, g[1]);
}

V_INLINE void filter_line(int side, vfloat *to, const vfloat *g) {
    if (side == 2) {
        to[0] = g[0];
        at_both_signs(to + 1, g, 1, 2);
    } else {
        to[0] = g[0] * (1 / (P * P * Q * Q));
        at_both_signs(to + 1, g, P, 2 * P * P * (P * P - Q * Q));
        at_both_signs(to + 3, g, Q, 2 * Q * Q * (Q * Q - P * P));
    }
    to[side + 1] = g[2];
}

V_INLINE void input_line(int side, vfloat *to, const vfloat *d) {
    if (side == 2) {
        to[0] = d[0] - d[2], to[1] = d[1] + d[2], to[2] = d[2] - d[1], to[3] = d[3] - d[1];
        return;
    }
    const vfloat even_p = add_times(d[4], -Q * Q, d[2]), odd_p = add_times(d[3], -Q * Q, d[1]);
    const vfloat even_q = add_times(d[4], -P * P, d[2]), odd_q = add_times(d[3], -P * P, d[1]);
    to[0] = add_times(even_p, -P * P, add_times(d[2], -Q * Q, d[0]));
    to[1] = add_times(even_p, P, odd_p), to[2] = add_times(even_p, -P, odd_p);
    to[3] = add_times(even_q, Q, odd_q), to[4] = add_times(even_q, -Q, odd_q);
    to[5] = add_times(add_times(d[5], -Q * Q, d[3]), -P * P, odd_p);
}

V_INLINE void output_line(int side, vfloat *to, const vfloat *m) {
    const vfloat even_p = m[1] + m[2], odd_p = m[1] - m[2];
    if (side == 2) {
        to[0] = m[0] + even_p, to[1] = odd_p + m[3];
        return;
    }
    const vfloat even_q = m[3] + m[4], odd_q = m[3] - m[4];
    to[0] = m[0] + even_p + even_q;
    to[1] = add_times(P * odd_p, Q, odd_q);
    to[2] = add_times(P * P * even_p, Q * Q, even_q);
    to[3] = add_times(add_times(m[5], P * P * P, odd_p), Q * Q * Q, odd_q);
}

/* Transform the rows of a tile whose columns are done, and store it by position. */
V_INLINE void store_positions(void line(int, vfloat *, const vfloat *), int side, int taps,
                              float *to, int64_t position_stride, vfloat columns[MOST][MOST]) {
    EACH(y, side + 2) {
        vfloat in[MOST], out[MOST];
        EACH(x, taps) in[x] = columns[x][y];
        line(side, out, in);
        EACH(x, side + 2) v_store(to, out[x]), to += position_stride, KEEP(to);
    }
}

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
};
