/* Moves of lanes between two vectors, by their places or by their values. */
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

/* Each lane of `a` gets the lesser integer, and that of `b` the greater. */
V_INLINE void v_order(vint *a, vint *b) {
    const vint x = *a, y = *b;
#if defined(V_AVX512)
    *a = (vint)V_BY_DTYPE(_mm512_min_epi32, _mm512_min_epi64)((__m512i)x, (__m512i)y);
    *b = (vint)V_BY_DTYPE(_mm512_max_epi32, _mm512_max_epi64)((__m512i)x, (__m512i)y);
#elif defined(V_AVX2) && V_REAL_BYTES == 4
    *a = (vint)_mm256_min_epi32((__m256i)x, (__m256i)y);
    *b = (vint)_mm256_max_epi32((__m256i)x, (__m256i)y);
#elif defined(V_NEON) && V_REAL_BYTES == 4
    *a = (vint)vminq_s32((int32x4_t)x, (int32x4_t)y), *b = (vint)vmaxq_s32((int32x4_t)x, (int32x4_t)y);
#else
    const vint change = (x ^ y) & (x > y);
    *a = x ^ change, *b = y ^ change;
#endif
}

/* Bit i says whether lane i of `a` is at most that of `b`. */
V_INLINE unsigned v_lanes_at_most(vint a, vint b) {
#if defined(V_AVX512)
    return V_BY_DTYPE(_mm512_cmple_epi32_mask, _mm512_cmple_epi64_mask)((__m512i)a, (__m512i)b);
#elif defined(V_AVX2)
    return V_X86(_mm256_movemask)((vreal)(a <= b));
#else
    const vint bits = (a <= b) & (1 << v_lane_numbers());
    unsigned all = 0;
    for (int i = 0; i < V_LANES; i++) all |= bits[i];
    return all;
#endif
}

/* Bit i says whether values[i] is at most `limit`, for up to 64 of them. It reads whole vectors.
 * A loop over so many bits ends, which is hard to predict, far less often than one for each vector. */
V_INLINE uint64_t v_bits_at_most(const void *values, int64_t count, lane_int limit) {
    uint64_t bits = 0;
    for (int i = 0; i < 64 && i < count; i += V_LANES)
        bits |= (uint64_t)v_lanes_at_most((vint)v_load((const real *)values + i), v_set_int(limit)) << i;
    return count < 64 ? bits & (((uint64_t)1 << count) - 1) : bits;
}

#endif
