/* Turns rows into lanes and back, for kernels that work on V_LANES rows side by side. */
#ifndef GRT_LANES_H
#define GRT_LANES_H

#include "exchange.h"
#include "partial.h"

#define ROLLED _Pragma("GCC unroll 1")

static __attribute__((noinline, unused)) void turn_square(vreal square[V_LANES]) {
    vreal held[V_LANES];
    UNROLLED for (int i = 0; i < V_LANES; i++) held[i] = square[i];
    v_transpose_square(held);
    UNROLLED for (int i = 0; i < V_LANES; i++) square[i] = held[i];
}

/* to[i * pitch][lane] = rows[lane][i], for `count` values of i. Spare lanes repeat the last row. */
V_INLINE void rows_to_lanes(int dtype, vreal *to, int64_t pitch, const void *const *rows, int lanes,
                            int64_t count) {
    const void *starts[V_LANES];
    int64_t at = 0;
    for (int i = 0; i < V_LANES; i++) starts[i] = rows[least(i, lanes - 1)];
    for (; at + V_LANES <= count; at += V_LANES) {
        vreal held[V_LANES];
        UNROLLED for (int i = 0; i < V_LANES; i++) held[i] = v_load_at(dtype, starts[i], at, V_LANES);
        v_transpose_square(held);
        UNROLLED for (int i = 0; i < V_LANES; i++) *to = held[i], to += pitch, KEEP(to);
    }
    const int rest = count & (V_LANES - 1);
    if (!rest) return;
    vreal square[V_LANES];
    ROLLED for (int i = 0; i < V_LANES; i++) square[i] = v_load_at(dtype, starts[i], at, rest);
    turn_square(square);
    ROLLED for (int i = 0; i < rest; i++) to[i * pitch] = square[i];
}

V_INLINE void lanes_to_rows(int dtype, void *const *rows, int lanes, const vreal *from,
                            int64_t pitch, int64_t count) {
    int64_t at = 0;
    for (; at + V_LANES <= count; at += V_LANES) {
        vreal held[V_LANES];
        UNROLLED for (int i = 0; i < V_LANES; i++) held[i] = *from, from += pitch, KEEP(from);
        v_transpose_square(held);
        UNROLLED for (int i = 0; i < V_LANES; i++)
            if (i < lanes) v_store_as(dtype, grt_element(dtype, rows[i], at), held[i], V_LANES);
    }
    const int rest = count & (V_LANES - 1);
    if (!rest) return;
    vreal square[V_LANES];
    ROLLED for (int i = 0; i < V_LANES; i++) square[i] = from[least(i, rest - 1) * pitch];
    turn_square(square);
    ROLLED for (int i = 0; i < lanes; i++)
        v_store_as(dtype, grt_element(dtype, rows[i], at), square[i], rest);
}

/* The same for rows of `real`s, and not inlined. */
static __attribute__((noinline, unused)) void
to_lanes(vreal *to, int64_t pitch, const void *const *rows, int lanes, int64_t count) {
    rows_to_lanes(V_DTYPE, to, pitch, rows, lanes, count);
}

static __attribute__((noinline, unused)) void
from_lanes(void *const *rows, int lanes, const vreal *from, int64_t pitch, int64_t count) {
    lanes_to_rows(V_DTYPE, rows, lanes, from, pitch, count);
}

#endif
