/* Transcendental functions of float32 vectors.
 *
 * Accuracy  docs/accuracy.md gives each function's bound, which holds over all of float32 with
 *           subnormals flushed to zero. NaN, infinities and zeros give what C's functions give.
 * Lanes     A lane's result never depends on the other lanes.
 * Fitting   benchmarks/fit_polynomials.py prints the coefficients, lowest power first.
 */
#ifndef GRT_VECMATH_H
#define GRT_VECMATH_H

#include <math.h>

#include "vec.h"

typedef double vdouble __attribute__((vector_size(8 * V_LANES)));
#define V_WIDEN(x) __builtin_convertvector(x, vdouble)
#define V_NARROW(x) __builtin_convertvector(x, vfloat)

#define V_SMALLEST 0x1p-126f
#define V_LOG2_E 1.44269504f
#define V_LN2_HIGH 0.693359375f /* short, so that its product with an exponent is exact */
#define V_LN2_LOW -2.12194440e-4f
#define V_ROUNDER 0x1.8p23f /* adding it rounds to a whole number, held in the lowest bits */

V_INLINE vfloat v_horner(vfloat x, const float *coefficients, int count) {
    vfloat sum = v_set(coefficients[count - 1]);
#pragma GCC unroll 16
    for (int i = count - 2; i >= 0; i--) sum = v_fma(sum, x, v_set(coefficients[i]));
    return sum;
}

