/* Vectors of V_LANES `real`s, for the level and the computed dtype that are being compiled.
 * Intrinsics appear only here and in stored.h.
 *
 * The types are the compiler's own vectors, so + - * / & | ^ << >> and comparisons work on them.
 * A comparison gives a vint of 0 or -1. Loads and stores need no alignment.
 */
#ifndef GRT_VEC_H
#define GRT_VEC_H

#include <stdint.h>
#include <string.h>

#include "level.h"

#if defined(GRT_WIDE) /* AVX-512's sizes in portable code, for tests */
#define V_BYTES 64
#define V_REGISTERS 32
#define V_HAS_FMA 1
#elif defined(__AVX512F__)
#define V_AVX512
#define V_BYTES 64
#define V_REGISTERS 32
#define V_HAS_FMA 1
#elif defined(__AVX2__)
#define V_AVX2
#define V_BYTES 32
#define V_REGISTERS 16
#define V_HAS_FMA 1
#elif defined(__aarch64__)
#define V_NEON
#define V_BYTES 16
#define V_REGISTERS 32
#define V_HAS_FMA 1
#else
#define V_BYTES 16
#define V_REGISTERS 16
#define V_HAS_FMA 0
#endif

#if defined(V_AVX512) || defined(V_AVX2)
#include <immintrin.h>
#elif defined(V_NEON)
#include <arm_neon.h>
#endif

#define V_INLINE static inline __attribute__((always_inline, unused))

/* V_BY_DTYPE(what float32 has, what float64 has). */
#if defined(GRT_COMPUTED_float64)
#define V_BY_DTYPE(single, double_) double_
#else
#define V_BY_DTYPE(single, double_) single
#endif
#define V_DTYPE V_BY_DTYPE(GRT_FLOAT32, GRT_FLOAT64)
#define V_REAL_BYTES V_BY_DTYPE(4, 8)
#define V_LANES (V_BYTES / V_REAL_BYTES)
#define V_X86(name) V_BY_DTYPE(name##_ps, name##_pd)

typedef V_BY_DTYPE(float, double) real;
typedef V_BY_DTYPE(int32_t, int64_t) lane_int;
typedef V_BY_DTYPE(uint32_t, uint64_t) lane_uint;
typedef real vreal __attribute__((vector_size(V_BYTES)));
typedef lane_int vint __attribute__((vector_size(V_BYTES)));
typedef lane_uint vuint __attribute__((vector_size(V_BYTES)));
typedef real vreal_unaligned __attribute__((vector_size(V_BYTES), aligned(V_REAL_BYTES), may_alias));
#if V_REAL_BYTES == 4
typedef vreal vfloat; /* for code that is only right in float32 */
#endif

V_INLINE vreal v_load(const real *p) { return *(const vreal_unaligned *)p; }
V_INLINE void v_store(real *p, vreal v) { *(vreal_unaligned *)p = v; }
V_INLINE vreal v_zero(void) { return (vreal){0}; }
V_INLINE vreal v_set(real x) { return x - (vreal){0}; } /* subtracting keeps -0 */
V_INLINE vint v_set_int(lane_int x) { return x + (vint){0}; }

V_INLINE vint v_lane_numbers(void) {
    vint numbers = {0};
    for (int i = 0; i < V_LANES; i++) numbers[i] = i;
    return numbers;
}

/* AddressSanitizer does not see masked instructions, so it is shown their first and last lanes. */
V_INLINE void v_show_ends(const volatile real *p, int count) {
#ifdef GRT_SANITIZE
    if (count > 0) (void)(p[0] + p[count < V_LANES ? count - 1 : V_LANES - 1]);
#endif
}

/* The first `count` lanes (0 to V_LANES), with zeros after them. Nothing further is touched. */
V_INLINE vreal v_load_first(const real *p, int count) {
    v_show_ends(p, count);
#if defined(V_AVX512)
    return V_X86(_mm512_maskz_loadu)((1u << count) - 1, p);
#elif defined(V_AVX2)
    return V_X86(_mm256_maskload)(p, (__m256i)(v_lane_numbers() < (lane_int)count));
#else
    vreal v = {0};
    for (int i = 0; i < V_LANES; i++)
        if (i < count) v[i] = p[i];
    return v;
#endif
}

