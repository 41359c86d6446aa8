/* Casts of the 8-bit floats, without branches, so that loops over them are vectorized.
 *
 * e5m2 has infinities. e4m3fn has none, and what overflows it becomes NaN. Ties round to even. */
#ifndef GRT_FLOAT8_H
#define GRT_FLOAT8_H

#include <stdint.h>

typedef union {
    float value;
    int32_t bits;
} float_bits;

static inline int32_t bits_of_float(float x) { return (float_bits){.value = x}.bits; }
static inline float float_of_bits(int32_t bits) { return (float_bits){.bits = bits}.value; }

static inline __attribute__((always_inline)) float widen_float8(uint8_t stored, int is_e5m2) {
    const int digits = is_e5m2 ? 2 : 3, bias = is_e5m2 ? 15 : 7;
    const int32_t size = stored & 0x7f, normal = (size << (23 - digits)) + ((127 - bias) << 23);
    const int32_t subnormal = bits_of_float((float)size * (is_e5m2 ? 0x1p-16f : 0x1p-9f));
    int32_t bits = size < 1 << digits ? subnormal : normal;
    bits = is_e5m2 && size == 0x7c ? 0x7f800000 : bits;
    bits = size > (is_e5m2 ? 0x7c : 0x7e) ? 0x7fc00000 : bits;
    return float_of_bits(bits | (int32_t)((uint32_t)(stored & 0x80) << 24));
}

static inline __attribute__((always_inline)) uint8_t narrow_to_float8(float x, int is_e5m2) {
    const int digits = is_e5m2 ? 2 : 3, bias = is_e5m2 ? 15 : 7, overflow = is_e5m2 ? 0x7c : 0x7f;
    const int32_t given = bits_of_float(x) & INT32_MAX, least = (128 - bias) << 23, vast = (127 + 17) << 23;
    const int32_t size = given < vast ? given : vast, power = (size > least ? size : least) & 0x7f800000;
    /* Adding a large multiple of the size's power of two rounds it to a few bits, at the bottom. */
    const int32_t kept = bits_of_float(float_of_bits(size) + float_of_bits(power + ((23 - digits) << 23))) & 0xff;
    int32_t bits = kept + ((power - least) >> (23 - digits));
    bits = bits < overflow ? bits : overflow;
    bits = is_e5m2 && given > 0x7f800000 ? 0x7e : bits;
    return bits | ((uint32_t)bits_of_float(x) >> 24 & 0x80);
}

#endif
