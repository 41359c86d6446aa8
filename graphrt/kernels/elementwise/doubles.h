/* The commonest functions of float64, without branches, so that loops over them vectorize.
 * The polynomials are Taylor series. docs/accuracy.md has the bounds; subnormals count as zero. */
#ifndef GRT_DOUBLES_H
#define GRT_DOUBLES_H

#include <math.h>

#include "simd/vec.h"

#define D_LN2_HIGH 0x1.62e42fefp-1 /* short, so that its product with an exponent is exact */
#define D_LN2_LOW 0x1.473de6af278edp-34
#define D_ROUNDER 0x1.8p52 /* adding it rounds to a whole number, held in the lowest bits */

V_INLINE double d_fma(double a, double b, double c) { return V_HAS_FMA ? fma(a, b, c) : a * b + c; }
V_INLINE double d_choose(int is, double yes, double no) { return is ? yes : no; }

V_INLINE uint64_t d_bits(double x) {
    uint64_t bits;
    memcpy(&bits, &x, 8);
    return bits;
}

V_INLINE double d_from_bits(uint64_t bits) {
    double x;
    memcpy(&x, &bits, 8);
    return x;
}

/* `coefficients` come lowest power first, and `count` is even. Two chains halve the wait. */
V_INLINE double d_polynomial(double x, const double *coefficients, int count) {
    double z = x * x, even = coefficients[count - 2], odd = coefficients[count - 1];
#pragma GCC unroll 8
    for (int i = count - 4; i >= 0; i -= 2)
        even = d_fma(even, z, coefficients[i]), odd = d_fma(odd, z, coefficients[i + 1]);
    return d_fma(odd, x, even);
}

/* exp(r) - 1, where x is r + n ln 2. `rounded` is D_ROUNDER + n. */
V_INLINE double d_expm1_reduced(double x, double *rounded) {
    static const double inverse_factorials[] = {
        1. / 2,     1. / 6,      1. / 24,      1. / 120,      1. / 720,       1. / 5040,
        1. / 40320, 1. / 362880, 1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800};
    *rounded = d_fma(x, M_LOG2E, D_ROUNDER);
    double n = *rounded - D_ROUNDER, r = d_fma(n, -D_LN2_LOW, d_fma(n, -D_LN2_HIGH, x));
    return d_fma(r * r, d_polynomial(r, inverse_factorials, 12), r);
}

/* The power of two is applied in two steps, so that each is a normal number. */
V_INLINE double d_exp(double x) {
    x = d_choose(x < -750, -750, d_choose(x > 750, 750, x));
    double rounded, reduced = 1 + d_expm1_reduced(x, &rounded);
    uint64_t biased = d_bits(rounded) + 2 * 1023, half = biased >> 1;
    return reduced * d_from_bits(half << 52) * d_from_bits((biased - half) << 52);
}

V_INLINE double d_tanh(double x) {
    double rounded, reduced = d_expm1_reduced(2 * d_choose(fabs(x) > 20, 20, fabs(x)), &rounded);
    double power = d_from_bits((d_bits(rounded) + 1023) << 52);
    double grown = d_fma(power, reduced, power - 1);
    return copysign(grown / (grown + 2), x);
}

/* log(1 + f) is 2 atanh(s) for s = f / (2 + f), and 2s is f - sf. */
V_INLINE double d_log(double x) {
    static const double series[] = {2. / 3,  2. / 5,  2. / 7,  2. / 9,  2. / 11,
                                    2. / 13, 2. / 15, 2. / 17, 2. / 19, 2. / 21};
    uint64_t moved = d_bits(x) + (d_bits(1) - d_bits(M_SQRT1_2));
    double e = d_from_bits(d_bits(D_ROUNDER) + (moved >> 52)) - (D_ROUNDER + 1023);
    double f = d_from_bits((moved & 0xfffffffffffff) + d_bits(M_SQRT1_2)) - 1;
    double s = f / (2 + f), z = s * s, rest = z * d_polynomial(z, series, 10);
    double y = d_fma(e, D_LN2_HIGH, f + d_fma(s, rest - f, e * D_LN2_LOW));
    y = d_choose(x < INFINITY, d_choose(x > 0, y, NAN), x);
    return d_choose(fabs(x) < 0x1p-1022, -INFINITY, y);
}

#endif
