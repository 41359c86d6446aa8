/* Transcendental functions of vectors, in the computed dtype.
 *
 * Accuracy  docs/accuracy.md gives each function's bound, with subnormals flushed to zero.
 *           NaN, infinities and zeros give what C's functions give.
 * Lanes     A lane's result never depends on the other lanes.
 */
#ifndef GRT_VECMATH_H
#define GRT_VECMATH_H

#include <math.h>

#include "polynomials.h"

#define V_FRACTION_BITS V_BY_DTYPE(23, 52)
#define V_SIGN_POSITION (8 * V_REAL_BYTES - 1)
#define V_BIAS V_BY_DTYPE(127, 1023)
#define V_SMALLEST V_BY_DTYPE(0x1p-126f, 0x1p-1022)
#define V_LIBM(name) V_BY_DTYPE(name##f, name)

/* Adding it rounds to a whole number, held in the lowest bits. */
#define V_ROUNDER V_BY_DTYPE(0x1.8p23f, 0x1.8p52)

/* A little low, so that exponents err toward zero and nothing overflows early. */
#define V_LOG2_E V_BY_DTYPE(1.44269504f, 1.44269504088896)

/* The high part is short, so that its product with an exponent is exact. */
#define V_LN2_HIGH V_BY_DTYPE(0.693359375f, 0x1.62e42fefa4p-1)
#define V_LN2_LOW V_BY_DTYPE(-2.12194440e-4f, -0x1.8432a1b0e2634p-43)

/* The exponentials of these are 0 and infinity. */
#define V_UNDERFLOWS V_BY_DTYPE(-88.0f, -709.0)
#define V_OVERFLOWS V_BY_DTYPE(89.0f, 710.0)

/* A number below this has a square that is lost when added to 1. */
#define V_NEGLIGIBLE V_BY_DTYPE(0x1p-12f, 0x1p-27)

#if V_REAL_BYTES == 4
typedef double vdouble __attribute__((vector_size(8 * V_LANES)));
#define V_WIDEN(x) __builtin_convertvector(x, vdouble)
#define V_NARROW(x) __builtin_convertvector(x, vreal)
#endif

/* NaN comes through. */
V_INLINE vreal v_clamp(vreal x, real low, real high) {
    return v_min(v_set(high), v_max(v_set(low), x));
}

/* NaN if either is. Of two zeros, the first. */
V_INLINE vreal v_maximum(vreal a, vreal b) { return (vreal)((vint)v_max(b, a) | (b != b)); }
V_INLINE vreal v_minimum(vreal a, vreal b) { return (vreal)((vint)v_min(b, a) | (b != b)); }

V_INLINE vreal v_sign_bit(vreal x) { return (vreal)((vint)x & (vint)v_set(-0.0f)); }
V_INLINE vreal v_xor(vreal a, vreal b) { return (vreal)((vint)a ^ (vint)b); }

/* Have the C library work out the lanes of `result` that are `rare`. */
#define V_LEAVE_TO_LIBM(result, rare, function, ...) \
    if (__builtin_expect(v_any(rare), 0))            \
        for (int i = 0; i < V_LANES; i++)            \
            if ((rare)[i]) result[i] = V_LIBM(function)(__VA_ARGS__)

/* ---- Exponentials ---- */

V_INLINE vreal v_two_to(vuint biased) { return (vreal)(biased << V_FRACTION_BITS); }

/* floor(x / ln 2), and 2 to that power, for x from V_UNDERFLOWS to V_OVERFLOWS. */
V_INLINE vreal v_binary_exponent(vreal x, vreal *power) {
    vreal under_half = v_set(V_BY_DTYPE(-0.49999997f, -0.49999999999999994));
    vreal rounded = v_fma(x, v_set(V_LOG2_E), under_half) + (V_ROUNDER + V_BIAS);
    *power = v_two_to((vuint)rounded);
    return rounded - (V_ROUNDER + V_BIAS);
}

/* x - n ln 2. */
V_INLINE vreal v_less_ln2(vreal x, vreal n) {
    return v_fma(n, v_set(-V_LN2_LOW), v_fma(n, v_set(-V_LN2_HIGH), x));
}

/* exp(r) - 1, where x is r + n ln 2 for the nearest n. `biased` ends in the bits of n + bias. */
V_INLINE vreal v_expm1_reduced(vreal x, real bias, vuint *biased) {
    vreal rounded = v_fma(x, v_set(V_LOG2_E), v_set(V_ROUNDER + bias));
    vreal r = v_less_ln2(x, rounded - (V_ROUNDER + bias));
    *biased = (vuint)rounded;
    return v_fma(r * r, V_POLYNOMIAL(r, V_EXPM1), r);
}