#define V_POLYNOMIAL(x, ...) \
    v_horner(x, (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

/* NaN comes through. */
V_INLINE vfloat v_clamp(vfloat x, float low, float high) {
    return v_min(v_set(high), v_max(v_set(low), x));
}

/* NaN if either is. Of two zeros, the first. */
V_INLINE vfloat v_maximum(vfloat a, vfloat b) { return (vfloat)((vint)v_max(b, a) | (b != b)); }
V_INLINE vfloat v_minimum(vfloat a, vfloat b) { return (vfloat)((vint)v_min(b, a) | (b != b)); }

V_INLINE vfloat v_sign_bit(vfloat x) { return (vfloat)((vuint)x & 0x80000000u); }
V_INLINE vfloat v_xor(vfloat a, vfloat b) { return (vfloat)((vint)a ^ (vint)b); }

/* ---- Exponentials ---- */

/* floor(x / ln 2), from -127 to 128, and 2 to that power, which is 0 and infinity at the ends. */
V_INLINE vfloat v_binary_exponent(vfloat x, vfloat *power) {
    vfloat rounded = v_fma(x, v_set(V_LOG2_E), v_set(-0.49999997f)) + (V_ROUNDER + 127);
    *power = (vfloat)((vuint)rounded << 23);
    return rounded - (V_ROUNDER + 127);
}

/* exp(r) for r from 0 to ln 2. */
V_INLINE vfloat v_exp_reduced(vfloat r) {
    return V_POLYNOMIAL(r, 1.0f, 0.9999998f, 0.50000554f, 0.16661173f, 0.041910835f,
                        0.0077973125f, 0.0019464575f);
}

V_INLINE vfloat v_exp(vfloat x) {
    x = v_clamp(x, -88.0f, 89.0f);
    vfloat power, n = v_binary_exponent(x, &power);
    return power * v_exp_reduced(v_fma(n, v_set(-V_LN2_LOW), v_fma(n, v_set(-V_LN2_HIGH), x)));
}

/* exp(high + low), for a sum from -88 to 89 that one float would hold too coarsely. */
V_INLINE vfloat v_exp_of_sum(vfloat high, vfloat low) {
    vfloat power, n = v_binary_exponent(high + low, &power);
    vfloat r = v_fma(n, v_set(-V_LN2_HIGH), high) + v_fma(n, v_set(-V_LN2_LOW), low);
    return power * v_exp_reduced(r);
}

/* (exp(x) - 1) / 2 for x from -20 to 89. Halving keeps the last power of two finite. */
V_INLINE vfloat v_half_expm1(vfloat x) {
    vfloat rounded = v_fma(x, v_set(V_LOG2_E), v_set(V_ROUNDER + 126));
    vfloat n = rounded - (V_ROUNDER + 126), half_power = (vfloat)((vuint)rounded << 23);
    vfloat r = v_fma(n, v_set(-V_LN2_LOW), v_fma(n, v_set(-V_LN2_HIGH), x));
    vfloat rest = V_POLYNOMIAL(r, 0.5f, 0.16666545f, 0.041666396f, 0.008366403f, 0.0013941338f);
    return v_fma(half_power, v_fma(r * r, rest, r), half_power - 0.5f);
}

V_INLINE vfloat v_expm1(vfloat x) {
    vfloat half = v_half_expm1(v_clamp(x, -20.0f, 89.0f));
    return v_select(v_abs(x) < 0x1p-25f, x, half + half);
}

V_INLINE vfloat v_tanh(vfloat x) {
    vfloat size = v_min(v_set(10.0f), v_abs(x)), half = v_half_expm1(size + size);
    return v_xor(half / (half + 1.0f), v_sign_bit(x));
}

V_INLINE vfloat v_sigmoid(vfloat x) { return 1.0f / (1.0f + v_exp(-x)); }

/* ---- Logarithms ---- */

/* The m and e for which a positive, finite x is m * 2^e, with m from sqrt(1/2) to sqrt(2). */
V_INLINE vfloat v_mantissa(vfloat x, vfloat *exponent) {
    vint above = (vint)((vuint)x - (vuint)v_set(0.70710678f));
    *exponent = __builtin_convertvector(above >> 23, vfloat);
    return (vfloat)((above & 0x7fffff) + (vint)v_set(0.70710678f));
}

/* log(x) + tiny. `tiny` is ignored unless x is positive and finite. */
V_INLINE vfloat v_log_plus(vfloat x, vfloat tiny) {
    vfloat e, f = v_mantissa(x, &e) - 1.0f, z = f * f; /* in halves, for a shorter chain */
    vfloat even = V_POLYNOMIAL(z, -0.49999988f, -0.2500155f, -0.16610654f, -0.13217336f,
                               -0.07767904f);
    vfloat odd = V_POLYNOMIAL(z, 0.33333322f, 0.20002447f, 0.1417129f, 0.1296817f);
    vfloat y = v_fma(e, v_set((float)M_LN2), v_fma(z, v_fma(f, odd, even), f + tiny));
    vint is_special = (vint)((vuint)x + 0x7f800000) >= -0x1000000; /* the rest wrap lower */
    if (__builtin_expect(v_any(is_special), 0)) {
        vfloat special = v_select(x > 0.0f, x, v_set(NAN));
        y = v_select(is_special, v_select(v_abs(x) < V_SMALLEST, v_set(-INFINITY), special), y);
    }
    return y;
}

V_INLINE vfloat v_log(vfloat x) { return v_log_plus(x, v_set(-0.0f)); }

V_INLINE vfloat v_log1p(vfloat x) {
    vfloat sum = 1.0f + x, lost = x - (sum - 1.0f);
    return v_select(sum == 1.0f, x, v_log_plus(sum, lost / sum));
}

/* log(1 + exp(x)). */
V_INLINE vfloat v_softplus(vfloat x) {
    vfloat t = v_exp(-v_abs(x));
    vfloat ratio = V_POLYNOMIAL(t, 1.0f, -0.4999993f, 0.33330473f, -0.24958193f, 0.19693378f,
                                -0.1534957f, 0.106706865f, -0.057566874f, 0.020152498f,
                                -0.0033068748f);
    return v_fma(t, ratio, v_max(v_zero(), x));
}

/* The logarithm is taken in double precision, since y magnifies its error. */
V_INLINE vfloat v_pow(vfloat x, vfloat y) {
    vfloat size = v_abs(x), e;
    vdouble m = V_WIDEN(v_mantissa(size, &e)), s = (m - 1.0) / (m + 1.0), z = s * s;
    vdouble series = (2.0 / 7 + z * (2.0 / 9 + z * (2.0 / 11))) * z + 2.0 / 5; /* of 2 atanh s */
    vdouble t = V_WIDEN(y) * (V_WIDEN(e) * M_LN2 + s * (2.0 + z * (2.0 / 3 + z * series)));
    vfloat high = V_NARROW(t), low = V_NARROW(t - V_WIDEN(high));
    vfloat held = v_clamp(high, -88.0f, 89.0f);
    vfloat result = v_exp_of_sum(held, (vfloat)((vint)low & (held == high)));

    vint is_zero = (size == 0.0f) & (y > 0.0f);
    result = (vfloat)((vint)result & ~is_zero);
    vfloat rounded = y + V_ROUNDER;
    vint is_whole = (rounded - V_ROUNDER == y) & (v_abs(y) < 0x1p22f);
    result = v_xor(result, (vfloat)((vuint)v_sign_bit(x) & (vuint)rounded << 31));
    vint is_usual = ((size >= V_SMALLEST) | is_zero) & (size < INFINITY) & (v_abs(y) < INFINITY);
    is_usual &= ((vint)x >= 0) | is_whole;
    if (__builtin_expect(v_any(~is_usual), 0))
        for (int i = 0; i < V_LANES; i++)
            if (!is_usual[i]) result[i] = powf(x[i], y[i]);
    return result;
}

/* ---- The error function ---- */

/* Past the fitted range the quotient is constant, so the product outgrows 1 and is cut to it. */
V_INLINE vfloat v_erf(vfloat x) {
    vfloat z = v_min(v_set(15.0f), x * x);
    vfloat top = V_POLYNOMIAL(z, 1.1283791f, 0.20753135f, 0.0547295f, 0.004418631f,
                              0.00028540634f, 1.7347008e-06f);
    vfloat bottom = V_POLYNOMIAL(z, 1.0f, 0.51725155f, 0.12092831f, 0.016293176f, 0.0012941918f,
                                 3.4847475e-05f);
    return v_clamp(x * top / bottom, -1.0f, 1.0f);
}

V_INLINE vfloat v_erfc(vfloat x) {
    vfloat a = v_min(v_set(9.3f), v_abs(x));
    vfloat top = V_POLYNOMIAL(a, 1.0f, 1.2294055f, 0.7220627f, 0.22462602f, 0.031813744f);
    vfloat bottom = V_POLYNOMIAL(a, 1.0f, 2.357785f, 2.382532f, 1.3075376f, 0.3981696f,
                                 0.05638756f);
    vfloat head = (vfloat)((vint)a & ~0xfff); /* its square is exact */
    vfloat tail = v_exp_of_sum(-head * head, (head - a) * (head + a)) * (top / bottom);
    return v_select(x < 0.0f, 2.0f - tail, tail);
}

/* ---- Trigonometry ---- */

/* sin(x - turns * pi), negated where `sign` has its top bit set. The angle is about +-pi/2. */
V_INLINE vfloat v_sin_reduced(vfloat x, vfloat turns, vuint sign) {
#if V_HAS_FMA
    vfloat r = v_fma(turns, v_set(-0x1.921fb6p1f), x);
    r = v_fma(turns, v_set(0x1.ee59dap-49f), v_fma(turns, v_set(0x1.777a5cp-24f), r));
#else
    vdouble wide = V_WIDEN(turns);
    vfloat r = V_NARROW(V_WIDEN(x) - wide * 0x1.921fb544p1 - wide * 0x1.0b4611a626331p-33);
#endif
    vfloat z = r * r;
    vfloat rest = V_POLYNOMIAL(z, -0.1666666f, 0.0083330665f, -0.00019809374f, 2.604806e-06f);
    return v_xor(v_clamp(v_fma(r * z, rest, r), -1.0f, 1.0f), (vfloat)sign);
}

/* Angles too large for three floats' worth of pi are rare, and left to the C library. */
#define V_LARGEST_ANGLE 65536.0f

static __attribute__((noinline, cold, unused)) vfloat v_mend_large_angles(
    vfloat x, vfloat y, float (*function)(float)) {
    for (int i = 0; i < V_LANES; i++)
        if (fabsf(x[i]) > V_LARGEST_ANGLE) y[i] = function(x[i]);
    return y;
}

V_INLINE vfloat v_sin(vfloat x) {
    vfloat size = v_abs(x), rounded = v_fma(size, v_set((float)M_1_PI), v_set(V_ROUNDER));
    vuint sign = (vuint)rounded << 31 ^ (vuint)v_sign_bit(x);
    vfloat y = v_sin_reduced(size, rounded - V_ROUNDER, sign);
    return v_any(size > V_LARGEST_ANGLE) ? v_mend_large_angles(x, y, sinf) : y;
}

V_INLINE vfloat v_cos(vfloat x) {
    vfloat size = v_abs(x), rounded = v_fma(size, v_set((float)M_1_PI), v_set(0.5f)) + V_ROUNDER;
    vfloat y = v_sin_reduced(size, rounded - V_ROUNDER - 0.5f, (vuint)rounded << 31);
    y = v_select(size < 0x1p-12f, v_set(1.0f), y);
    return v_any(size > V_LARGEST_ANGLE) ? v_mend_large_angles(x, y, cosf) : y;
}

V_INLINE vfloat v_tan(vfloat x) { return v_sin(x) / v_cos(x); }

/* ---- Activations, rounded much as their spelled-out forms are ---- */

V_INLINE vfloat v_swish(vfloat x) { return x / (1.0f + v_exp(-x)); }

V_INLINE vfloat v_gelu(vfloat x) { return 0.5f * x * (1.0f + v_erf(x * (float)M_SQRT1_2)); }

/* (1 + tanh u) / 2 is sigmoid 2u. */
V_INLINE vfloat v_gelu_tanh(vfloat x) {
    vfloat minus_twice = x * V_POLYNOMIAL(x * x, -2 * 0.79788456f, -2 * 0.79788456f * 0.044715f);
    return x / (1.0f + v_exp(minus_twice));
}

#endif
