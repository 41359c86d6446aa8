/* Vectors of V_LANES floats for the level being compiled. Intrinsics appear only in this file.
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
#define V_LANES 16
#define V_REGISTERS 32
#define V_HAS_FMA 1
#elif defined(__AVX512F__)
#define V_AVX512
#define V_LANES 16
#define V_REGISTERS 32
#define V_HAS_FMA 1
#elif defined(__AVX2__)
#define V_AVX2
#define V_LANES 8
#define V_REGISTERS 16
#define V_HAS_FMA 1
#elif defined(__aarch64__)
#define V_NEON
#define V_LANES 4
#define V_REGISTERS 32
#define V_HAS_FMA 1
#else
#define V_LANES 4
#define V_REGISTERS 16
#define V_HAS_FMA 0
#endif

#if defined(V_AVX512) || defined(V_AVX2)
#include <immintrin.h>
#elif defined(V_NEON)
#include <arm_neon.h>
#endif

#define V_INLINE static inline __attribute__((always_inline, unused))

typedef float vfloat __attribute__((vector_size(4 * V_LANES)));
typedef int32_t vint __attribute__((vector_size(4 * V_LANES)));
typedef uint32_t vuint __attribute__((vector_size(4 * V_LANES)));
typedef float vfloat_unaligned __attribute__((vector_size(4 * V_LANES), aligned(4), may_alias));

V_INLINE vfloat v_load(const float *p) { return *(const vfloat_unaligned *)p; }
V_INLINE void v_store(float *p, vfloat v) { *(vfloat_unaligned *)p = v; }
V_INLINE vfloat v_zero(void) { return (vfloat){0}; }
V_INLINE vfloat v_set(float x) { return x - (vfloat){0}; } /* subtracting keeps -0 */
V_INLINE vint v_set_int(int32_t x) { return x + (vint){0}; }

V_INLINE vint v_lane_numbers(void) {
    vint numbers = {0};
    for (int i = 0; i < V_LANES; i++) numbers[i] = i;
    return numbers;
}

/* AddressSanitizer does not see masked instructions, so it is shown their first and last lanes. */
V_INLINE void v_show_ends(const volatile float *p, int count) {
#ifdef GRT_SANITIZE
    if (count > 0) (void)(p[0] + p[count < V_LANES ? count - 1 : V_LANES - 1]);
#endif
}

/* The first `count` lanes (0 to V_LANES), with zeros after them. Nothing further is touched. */
V_INLINE vfloat v_load_first(const float *p, int count) {
    v_show_ends(p, count);
#if defined(V_AVX512)
    return _mm512_maskz_loadu_ps((__mmask16)((1u << count) - 1), p);
#elif defined(V_AVX2)
    return _mm256_maskload_ps(p, (__m256i)(v_lane_numbers() < count));
#else
    vfloat v = {0};
    for (int i = 0; i < V_LANES; i++)
        if (i < count) v[i] = p[i];
    return v;
#endif
}

V_INLINE void v_store_first(float *p, vfloat v, int count) {
    v_show_ends(p, count);
#if defined(V_AVX512)
    _mm512_mask_storeu_ps(p, (__mmask16)((1u << count) - 1), v);
#elif defined(V_AVX2) /* in pieces, since the masked store is slow on AMD */
    __m128 part = _mm256_castps256_ps128(v);
    if (count & 8) _mm256_storeu_ps(p, v);
    if (count & 4) _mm_storeu_ps(p, part), part = _mm256_extractf128_ps(v, 1), p += 4;
    if (count & 2) _mm_storel_pi((__m64 *)p, part), part = _mm_movehl_ps(part, part), p += 2;
    if (count & 1) _mm_store_ss(p, part);
#else
    for (int i = 0; i < V_LANES; i++)
        if (i < count) p[i] = v[i];
#endif
}

/* a * b + c, rounded once where V_HAS_FMA. */
V_INLINE vfloat v_fma(vfloat a, vfloat b, vfloat c) {
#if defined(V_AVX512)
    return _mm512_fmadd_ps(a, b, c);
#elif defined(V_AVX2)
    return _mm256_fmadd_ps(a, b, c);
#elif defined(V_NEON)
    return vfmaq_f32(c, a, b);
#elif V_HAS_FMA
    for (int i = 0; i < V_LANES; i++) c[i] = __builtin_fmaf(a[i], b[i], c[i]);
    return c;
#else
    return a * b + c;
#endif
}

/* `a` where the comparison `mask` held, else `b`. */
V_INLINE vfloat v_select(vint mask, vfloat a, vfloat b) {
#if defined(V_AVX2)
    return _mm256_blendv_ps(b, a, (__m256)mask);
#else
    return (vfloat)((mask & (vint)a) | (~mask & (vint)b));
#endif
}

/* a > b ? a : b. So a NaN in `b` comes through, and one in `a` does not. */
V_INLINE vfloat v_max(vfloat a, vfloat b) {
#if defined(V_AVX512)
    return _mm512_max_ps(a, b);
#elif defined(V_AVX2)
    return _mm256_max_ps(a, b);
#else
    return v_select(a > b, a, b);
#endif
}

/* a < b ? a : b. */
V_INLINE vfloat v_min(vfloat a, vfloat b) {
#if defined(V_AVX512)
    return _mm512_min_ps(a, b);
#elif defined(V_AVX2)
    return _mm256_min_ps(a, b);
#else
    return v_select(a < b, a, b);
#endif
}

V_INLINE vfloat v_abs(vfloat x) { return (vfloat)((vint)x & 0x7fffffff); }

/* Whether a comparison held in any lane. */
V_INLINE int v_any(vint mask) {
#if defined(V_AVX512)
    return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0;
#elif defined(V_AVX2)
    return _mm256_movemask_ps((__m256)mask) != 0;
#else
    int32_t any = 0;
    for (int i = 0; i < V_LANES; i++) any |= mask[i];
    return any != 0;
#endif
}

V_INLINE vfloat v_sqrt(vfloat x) {
#if defined(V_AVX512)
    return _mm512_sqrt_ps(x);
#elif defined(V_AVX2)
    return _mm256_sqrt_ps(x);
#else
    for (int i = 0; i < V_LANES; i++) x[i] = __builtin_sqrtf(x[i]);
    return x;
#endif
}

/* Lane i takes lane i ^ distance, which is a constant power of two. */
V_INLINE vfloat v_swap_lanes(vfloat v, int distance) {
#if defined(__clang__)
    vfloat swapped = v;
    for (int i = 0; i < V_LANES; i++) swapped[i] = v[i ^ distance];
    return swapped;
#else
    return __builtin_shuffle(v, v_lane_numbers() ^ distance);
#endif
}

/* The sum of the lanes, by halves. */
V_INLINE float v_sum(vfloat v) {
#if defined(V_AVX512)
    return _mm512_reduce_add_ps(v);
#elif defined(V_AVX2)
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