V_INLINE vreal v_exp(vreal x) {
    x = v_clamp(x, V_UNDERFLOWS, V_OVERFLOWS);
#if V_REAL_BYTES == 4
    vreal power, n = v_binary_exponent(x, &power);
    return power * V_POLYNOMIAL(v_less_ln2(x, n), V_EXP);
#else /* more exact; the power of two is applied in halves, so that each is a normal number */
    vuint biased;
    vreal reduced = 1.0 + v_expm1_reduced(x, 2 * V_BIAS, &biased);
    return reduced * v_two_to(biased >> 1) * v_two_to(biased - (biased >> 1));
#endif
}

/* exp(high + low), for a sum within those limits that one number would hold too coarsely. */
V_INLINE vreal v_exp_of_sum(vreal high, vreal low) {
    vreal power, n = v_binary_exponent(high + low, &power);
    vreal head = v_fma(n, v_set(-V_LN2_HIGH), high), tail = v_fma(n, v_set(-V_LN2_LOW), low);
    vreal r = head + tail, fitted = V_POLYNOMIAL(r, V_EXP);
#if V_REAL_BYTES == 4
    return power * fitted;
#else /* put back what each sum lost, so that a power which float64 can hold comes out exact */
    vreal lost = (high - v_fma(n, v_set(V_LN2_HIGH), head)) + ((head - r) + tail), sum = 1.0 + r;
    return power * (sum + v_fma(r * r, fitted, v_fma(lost, sum, (1.0 - sum) + r)));
#endif
}

/* (exp(x) - 1) / 2 for x from -40 to V_OVERFLOWS. Halving keeps the last power of two finite. */
V_INLINE vreal v_half_expm1(vreal x) {
    vuint biased;
    vreal reduced = v_expm1_reduced(x, V_BIAS - 1, &biased), half_power = v_two_to(biased);
    return v_fma(half_power, reduced, half_power - 0.5f);
}

V_INLINE vreal v_expm1(vreal x) {
    vreal half = v_half_expm1(v_clamp(x, -40.0f, V_OVERFLOWS));
    return v_select(v_abs(x) < V_NEGLIGIBLE * V_NEGLIGIBLE / 2, x, half + half);
}

V_INLINE vreal v_tanh(vreal x) {
    vreal size = v_min(v_set(V_BY_DTYPE(10, 20)), v_abs(x)), half = v_half_expm1(size + size);
    return v_xor(half / (half + 1.0f), v_sign_bit(x));
}

V_INLINE vreal v_sigmoid(vreal x) { return 1.0f / (1.0f + v_exp(-x)); }

/* ---- Logarithms ---- */

/* The m and e for which a positive, finite x is m * 2^e, with m from sqrt(1/2) to sqrt(2). */
V_INLINE vreal v_mantissa(vreal x, vreal *exponent) {
    vuint least = (vuint)v_set(M_SQRT1_2), above = (vuint)x - least;
#if V_REAL_BYTES == 4
    *exponent = __builtin_convertvector((vint)above >> 23, vreal);
#else /* only AVX-512 converts int64, or shifts it with its sign */
    vuint biased = (above + (vuint)v_set(1)) >> 52;
    *exponent = (vreal)(biased + (vuint)v_set(V_ROUNDER)) - (V_ROUNDER + V_BIAS);
#endif
    return (vreal)((above & (((lane_uint)1 << V_FRACTION_BITS) - 1)) + least);
}

/* log(x) + tiny. `tiny` is ignored unless x is positive and finite. */
V_INLINE vreal v_log_plus(vreal x, vreal tiny) {
    vreal e, f = v_mantissa(x, &e) - 1.0f, z = f * f; /* in halves, for a shorter chain */
    vreal fitted = v_fma(f, V_POLYNOMIAL(z, V_LOG_ODD), V_POLYNOMIAL(z, V_LOG_EVEN));
#if V_REAL_BYTES == 4
    vreal y = v_fma(e, v_set(M_LN2), v_fma(z, fitted, f + tiny));
    vint is_special = (vint)((vuint)x + 0x7f800000) >= -0x1000000; /* the rest wrap lower */
#else
    vreal y = v_fma(e, v_set(V_LN2_HIGH), f + v_fma(z, fitted, v_fma(e, v_set(V_LN2_LOW), tiny)));
    vint is_special = v_clamp(x, V_SMALLEST, __DBL_MAX__) != x;
#endif
    if (__builtin_expect(v_any(is_special), 0)) {
        vreal special = v_select(x > 0.0f, x, v_set(NAN));
        y = v_select(is_special, v_select(v_abs(x) < V_SMALLEST, v_set(-INFINITY), special), y);
    }
    return y;
}

