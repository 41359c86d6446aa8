/* The less common functions of float32 vectors, made from those of vecmath.h and on its terms. */
#ifndef GRT_VECMATH_RARE_H
#define GRT_VECMATH_RARE_H

#include "simd/vecmath.h"

/* ---- Inverse trigonometry ---- */

/* The angle of the point (x, y). */
V_INLINE vfloat v_atan2(vfloat y, vfloat x) {
    vfloat across = v_abs(x), up = v_abs(y);
    vfloat r = v_minimum(across, up) / v_maximum(across, up);
    r = v_select(across == up, v_select(up == 0.0f, up, v_set(1.0f)), r); /* 0/0 and inf/inf */
    vfloat z = r * r;
    vfloat rest = V_POLYNOMIAL(z, -0.33333167f, 0.19994147f, -0.14214285f, 0.10679223f,
                               -0.07581154f, 0.04356009f, -0.016585084f, 0.002975537f);
    vfloat angle = v_fma(r * z, rest, r);
    angle = v_select(up > across, (float)M_PI_2 - angle, angle);
    return v_xor(v_select((vint)x < 0, (float)M_PI - angle, angle), v_sign_bit(y));
}

V_INLINE vfloat v_atan(vfloat x) { return v_atan2(x, v_set(1.0f)); }
V_INLINE vfloat v_asin(vfloat x) { return v_atan2(x, v_sqrt((1.0f - x) * (1.0f + x))); }
V_INLINE vfloat v_acos(vfloat x) { return v_atan2(v_sqrt((1.0f - x) * (1.0f + x)), x); }

/* ---- Hyperbolic functions ---- */

/* exp(size) / 2, which is finite for a little longer than exp(size) is. */
V_INLINE vfloat v_half_exp(vfloat size) {
    return v_exp_of_sum(v_min(v_set(89.5f), size) - V_LN2_HIGH, v_set(-V_LN2_LOW));
}

V_INLINE vfloat v_cosh(vfloat x) {
    vfloat size = v_abs(x), half = v_half_exp(size);
    return v_select(size < 0x1p-12f, v_set(1.0f), v_max(v_set(1.0f), half + 0.25f / half));
}

V_INLINE vfloat v_sinh(vfloat x) {
    vfloat size = v_abs(x), half = v_half_exp(size), z = x * x;
    vfloat series = V_POLYNOMIAL(z, 1.0f / 6, 1.0f / 120, 1.0f / 5040, 1.0f / 362880);
    vfloat y = v_select(size < 1.0f, v_fma(size * z, series, size), half - 0.25f / half);
    return v_xor(y, v_sign_bit(x));
}

/* log(1 + near), or where `size` is too large to be squared, log(2 * size). */
V_INLINE vfloat v_log1p_or_far(vfloat near, vfloat size) {
    vint is_far = size > 0x1p30f;
    vfloat y = v_log1p(v_select(is_far, size, near));
    return v_select(is_far, y + (float)M_LN2, y);
}

V_INLINE vfloat v_asinh(vfloat x) {
    vfloat size = v_abs(x), z = x * x;
    return v_xor(v_log1p_or_far(size + z / (1.0f + v_sqrt(1.0f + z)), size), v_sign_bit(x));
}

V_INLINE vfloat v_acosh(vfloat x) {
    vfloat above = v_select(x >= 1.0f, x - 1.0f, v_set(NAN));
    return v_log1p_or_far(above + v_sqrt(above * (x + 1.0f)), x);
}

V_INLINE vfloat v_atanh(vfloat x) {
    vfloat size = v_abs(x), y = 0.5f * v_log1p((size + size) / (1.0f - size));
    return v_xor(v_select(size > 1.0f, v_set(NAN), y), v_sign_bit(x));
}

/* ---- Remainders, which are exact ---- */

/* With the sign of x. Doubles hold every step exactly while the quotient is small. */
V_INLINE vfloat v_mod(vfloat x, vfloat y) {
    vdouble top = V_WIDEN(v_abs(x)), bottom = V_WIDEN(v_abs(y));
    vint is_usual = (v_abs(x) < 0x1p27f * v_abs(y)) & (v_abs(y) < INFINITY);
    vdouble whole = V_WIDEN(__builtin_convertvector(top / bottom, vint));
    vfloat rest = v_xor(V_NARROW(top - whole * bottom), v_sign_bit(x));
    if (__builtin_expect(v_any(~is_usual), 0))
        for (int i = 0; i < V_LANES; i++)
            if (!is_usual[i]) rest[i] = fmodf(x[i], y[i]);
    return rest;
}

/* With the sign of y, unless it is zero. */
V_INLINE vfloat v_floor_mod(vfloat x, vfloat y) {
    vfloat rest = v_mod(x, y);
    return v_select((rest != 0.0f) & ((rest < 0.0f) ^ (y < 0.0f)), rest + y, rest);
}

#endif
