/* What only products ask of vectors, such as dot products within each lane. Instructions beyond those
 * of the level are written in assembly, so that the compiler uses them nowhere else. */
#ifndef GRT_EXTENSIONS_H
#define GRT_EXTENSIONS_H

#include <stdatomic.h>

#include "vec.h"

#if defined(__x86_64__)
#include <emmintrin.h>
#elif defined(V_NEON) && defined(__linux__)
#include <sys/auxv.h>
#endif

#if defined(V_AVX2) && (__GNUC__ >= 11 || __clang_major__ >= 12)
#define V_AVX_VNNI /* the assembler knows of it */
#endif

enum { V_BYTE_DOTS = 1, V_BFLOAT16_DOTS = 2, V_WERE_READ = 4 };

V_INLINE int v_read_extensions(void) {
#if defined(V_AVX512) || defined(V_AVX_VNNI)
    unsigned leaves = 0, first = 0, second = 0, unused;
    __get_cpuid_count(7, 0, &leaves, &unused, &first, &unused);
    if (leaves) __get_cpuid_count(7, 1, &second, &unused, &unused, &unused);
    if (V_BYTES < 64) return second >> 4 & 1 ? V_BYTE_DOTS : 0;
    /* Intel's bfloat16 dot products are no faster than widening. */
    return (first >> 11 & 1 ? V_BYTE_DOTS : 0) |
           (second >> 5 & 1 && __builtin_cpu_is("amd") ? V_BFLOAT16_DOTS : 0);
#elif defined(V_NEON) && defined(__ARM_FEATURE_DOTPROD)
    return V_BYTE_DOTS;
#elif defined(V_NEON) && defined(HWCAP_ASIMDDP)
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? V_BYTE_DOTS : 0;
#else
    return 0;
#endif
}

V_INLINE int v_has(int extension) {
    static _Atomic int extensions;
    if (!extensions) extensions = v_read_extensions() | V_WERE_READ;
    return (extensions & extension) != 0;
}

/* sum + the four products of a lane's bytes, with V_BYTE_DOTS. Those of `b` are signed. */
#if defined(V_NEON)
enum { V_DOTS_TAKE_UNSIGNED = 0 }; /* of those of `a` */
#else
enum { V_DOTS_TAKE_UNSIGNED = 1 };
#endif
V_INLINE vuint v_dot_bytes(vuint sum, vuint a, vuint b) {
#if defined(V_AVX512)
    __asm__ volatile("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif defined(V_AVX_VNNI)
    __asm__ volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#elif defined(V_NEON)
#if !defined(__ARM_FEATURE_DOTPROD)
#define V_ALLOW_DOTS ".arch armv8.2-a+dotprod\n"
#else
#define V_ALLOW_DOTS
#endif
    __asm__ volatile(V_ALLOW_DOTS "sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
#endif
    return sum;
}

/* sum + the two products of a lane's signed halves, on any processor. */
V_INLINE vuint v_dot_halves(vuint sum, vuint a, vuint b) {
#if defined(V_AVX512)
    sum += (vuint)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#elif defined(V_AVX2)
    sum += (vuint)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(__x86_64__) && V_BYTES == 16
    sum += (vuint)_mm_madd_epi16((__m128i)a, (__m128i)b);
#elif defined(V_NEON)
    const int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    sum += (vuint)vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
#else
    sum += (vuint)(((vint)(a << 16) >> 16) * ((vint)(b << 16) >> 16) + ((vint)a >> 16) * ((vint)b >> 16));
#endif
#if defined(__x86_64__) && !defined(GRT_WIDE) /* in order: see v_accumulate */
    __asm__ volatile("" : "+v"(sum));
#endif
    return sum;
}

/* sum + the two products of a lane's bfloat16s, with V_BFLOAT16_DOTS. They are added in float32. */
V_INLINE vreal v_dot_bfloat16(vreal sum, vreal a, vreal b) {
#if defined(V_AVX512)
    __asm__ volatile("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#endif
    return sum;
}

/* V_LANES signed bytes. */
V_INLINE vreal v_load_bytes(const void *p) {
#if V_REAL_BYTES == 4 && defined(V_AVX512)
    const vint wide = (vint)_mm512_cvtepi8_epi32(_mm_loadu_si128(p));
#elif V_REAL_BYTES == 4 && defined(V_AVX2)
    const vint wide = (vint)_mm256_cvtepi8_epi32(_mm_loadl_epi64(p));
#elif V_REAL_BYTES == 4 && V_BYTES == 16
    int32_t word;
    memcpy(&word, p, sizeof word);
#if defined(__x86_64__)
    const __m128i twice = _mm_unpacklo_epi8(_mm_cvtsi32_si128(word), _mm_cvtsi32_si128(word));
    const vint wide = (vint)_mm_unpacklo_epi16(twice, twice) >> 24;
#else
    const vint wide = (vint)((vuint)v_set_int(word) << (vuint){24, 16, 8, 0}) >> 24;
#endif
#else
    vint wide;
    for (int i = 0; i < V_LANES; i++) wide[i] = ((const int8_t *)p)[i];
#endif
    return __builtin_convertvector(wide, vreal);
}

/* Bit i tells whether lane i is other than zero. */
V_INLINE uint32_t v_nonzero_lanes(vreal x) {
#if defined(V_AVX512)
    return V_BY_DTYPE(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)(x, v_zero(), _CMP_NEQ_UQ);
#elif defined(V_AVX2)
    return V_X86(_mm256_movemask)((vreal)(x != 0));
#elif defined(__x86_64__) && V_BYTES == 16
    return V_X86(_mm_movemask)((vreal)(x != 0));
#else
    const vint bits = (x != 0) & v_set_int(1) << v_lane_numbers();
    lane_int all = 0;
    for (int i = 0; i < V_LANES; i++) all += bits[i];
    return all;
#endif
}

#endif
