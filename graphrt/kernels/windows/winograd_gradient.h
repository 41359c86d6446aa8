/* The transposes of the large tile's output and filter transforms, and the product between them. */
#ifndef GRT_WINOGRAD_GRADIENT_H
#define GRT_WINOGRAD_GRADIENT_H

#include "core/processor.h"
#include "winograd_lines.h"
#include "winograd_range.h"

enum { ACROSS_ROWS = V_REGISTERS >= 32 ? 8 : 4 }; /* channels in a register tile */

V_INLINE void gradient_line(int side, vfloat *to, const vfloat *y) {
    const vfloat even_p = add_times(y[0], P * P, y[2]), odd_p = add_times(y[1], P * P, y[3]);
    const vfloat even_q = add_times(y[0], Q * Q, y[2]), odd_q = add_times(y[1], Q * Q, y[3]);
    to[0] = y[0], to[side + 1] = y[3];
    to[1] = add_times(even_p, P, odd_p), to[2] = add_times(even_p, -P, odd_p);
    to[3] = add_times(even_q, Q, odd_q), to[4] = add_times(even_q, -Q, odd_q);
}

V_INLINE void taps_line(vfloat *to, const vfloat *u) {
    const float p = 1 / SCALE_P, q = 1 / SCALE_Q;
    const vfloat even_p = p * (u[1] + u[2]), even_q = q * (u[3] + u[4]);
    to[0] = add_times(even_p + even_q, 1 / SCALE_ZERO, u[0]);
    to[1] = add_times(P * (p * (u[1] - u[2])), Q, q * (u[3] - u[4]));
    to[2] = add_times(add_times(u[5], P * P, even_p), Q * Q, even_q);
}

static int gradient(const grt_winograd_tile *given, float *sums, int64_t position_stride) {
    const grt_winograd_tile t = *given; /* a copy that stores cannot change */
    vfloat energy = v_zero();
    for (int64_t column = 0; column < parts_of(t.columns, PANEL) * PANEL; column += V_LANES) {
        vfloat in[4], done[MOST][MOST];
        EACH(x, 4) {
            vfloat squares = v_zero();
            EACH(y, 4) {
                const float *from = t.out + y * t.row_stride + x * t.pixel_stride + column;
                const int is_inside = y < t.height && x < t.width && column < t.columns;
                in[y] = is_inside ? v_load_up_to(from, t.columns - column) : v_zero();
                squares = v_fma(in[y], in[y], squares);
            }
            energy += squares;
            gradient_line(4, done[x], in);
        }
        float *to = sums + column / PANEL * MOST * MOST * position_stride + column % PANEL;
        store_positions(gradient_line, 4, 4, to, position_stride, done);
    }
    return !v_any(~(energy <= MOST_FILTER_ENERGY));
}

/* Channels past a run's end are computed too, from whatever is there. */
TILE_FUNCTION void multiply_across(const grt_winograd_slab *s) {
#define EACH_SUM EACH(i, ACROSS_ROWS) EACH(j, 2)
    for (int64_t position = 0; position < s->positions; position++)
        for (int64_t run = 0; run < s->runs; run++)
            for (int64_t row = 0; row < s->lengths[run]; row += ACROSS_ROWS) {
                const float *a = s->inputs[run] + position * s->input_position + row;
                const float *b = s->sums + position * s->sums_position;
                float *out = s->weights + position * s->weight_position + (run * GRT_RUN + row) * PANEL;
                vfloat sums[ACROSS_ROWS][2];
                grt_prefetch(out, sizeof sums);
                EACH_SUM sums[i][j] = v_zero();
                for (int64_t tiles = s->tiles; tiles; tiles--) {
                    const vfloat grad[2] = {v_load(b), v_load(b + V_LANES)};
                    EACH_SUM sums[i][j] = v_accumulate(sums[i][j], v_set(a[i]), grad[j]);
                    a += GRT_RUN, b += PANEL, KEEP(a), KEEP(b);
                }
                if (s->adds) EACH_SUM sums[i][j] += v_load(out + i * PANEL + j * V_LANES);
                EACH_SUM v_store(out + i * PANEL + j * V_LANES, sums[i][j]);
            }
#undef EACH_SUM
}

static void add_taps(float *taps, int64_t tap_stride, int64_t stride, const grt_winograd_slab *s) {
    const int64_t channels = (s->runs - 1) * GRT_RUN + s->lengths[s->runs - 1];
    for (int64_t k = 0; k < channels; k++)
        for (int64_t j = 0; j < s->columns; j += V_LANES) {
            const float *from = s->weights + k * PANEL + j;
            vfloat in[MOST], out[3], done[MOST][3];
            EACH(y, MOST) {
                EACH(x, MOST) in[x] = v_load(from), from += s->weight_position, KEEP(from);
                taps_line(done[y], in);
            }
            for (int x = 0; x < 3; x++) {
                EACH(y, MOST) in[y] = done[y][x];
                taps_line(out, in);
                EACH(y, 3) {
                    float *to = taps + (3 * y + x) * tap_stride + k * stride + j;
                    v_store_up_to(to, v_load_up_to(to, s->columns - j) + out[y], s->columns - j);
                }
            }
        }
}

#endif
