/* A vector as V_QUADS runs of 16 bytes, within which every instruction set shuffles cheaply.
 * Loading each from its own address and then transposing them is far faster than a gather. */
#ifndef GRT_QUADS_H
#define GRT_QUADS_H

#include "vec.h"

enum { V_QUADS = V_BYTES / 16 };

/* Quad q is read from `at[q * step]`. */
V_INLINE vuint v_load_quads(const char *const *at, int step) {
#define V_QUAD(q) _mm_loadu_ps((const float *)at[q * step])
#if defined(V_AVX512)
    __m512 v = _mm512_insertf32x4(_mm512_castps128_ps512(V_QUAD(0)), V_QUAD(1), 1);
    return (vuint)_mm512_insertf32x4(_mm512_insertf32x4(v, V_QUAD(2), 2), V_QUAD(3), 3);
#elif defined(V_AVX2)
    return (vuint)_mm256_insertf128_ps(_mm256_castps128_ps256(V_QUAD(0)), V_QUAD(1), 1);
#else
    vuint v;
    for (int q = 0; q < V_QUADS; q++) memcpy((char *)&v + 16 * q, at[q * step], 16);
    return v;
#endif
}

#if defined(__clang__)
#define V_PICK(picked, a, b, places, count) \
    for (int i = 0; i < count; i++) picked[i] = places[i] < count ? a[places[i]] : b[places[i] - count]
#else
#define V_PICK(picked, a, b, places, count) picked = __builtin_shuffle(a, b, places)
#endif

/* In each quad, the elements of `size` bytes in one half of `a` and of `b`, by turns. */
V_INLINE vuint v_zip(vuint a, vuint b, int size, int half) {
#define V_ZIP(bytes, type)                                                            \
    if (size == bytes) {                                                              \
        enum { ALL = V_BYTES / bytes, N = 16 / bytes };                               \
        typedef type vector __attribute__((vector_size(V_BYTES)));                    \
        vector places = {0}, x = (vector)a, y = (vector)b, zipped = {0};              \
        _Pragma("GCC unroll 64") for (int i = 0; i < ALL; i++)                        \
            places[i] = i / N * N + half * N / 2 + i % N / 2 + i % 2 * ALL;           \
        V_PICK(zipped, x, y, places, ALL);                                            \
        return (vuint)zipped;                                                         \
    }
    V_ZIP(1, uint8_t) V_ZIP(2, uint16_t) V_ZIP(4, uint32_t) V_ZIP(8, uint64_t)
    return a;
}

/* The first V_LANES bytes of a quad, one to a lane. */
V_INLINE vuint v_widen_bytes(const uint8_t *quad) {
#if defined(V_AVX512)
    return (vuint)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)quad));
#elif defined(V_AVX2)
    return (vuint)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)quad));
#else
    vuint v = {0};
    memcpy(&v, quad, V_LANES);
    if (V_QUADS == 1) return v_zip(v_zip(v, (vuint){0}, 1, 0), (vuint){0}, 2, 0);
    for (int i = 0; i < V_LANES; i++) v[i] = quad[i];
    return v;
#endif
}

/* Lane i of `columns[k]` is element k of the 16 bytes at `rows[i]`, for elements of a constant
 * `size`. There are V_BYTES / size rows, and 16 / size columns. */
V_INLINE void v_load_columns(vuint *columns, const char *const *rows, int size) {
    const int count = 16 / size;
    vuint zipped[16];
    _Pragma("GCC unroll 16") for (int k = 0; k < count; k++)
        columns[k] = v_load_quads(rows + k, count);
    _Pragma("GCC unroll 4") for (int stage = 1; stage < count; stage *= 2) {
        _Pragma("GCC unroll 8") for (int k = 0; k < count / 2; k++) {
            zipped[2 * k] = v_zip(columns[k], columns[k + count / 2], size, 0);
            zipped[2 * k + 1] = v_zip(columns[k], columns[k + count / 2], size, 1);
        }
        _Pragma("GCC unroll 16") for (int k = 0; k < count; k++) columns[k] = zipped[k];
    }
}

#endif