V_INLINE vreal v_log(vreal x) { return v_log_plus(x, v_set(-0.0f)); }

V_INLINE vreal v_log1p(vreal x) {
    vreal sum = 1.0f + x, lost = x - (sum - 1.0f);
    return v_select(sum == 1.0f, x, v_log_plus(sum, lost / sum));
}

/* log(1 + exp(x)). */
V_INLINE vreal v_softplus(vreal x) {
    vreal t = v_exp(-v_abs(x)), line = v_max(v_zero(), x);
    return V_BY_DTYPE(v_fma(t, V_POLYNOMIAL(t, V_SOFTPLUS), line), v_log1p(t) + line);
}

/* y log(x) as the result plus `low`. y magnifies the logarithm's error, so that is taken in twice
 * the precision: log(m) is 2 atanh(s), for s = (m - 1) / (m + 1). */
V_INLINE vreal v_times_log(vreal y, vreal x, vreal *low) {
#if V_REAL_BYTES == 4
    vreal e;
    vdouble m = V_WIDEN(v_mantissa(x, &e)), s = (m - 1.0) / (m + 1.0), z = s * s;
    vdouble series = (2.0 / 7 + z * (2.0 / 9 + z * (2.0 / 11))) * z + 2.0 / 5;
    vdouble t = V_WIDEN(y) * (V_WIDEN(e) * M_LN2 + s * (2.0 + z * (2.0 / 3 + z * series)));
    *low = V_NARROW(t - V_WIDEN(V_NARROW(t)));
    return V_NARROW(t);
#else /* each `_low` is what rounding took from its namesake, which needs V_HAS_FMA */
    vreal e, m = v_mantissa(x, &e), bottom = m + 1.0, inverse = 1.0 / bottom;
    vreal s = (m - 1.0) * inverse, z = s * s, cube = z * s, third = cube * (2.0 / 3);
    vreal s_low = v_fma(-s, m - (bottom - 1.0), v_fma(-s, bottom, m - 1.0)) * inverse;
    vreal cube_low = v_fma(v_fma(s, s, -z), s, v_fma(z, s, -cube));
    vreal third_low = v_fma(cube_low, v_set(2.0 / 3), v_fma(cube, v_set(2.0 / 3), -third));
    vreal rest = v_fma(z, V_POLYNOMIAL(z, V_ATANH), v_set(0x1p-53 / 3)); /* what 2.0 / 3 lacks */
    vreal sum = (s + s) + third, sum_low = ((s + s) - sum) + third + third_low;
    vreal whole = e * V_LN2_HIGH, rough = whole + sum;
    vreal fine = v_fma(s_low, V_POLYNOMIAL(z, 2, 2, 2), (whole - rough) + sum + sum_low);
    fine = v_fma(cube, rest, v_fma(e, v_set(V_LN2_LOW), fine));
    vreal logarithm = rough + fine, high = y * logarithm;
    *low = v_fma(y, (rough - logarithm) + fine, v_fma(y, logarithm, -high));
    return high;
#endif
}

V_INLINE vreal v_pow(vreal x, vreal y) {
    vreal size = v_abs(x), low, high = v_times_log(y, size, &low);
    vreal held = v_clamp(high, V_UNDERFLOWS, V_OVERFLOWS);
    vreal result = v_exp_of_sum(held, (vreal)((vint)low & (held == high)));

    vint is_zero = (size == 0.0f) & (y > 0.0f);
    result = (vreal)((vint)result & ~is_zero);
    vreal rounded = y + V_ROUNDER;
    vint is_whole = (rounded - V_ROUNDER == y) & (v_abs(y) < V_ROUNDER / 3);
    result = v_xor(result, (vreal)((vuint)v_sign_bit(x) & (vuint)rounded << V_SIGN_POSITION));
    vint is_usual = ((size >= V_SMALLEST) | is_zero) & (size < INFINITY) & (v_abs(y) < INFINITY);
    is_usual &= (((vint)x >= 0) | is_whole) & -V_BY_DTYPE(1, V_HAS_FMA);
    V_LEAVE_TO_LIBM(result, ~is_usual, pow, x[i], y[i]);
    return result;
}

/* ---- The error function ---- */

/* erfc(size) / exp(-size^2). */
V_INLINE vreal v_scaled_erfc(vreal size) {
    return V_POLYNOMIAL(size, V_ERFC_TOP) / V_POLYNOMIAL(size, V_ERFC_BOTTOM);
}

