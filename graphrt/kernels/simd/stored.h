/* Loads that widen a stored dtype to `real`, and stores that narrow it again.
 *
 * Rounding  To nearest, ties to even. NaN stays NaN. float16's subnormals are kept even while the
 *           processor flushes float32's.
 * Speed     `dtype` should be a constant: choose outside the loop, with V_WITH_STORED.
 * float64   Is only ever stored as itself, so that build ignores `dtype`.
 */
#ifndef GRT_STORED_H
#define GRT_STORED_H

#include "vec.h"

#if V_REAL_BYTES == 4
#define V_EACH_NARROW GRT_EACH_NARROW

/* vbits<bytes> holds V_LANES narrow elements. */
typedef uint16_t vbits2 __attribute__((vector_size(2 * V_LANES)));

V_INLINE vreal v_widen_FLOAT16(vbits2 stored) {
#if defined(V_AVX512)
    return _mm512_cvtph_ps((__m256i)stored);
#elif defined(V_AVX2)
    return _mm256_cvtph_ps((__m128i)stored);
#elif defined(V_NEON)
    return vcvt_f32_f16((float16x4_t)stored);
#else
    const vuint bits = __builtin_convertvector(stored, vuint);
    const vint size = (vint)bits & 0x7fff;
    const vint rebias = (112 << 23) + ((size >= 0x7c00) & 112 << 23);
    const vreal subnormal = __builtin_convertvector(size, vreal) * 0x1p-24f;
    const vreal wide = v_select(size < 0x400, subnormal, (vreal)((size << 13) + rebias));
    return (vreal)((vuint)wide | (bits & 0x8000) << 16);
#endif
}

V_INLINE vbits2 v_narrow_FLOAT16(vreal x) {
#if defined(V_AVX512)
    return (vbits2)_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
#elif defined(V_AVX2)
    return (vbits2)_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
#elif defined(V_NEON)
    return (vbits2)vcvt_f16_f32(x);
#else
    /* Adding 2^13 times the size's power of two rounds it to 11 bits, which land at the bottom. */
    const vreal size = v_min(v_abs(x), v_set(0x1p16f));
    const vuint power = (vuint)v_max(size, v_set(0x1p-14f)) & 0x7f800000;
    const vuint digits = (vuint)(size + (vreal)(power + (13 << 23))) & 0xfff;
    const vuint bits = (digits + (power >> 13) - (113 << 10)) | ((vuint)(x != x) & 0x200);
    return __builtin_convertvector(bits | ((vuint)x >> 16 & 0x8000), vbits2);
#endif
}

V_INLINE vreal v_widen_BFLOAT16(vbits2 stored) {
#if defined(V_AVX512) /* GCC would convert each half by itself */
    return (vreal)((vuint)_mm512_cvtepu16_epi32((__m256i)stored) << 16);
#elif defined(V_AVX2)
    return (vreal)((vuint)_mm256_cvtepu16_epi32((__m128i)stored) << 16);
#else
    return (vreal)(__builtin_convertvector(stored, vuint) << 16);
#endif
}

V_INLINE vbits2 v_narrow_BFLOAT16(vreal x) {
    const vuint bits = (vuint)x, rounded = bits + 0x7fff + (bits >> 16 & 1);
    const vuint kept = (vuint)v_select(x != x, (vreal)(bits | 0x400000), (vreal)rounded);
    return __builtin_convertvector(kept >> 16, vbits2);
}

#else
#define V_EACH_NARROW(...)
#endif

/* Always false in float64, which drops the code that depends on it. */
V_INLINE int is_narrow(int dtype) { return V_REAL_BYTES == 4 && dtype != V_DTYPE; }

/* Run the statement with `stored` as a constant equal to `dtype`. */
#define V_WITH_STORED(dtype, ...)                         \
    switch (dtype) {                                      \
        V_EACH_NARROW(V_STORED_CASE, __VA_ARGS__)         \
    default: { enum { stored = V_DTYPE }; __VA_ARGS__; }  \
    }
