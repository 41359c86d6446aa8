/* A block of pixels is turned into planes, changed a vector at a time, and turned back. */
#include "colors_simd.h"

#include "simd/vecmath.h"

enum { BLOCK = 64 };

V_INLINE vfloat to_unit_range(vfloat x) { return v_min(v_set(1), v_max(v_zero(), x)); }

/* x - floor(x). From 2^23 on, every float32 is whole. */
V_INLINE vfloat fraction_of(vfloat x) {
    const vfloat whole = __builtin_convertvector(
        __builtin_convertvector(v_select(v_abs(x) < 0x1p23f, x, v_zero()), vint), vfloat);
    const vfloat rest = x - v_select(v_abs(x) < 0x1p23f, whole, x);
    return v_select(rest < 0, rest + 1, rest);
}

V_INLINE void change_vectors(int operation, float amount, vfloat *x) {
    vfloat hue = x[0], saturation = x[1], value = x[2], chroma = saturation * value;
    if (operation != GRT_TO_RGB) {
        const vfloat red = x[0], green = x[1], blue = x[2];
        value = v_maximum(v_maximum(red, green), blue);
        chroma = value - v_minimum(v_minimum(red, green), blue);
        const vint is_red = red == value, is_green = green == value;
        const vfloat slant = v_select(is_red, green - blue, v_select(is_green, blue - red, red - green));
        const vfloat sixths = slant / chroma + v_select(is_red, v_zero(), v_select(is_green, v_set(2), v_set(4)));
        hue = v_select(chroma > 0, sixths / 6, v_zero());
        hue = v_select(hue < 0, hue + 1, hue);
        saturation = v_select(value > 0, chroma / value, v_zero());
    }
    if (operation == GRT_TO_HSV) {
        x[0] = hue, x[1] = saturation, x[2] = value;
        return;
    }
    if (operation == GRT_TURN_HUE) hue = fraction_of(hue + amount);
    if (operation == GRT_SCALE_SATURATION) chroma = to_unit_range(saturation * amount) * value;
    const vfloat sixths = hue * 6;
    const vfloat shares[3] = {v_abs(sixths - 3) - 1, 2 - v_abs(sixths - 2), 2 - v_abs(sixths - 4)};
    for (int c = 0; c < 3; c++) x[c] = value - chroma * (1 - to_unit_range(shares[c]));
}

static void change(int operation, float amount, const float *pixels, int64_t count, float *out) {
    float block[3 * BLOCK] = {0}, planes[3][BLOCK];
    for (; count > 0; count -= BLOCK, pixels += 3 * BLOCK, out += 3 * BLOCK) {
        const size_t bytes = (count < BLOCK ? count : BLOCK) * 3 * sizeof(float);
        memcpy(block, pixels, bytes);
        for (int i = 0; i < BLOCK; i++)
            for (int c = 0; c < 3; c++) planes[c][i] = block[3 * i + c];
        for (int i = 0; i < BLOCK; i += V_LANES) {
            vfloat x[3] = {v_load(planes[0] + i), v_load(planes[1] + i), v_load(planes[2] + i)};
            change_vectors(operation, amount, x);
            for (int c = 0; c < 3; c++) v_store(planes[c] + i, x[c]);
        }
        for (int i = 0; i < BLOCK; i++)
            for (int c = 0; c < 3; c++) block[3 * i + c] = planes[c][i];
        memcpy(out, block, bytes);
    }
}

const grt_color_table GRT_AT_LEVEL(grt_colors) = {change};