V_INLINE vreal v_erf(vreal x) {
#if V_REAL_BYTES == 4
    /* Past the fitted range the quotient is constant, so the product outgrows 1 and is cut to it. */
    vreal z = v_min(v_set(15.0f), x * x);
    return v_clamp(x * V_POLYNOMIAL(z, V_ERF_TOP) / V_POLYNOMIAL(z, V_ERF_BOTTOM), -1.0f, 1.0f);
#else
    vreal size = v_min(v_set(6.0), v_abs(x)), z = size * size;
    vreal near = size * (1.0 + V_POLYNOMIAL(z, V_ERF));
    vreal far = v_fma(-v_exp(-z), v_scaled_erfc(size), v_set(1.0));
    return v_xor(v_select(size < 1.0, near, far), v_sign_bit(x));
#endif
}

V_INLINE vreal v_erfc(vreal x) {
    vreal a = v_min(v_set(V_BY_DTYPE(9.3f, 26.6)), v_abs(x));
    vreal head = (vreal)((vint)a & ~V_BY_DTYPE(0xfff, 0x7ffffff)); /* its square is exact */
    vreal tail = v_exp_of_sum(-head * head, (head - a) * (head + a)) * v_scaled_erfc(a);
    return v_select(x < 0.0f, 2.0f - tail, tail);
}

/* ---- Trigonometry ---- */

/* sin(x - turns * pi), negated where `sign` has its top bit set. The angle is about +-pi/2. */
V_INLINE vreal v_sin_reduced(vreal x, vreal turns, vuint sign) {
#if V_REAL_BYTES == 8 /* short parts of pi, whose products are exact */
    vreal r = v_fma(turns, v_set(-0x1.0b4611a6p-33), v_fma(turns, v_set(-0x1.921fb544p1), x));
    r = v_fma(turns, v_set(-0x1.b839a252049c1p-103), v_fma(turns, v_set(-0x1.3198a2ep-68), r));
#elif V_HAS_FMA
    vreal r = v_fma(turns, v_set(-0x1.921fb6p1f), x);
    r = v_fma(turns, v_set(0x1.ee59dap-49f), v_fma(turns, v_set(0x1.777a5cp-24f), r));
#else
    vdouble wide = V_WIDEN(turns);
    vreal r = V_NARROW(V_WIDEN(x) - wide * 0x1.921fb544p1 - wide * 0x1.0b4611a626331p-33);
#endif
    vreal z = r * r;
    return v_xor(v_clamp(v_fma(r * z, V_POLYNOMIAL(z, V_SIN), r), -1.0f, 1.0f), (vreal)sign);
}

/* Angles too large for those parts of pi are rare, and left to the C library. */
#define V_LARGEST_ANGLE 65536.0f

static __attribute__((noinline, cold, unused)) vreal v_mend_large_angles(vreal x, vreal y,
                                                                         real (*function)(real)) {
    for (int i = 0; i < V_LANES; i++)
        if (fabs(x[i]) > V_LARGEST_ANGLE) y[i] = function(x[i]);
    return y;
}

V_INLINE vreal v_sin(vreal x) {
    vreal size = v_abs(x), rounded = v_fma(size, v_set(M_1_PI), v_set(V_ROUNDER));
    vuint sign = (vuint)rounded << V_SIGN_POSITION ^ (vuint)v_sign_bit(x);
    vreal y = v_sin_reduced(size, rounded - V_ROUNDER, sign);
    return v_any(size > V_LARGEST_ANGLE) ? v_mend_large_angles(x, y, V_LIBM(sin)) : y;
}

V_INLINE vreal v_cos(vreal x) {
    vreal size = v_abs(x), rounded = v_fma(size, v_set(M_1_PI), v_set(0.5f)) + V_ROUNDER;
    vreal y = v_sin_reduced(size, rounded - V_ROUNDER - 0.5f, (vuint)rounded << V_SIGN_POSITION);
    y = v_select(size < V_NEGLIGIBLE, v_set(1.0f), y);
    return v_any(size > V_LARGEST_ANGLE) ? v_mend_large_angles(x, y, V_LIBM(cos)) : y;
}

V_INLINE vreal v_tan(vreal x) { return v_sin(x) / v_cos(x); }

/* ---- Activations, rounded much as their spelled-out forms are ---- */

V_INLINE vreal v_swish(vreal x) { return x / (1.0f + v_exp(-x)); }

V_INLINE vreal v_gelu(vreal x) { return 0.5f * x * (1.0f + v_erf(x * (real)M_SQRT1_2)); }

/* (1 + tanh u) / 2 is sigmoid 2u. */
V_INLINE vreal v_gelu_tanh(vreal x) {
    const real scale = -M_2_SQRTPI * M_SQRT2;
    return x / (1.0f + v_exp(x * V_POLYNOMIAL(x * x, scale, scale * (real)0.044715)));
}

#endif
