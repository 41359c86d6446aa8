/* The less common functions of vectors, made from those of vecmath.h and on its terms. */
#ifndef GRT_VECMATH_RARE_H
#define GRT_VECMATH_RARE_H

#include "simd/vecmath.h"

/* ---- Inverse trigonometry ---- */

/* The angle of the point (x, y). */
V_INLINE vreal v_atan2(vreal y, vreal x) {
    vreal across = v_abs(x), up = v_abs(y);
    vreal r = v_minimum(across, up) / v_maximum(across, up);
    r = v_select(across == up, v_select(up == 0.0f, up, v_set(1.0f)), r); /* 0/0 and inf/inf */
    vreal z = r * r;
    vreal angle = v_fma(r * z, V_POLYNOMIAL(z, V_ATAN), r);
    angle = v_select(up > across, (real)M_PI_2 - angle, angle);
    return v_xor(v_select((vint)x < 0, (real)M_PI - angle, angle), v_sign_bit(y));
}

V_INLINE vreal v_atan(vreal x) { return v_atan2(x, v_set(1.0f)); }
V_INLINE vreal v_asin(vreal x) { return v_atan2(x, v_sqrt((1.0f - x) * (1.0f + x))); }
V_INLINE vreal v_acos(vreal x) { return v_atan2(v_sqrt((1.0f - x) * (1.0f + x)), x); }

/* ---- Hyperbolic functions ---- */

/* exp(size) / 2, which is finite for a little longer than exp(size) is. */
V_INLINE vreal v_half_exp(vreal size) {
    return v_exp_of_sum(v_min(v_set(V_OVERFLOWS + 0.5f), size) - V_LN2_HIGH, v_set(-V_LN2_LOW));
}

V_INLINE vreal v_cosh(vreal x) {
    vreal size = v_abs(x), half = v_half_exp(size);
    return v_select(size < V_NEGLIGIBLE, v_set(1.0f), v_max(v_set(1.0f), half + 0.25f / half));
}

V_INLINE vreal v_sinh(vreal x) {
    vreal size = v_abs(x), half = v_half_exp(size), z = x * x;
    vreal near = v_fma(size * z, V_POLYNOMIAL(z, V_SINH), size);
    return v_xor(v_select(size < 1.0f, near, half - 0.25f / half), v_sign_bit(x));
}

/* log(1 + near), or where `size` is too large to be squared, log(2 * size). */
V_INLINE vreal v_log1p_or_far(vreal near, vreal size) {
    vint is_far = size > V_BY_DTYPE(0x1p30f, 0x1p60);
    vreal y = v_log1p(v_select(is_far, size, near));
    return v_select(is_far, y + (real)M_LN2, y);
}

V_INLINE vreal v_asinh(vreal x) {
    vreal size = v_abs(x), z = x * x;
    return v_xor(v_log1p_or_far(size + z / (1.0f + v_sqrt(1.0f + z)), size), v_sign_bit(x));
}

V_INLINE vreal v_acosh(vreal x) {
    vreal above = v_select(x >= 1.0f, x - 1.0f, v_set(NAN));
    return v_log1p_or_far(above + v_sqrt(above * (x + 1.0f)), x);
}

V_INLINE vreal v_atanh(vreal x) {
    vreal size = v_abs(x), y = 0.5f * v_log1p((size + size) / (1.0f - size));
    return v_xor(v_select(size > 1.0f, v_set(NAN), y), v_sign_bit(x));
}

/* ---- Remainders, which are exact ---- */

/* With the sign of x. Every step is exact while the quotient is small. */
V_INLINE vreal v_mod(vreal x, vreal y) {
    vint is_usual = (v_abs(x) < V_BY_DTYPE(0x1p27f, 0x1p50) * v_abs(y)) & (v_abs(y) < INFINITY);
#if V_REAL_BYTES == 4
    vdouble top = V_WIDEN(v_abs(x)), bottom = V_WIDEN(v_abs(y));
    vreal rest = V_NARROW(top - V_WIDEN(__builtin_convertvector(top / bottom, vint)) * bottom);
#else /* the nearest quotient may be one too many, and its remainder tiny enough to be flushed */
    vreal rest = v_fma(V_ROUNDER - (v_abs(x / y) + V_ROUNDER), v_abs(y), v_abs(x));
    rest = v_select(rest < 0.0, rest + v_abs(y), rest);
    is_usual &= (v_abs(y) > 0x1p-900) & -V_HAS_FMA;
#endif
    rest = v_xor(rest, v_sign_bit(x));
    V_LEAVE_TO_LIBM(rest, ~is_usual, fmod, x[i], y[i]);
    return rest;
}

/* With the sign of y, unless it is zero. */
V_INLINE vreal v_floor_mod(vreal x, vreal y) {
    vreal rest = v_mod(x, y);
    return v_select((rest != 0.0f) & ((rest < 0.0f) ^ (y < 0.0f)), rest + y, rest);
}

#endif
