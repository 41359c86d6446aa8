/* Winograd's transforms in one dimension. A tile takes one down its columns and then along its rows. */
#ifndef GRT_WINOGRAD_LINES_H
#define GRT_WINOGRAD_LINES_H

#include "simd/partial.h"

/* The small tile evaluates polynomials at 0, 1, -1 and infinity; the large one at 0, +-P, +-Q and
 * infinity. These round several times less than the textbook's 1 and 2. */
#define P 0.625f
#define Q 1.5f

/* What the filter's value at each point is divided by. */
#define SCALE_ZERO (P * P * Q * Q)
#define SCALE_P (2 * P * P * (P * P - Q * Q))
#define SCALE_Q (2 * Q * Q * (Q * Q - P * P))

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
        to[0] = g[0] * (1 / SCALE_ZERO);
        at_both_signs(to + 1, g, P, SCALE_P);
        at_both_signs(to + 3, g, Q, SCALE_Q);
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

#endif
