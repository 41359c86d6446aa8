/* Turns rows into lanes and back, for kernels that work on V_LANES rows side by side. */
#ifndef GRT_LANES_H
#define GRT_LANES_H

#include "exchange.h"
#include "partial.h"

static __attribute__((noinline, unused)) void turn_square(vreal square[V_LANES]) {
    vreal held[V_LANES];
    UNROLLED for (int i = 0; i < V_LANES; i++) held[i] = square[i];
    v_transpose_square(held);
    UNROLLED for (int i = 0; i < V_LANES; i++) square[i] = held[i];
}

/* to[i * pitch][lane] = rows[lane][i], for `count` values of i. Spare lanes repeat the last row. */
V_INLINE void rows_to_lanes(int dtype, vreal *to, int64_t pitch, const void *const *rows, int lanes,
                            int64_t count) {
    vreal square[V_LANES];
    for (int64_t at = 0; at < count; at += V_LANES) {
        const int some = least(V_LANES, count - at);
        for (int i = 0; i < V_LANES; i++)
            square[i] = v_load_at(dtype, rows[least(i, lanes - 1)], at, some);
        turn_square(square);
        for (int i = 0; i < some; i++) to[(at + i) * pitch] = square[i];
    }
}

V_INLINE void lanes_to_rows(int dtype, void *const *rows, int lanes, const vreal *from,
                            int64_t pitch, int64_t count) {
    vreal square[V_LANES];
    for (int64_t at = 0; at < count; at += V_LANES) {
        const int some = least(V_LANES, count - at);
        for (int i = 0; i < V_LANES; i++) square[i] = from[(at + least(i, some - 1)) * pitch];
        turn_square(square);
        for (int i = 0; i < lanes; i++)
            v_store_as(dtype, grt_element(dtype, rows[i], at), square[i], some);
    }
}

#endif