#define V_STORED_CASE(name, bytes, ...) \
    case GRT_##name: { enum { stored = GRT_##name }; __VA_ARGS__; } break;

/* Copy `count` bytes, fewer than a narrow vector holds, with no call. */
V_INLINE void v_copy_bytes(void *to, const void *from, int count) {
    _Pragma("GCC unroll 8") for (int piece = V_LANES; piece; piece /= 2) if (count & piece) {
        memcpy(to, from, piece);
        to = (char *)to + piece, from = (const char *)from + piece;
    }
}

#if defined(V_AVX512) && !defined(GRT_SANITIZE) /* which does not see masked instructions */
#define V_LOAD_BYTES(bits, p, count) \
    memcpy(&bits, (__m256i[]){_mm256_maskz_loadu_epi8((1ull << (count)) - 1, p)}, sizeof bits)
#define V_STORE_BYTES(p, bits, count) \
    _mm256_mask_storeu_epi8(p, (1ull << (count)) - 1, *(__m256i *)memcpy(&(__m256i){0}, &bits, sizeof bits))
#else
#define V_LOAD_BYTES(bits, p, count) v_copy_bytes(&bits, p, count)
#define V_STORE_BYTES(p, bits, count) v_copy_bytes(p, &bits, count)
#endif

/* The first `count` lanes with zeros after them, or a whole vector if there are that many. */
V_INLINE vreal v_load_as(int dtype, const void *p, int64_t count) {
#define V_LOAD_CASE(name, bytes, ...)                         \
    if (dtype == GRT_##name) {                                \
        vbits##bytes bits = {0};                              \
        if (count >= V_LANES) memcpy(&bits, p, sizeof bits);  \
        else V_LOAD_BYTES(bits, p, count * bytes);            \
        return v_widen_##name(bits);                          \
    }
    V_EACH_NARROW(V_LOAD_CASE)
    return count >= V_LANES ? v_load(p) : v_load_first(p, count);
}

V_INLINE void v_store_as(int dtype, void *p, vreal v, int64_t count) {
#define V_STORE_CASE(name, bytes, ...)                        \
    if (dtype == GRT_##name) {                                \
        const vbits##bytes bits = v_narrow_##name(v);         \
        if (count >= V_LANES) memcpy(p, &bits, sizeof bits);  \
        else V_STORE_BYTES(p, bits, count * bytes);           \
        return;                                               \
    }
    V_EACH_NARROW(V_STORE_CASE)
    if (count >= V_LANES) v_store(p, v);
    else v_store_first(p, v, count);
}

V_INLINE real load_one(int dtype, const void *data, int64_t index) {
    if (dtype == V_DTYPE) return ((const real *)data)[index];
    return v_load_as(dtype, grt_element(dtype, data, index), 1)[0];
}

/* What `v` would be once stored and loaded again. */
V_INLINE vreal v_round_as(int dtype, vreal v) {
#define V_ROUND_CASE(name, ...) if (dtype == GRT_##name) return v_widen_##name(v_narrow_##name(v));
    V_EACH_NARROW(V_ROUND_CASE)
    return v;
}

V_INLINE void v_convert_row(int to_dtype, void *to, int from_dtype, const void *from, int64_t count) {
    int64_t i = 0;
#define V_CONVERT(lanes)                               \
    v_store_as(to_dtype, grt_element(to_dtype, to, i), \
               v_load_as(from_dtype, grt_element(from_dtype, from, i), lanes), lanes)
    for (; i + V_LANES <= count; i += V_LANES) V_CONVERT(V_LANES);
    if (i < count) V_CONVERT((count - i) & (V_LANES - 1));
}

/* Contiguous rows, for which `dtype` need not be a constant. */
static __attribute__((unused)) void widen_row(real *to, int dtype, const void *from, int64_t count) {
    V_WITH_STORED(dtype, v_convert_row(V_DTYPE, to, stored, from, count))
}

static __attribute__((unused)) void narrow_row(int dtype, void *to, const real *from, int64_t count) {
    V_WITH_STORED(dtype, v_convert_row(stored, to, V_DTYPE, from, count))
}

#endif