V_INLINE void v_store_first(real *p, vreal v, int count) {
    v_show_ends(p, count);
#if defined(V_AVX512)
    V_X86(_mm512_mask_storeu)(p, (1u << count) - 1, v);
#elif defined(V_AVX2) /* in pieces, since the masked store is slow on AMD */
    const int words = count * (V_REAL_BYTES / 4);
    float *to = (float *)p;
    __m128 part = _mm256_castps256_ps128((__m256)v);
    if (words & 8) v_store(p, v);
    if (words & 4) _mm_storeu_ps(to, part), part = _mm256_extractf128_ps((__m256)v, 1), to += 4;
    if (words & 2) memcpy(to, &part, 8), part = _mm_movehl_ps(part, part), to += 2;
    if (words & 1) _mm_store_ss(to, part);
#else
    for (int i = 0; i < V_LANES; i++)
        if (i < count) p[i] = v[i];
#endif
}

/* a * b + c, rounded once where V_HAS_FMA. */
V_INLINE vreal v_fma(vreal a, vreal b, vreal c) {
#if defined(V_AVX512)
    return V_X86(_mm512_fmadd)(a, b, c);
#elif defined(V_AVX2)
    return V_X86(_mm256_fmadd)(a, b, c);
#elif defined(V_NEON)
    return V_BY_DTYPE(vfmaq_f32, vfmaq_f64)(c, a, b);
#elif V_HAS_FMA
    for (int i = 0; i < V_LANES; i++) c[i] = V_BY_DTYPE(__builtin_fmaf, __builtin_fma)(a[i], b[i], c[i]);
    return c;
#else
    return a * b + c;
#endif
}

/* `a` where the comparison `mask` held, else `b`. */
V_INLINE vreal v_select(vint mask, vreal a, vreal b) {
#if defined(V_AVX2)
    return V_X86(_mm256_blendv)(b, a, (vreal)mask);
#else
    return (vreal)((mask & (vint)a) | (~mask & (vint)b));
#endif
}

/* a > b ? a : b. So a NaN in `b` comes through, and one in `a` does not. */
V_INLINE vreal v_max(vreal a, vreal b) {
#if defined(V_AVX512)
    return V_X86(_mm512_max)(a, b);
#elif defined(V_AVX2)
    return V_X86(_mm256_max)(a, b);
#else
    return v_select(a > b, a, b);
#endif
}

/* a < b ? a : b. */
V_INLINE vreal v_min(vreal a, vreal b) {
#if defined(V_AVX512)
    return V_X86(_mm512_min)(a, b);
#elif defined(V_AVX2)
    return V_X86(_mm256_min)(a, b);
#else
    return v_select(a < b, a, b);
#endif
}

V_INLINE vreal v_abs(vreal x) { return (vreal)((vint)x & V_BY_DTYPE(INT32_MAX, INT64_MAX)); }

/* Whether a comparison held in any lane. */
V_INLINE int v_any(vint mask) {
#if defined(V_AVX512)
    return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0;
#elif defined(V_AVX2)
    return _mm256_movemask_ps((__m256)mask) != 0;
#else
    lane_int any = 0;
    for (int i = 0; i < V_LANES; i++) any |= mask[i];
    return any != 0;
#endif
}

V_INLINE vreal v_sqrt(vreal x) {
#if defined(V_AVX512)
    return V_X86(_mm512_sqrt)(x);
#elif defined(V_AVX2)
    return V_X86(_mm256_sqrt)(x);
#else
    for (int i = 0; i < V_LANES; i++) x[i] = V_BY_DTYPE(__builtin_sqrtf, __builtin_sqrt)(x[i]);
    return x;
#endif
}

/* Lane i takes lane i ^ distance, which is a constant power of two. */
V_INLINE vreal v_swap_lanes(vreal v, int distance) {
#if defined(__clang__)
    vreal swapped = v;
    for (int i = 0; i < V_LANES; i++) swapped[i] = v[i ^ distance];
    return swapped;
#else
    return __builtin_shuffle(v, v_lane_numbers() ^ (lane_int)distance);
#endif
}

/* The sum of the lanes, by halves. */
V_INLINE real v_sum(vreal v) {
#if defined(V_AVX512)
    return V_X86(_mm512_reduce_add)(v);
#elif defined(V_AVX2) && V_REAL_BYTES == 4
    __m128 half = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
#else
    for (int width = V_LANES / 2; width; width /= 2)
        for (int i = 0; i < width; i++) v[i] += v[i + width];
    return v[0];
#endif
}

#endif
