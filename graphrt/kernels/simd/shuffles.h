/* Moves lanes between vectors. */
#ifndef GRT_SHUFFLES_H
#define GRT_SHUFFLES_H

#include "vec.h"

/* Lane i takes lane from[i] of `a` followed by `b`. */
V_INLINE vreal v_shuffle(vreal a, vreal b, vint from) {
#if defined(__clang__)
    vreal taken = a;
    for (int i = 0; i < V_LANES; i++) taken[i] = (from[i] & V_LANES ? b : a)[from[i] & (V_LANES - 1)];
    return taken;
#else
    return __builtin_shuffle(a, b, from);
#endif
}

/* The even (0) or odd (1) lanes of `a`, then those of `b`. */
V_INLINE vreal v_unzip(vreal a, vreal b, int parity) {
    return v_shuffle(a, b, 2 * v_lane_numbers() + (lane_int)parity);
}

/* Within each `width` lanes, the first (0) or second (1) halves of `a` and `b`, in turns. */
V_INLINE vreal v_zip(vreal a, vreal b, lane_int half, lane_int width) {
    const vint lane = v_lane_numbers(), within = (lane & (width - 1)) >> 1;
    return v_shuffle(a, b, (lane & -width) + half * width / 2 + within + (lane & 1) * V_LANES);
}

/* Transposes V_LANES vectors: first within 16 bytes, where shuffles are cheapest, then across. */
V_INLINE void v_transpose_square(vreal *v) {
    enum { SIDE = 16 / V_REAL_BYTES };
    const vint lane = v_lane_numbers();
    _Pragma("GCC unroll 2") for (int round = 1; round < SIDE; round *= 2) {
        vreal zipped[V_LANES];
        _Pragma("GCC unroll 16") for (int i = 0; i < V_LANES; i++) {
            const int from = (i & -SIDE) + i % SIDE / 2;
            zipped[i] = v_zip(v[from], v[from + SIDE / 2], i & 1, SIDE);
        }
        _Pragma("GCC unroll 16") for (int i = 0; i < V_LANES; i++) v[i] = zipped[i];
    }
    _Pragma("GCC unroll 2") for (lane_int distance = SIDE; distance < V_LANES; distance *= 2) {
        const vint low = lane + (((lane & distance) != 0) & (V_LANES - distance));
        _Pragma("GCC unroll 16") for (int i = 0; i < V_LANES; i++) {
            if (i & distance) continue;
            const vreal a = v[i], b = v[i | distance];
            v[i] = v_shuffle(a, b, low), v[i | distance] = v_shuffle(a, b, low + distance);
        }
    }
}

#endif
