/* Moves of lanes between two vectors. */
#ifndef GRT_EXCHANGE_H
#define GRT_EXCHANGE_H

#include "vec.h"

/* Lane i takes lane places[i] of `a` followed by `b`. `places` should be constant. */
V_INLINE vreal v_pick(vreal a, vreal b, vint places) {
#if defined(__clang__)
    vreal picked = a;
    _Pragma("unroll") for (int i = 0; i < V_LANES; i++)
        picked[i] = (places[i] < V_LANES ? a : b)[places[i] % V_LANES];
    return picked;
#else
    return __builtin_shuffle(a, b, places);
#endif
}

/* The lanes of `a` whose number has the bit `distance` change places with those of `b` that lack it. */
V_INLINE void v_exchange(vreal *a, vreal *b, lane_int distance) {
    const vint lanes = v_lane_numbers();
    const vint lower = lanes + (((lanes & distance) != 0) & (V_LANES - distance));
    const vreal first = v_pick(*a, *b, lower);
    *b = v_pick(*a, *b, lower + distance), *a = first;
}

V_INLINE void v_transpose_square(vreal rows[V_LANES]) {
    _Pragma("GCC unroll 4") for (int bit = 0; bit < __builtin_ctz(V_LANES); bit++)
        _Pragma("GCC unroll 16") for (int r = 0; r < V_LANES; r++)
            if (!(r >> bit & 1)) v_exchange(&rows[r], &rows[r | 1 << bit], 1 << bit);
}

#endif
