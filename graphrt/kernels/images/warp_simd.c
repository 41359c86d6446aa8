/* For a block of pixels: find their places a vector at a time, copy each corner's pixels side by
 * side, and blend those as flat rows, whatever the number of channels. */
#include "warp_simd.h"

#include "simd/stored.h"

enum { BLOCK = 64, QUAD = 16 };

typedef uint8_t vbytes __attribute__((vector_size(V_LANES)));
typedef float quad __attribute__((vector_size(QUAD)));

/* From 2^23 on, every float32 is whole. */
V_INLINE vfloat truncated(vfloat x) {
    const vint is_small = v_abs(x) < 0x1p23f;
    const vint whole = __builtin_convertvector(v_select(is_small, x, v_zero()), vint);
    return v_select(is_small, __builtin_convertvector(whole, vfloat), x);
}

V_INLINE vfloat floored(vfloat x) {
    const vfloat whole = truncated(x);
    return v_select(whole > x, whole - 1, whole);
}

V_INLINE vfloat rounded(vfloat x) { return truncated(x) + truncated(2 * (x - truncated(x))); }

V_INLINE vfloat folded(vfloat x, float length, int mode) {
    if (mode == GRT_FILL_CONSTANT || !v_any((x < 0) | (x > length - 1))) return x;
    vfloat before = x, after = x;
    if (mode == GRT_FILL_REFLECT) {
        const vfloat rest = x - 2 * length * truncated(x / (2 * length));
        before = v_select(rest < -length, rest + 2 * length, -rest - 1);
        after = v_select(rest >= length, 2 * length - rest - 1, rest);
    } else if (mode == GRT_FILL_WRAP && length > 1) {
        const vfloat turns = truncated(x / (length - 1));
        before = x + length * (1 - turns), after = x - length * turns;
    }
    x = v_select(x < 0, before, v_select(x > length - 1, after, x));
    return v_min(v_set(length - 1), v_max(v_zero(), x));
}

/* The offsets in bytes of the pixels at whole places, or -1 for those that are filled. */
V_INLINE void locate(int32_t *offsets, const grt_warp *w, vfloat y, vfloat x, vint is_finite) {
    const vint inside = is_finite & (y >= 0) & (y < (float)w->height) & (x >= 0) & (x < (float)w->width);
    const vint row = __builtin_convertvector(v_select(inside, y, v_zero()), vint);
    const vint column = __builtin_convertvector(v_select(inside, x, v_zero()), vint);
    const vint found = (row * (int32_t)w->width + column) * (int32_t)(w->channels * w->itemsize) | ~inside;
    memcpy(offsets, &found, sizeof found);
}

static void gather(char *to, const grt_warp *w, const int32_t *offsets, int count, const char *fill) {
    const char *const image = w->image;
    const int64_t bytes = w->channels * w->itemsize;
    const int64_t last_quad = bytes <= QUAD ? w->end - image - QUAD : -2;
    for (int i = 0; i < count; i++, to += bytes) {
        const char *from = offsets[i] < 0 ? fill : image + offsets[i];
        if (offsets[i] <= last_quad) memcpy(to, from, QUAD);
        else memcpy(to, from, bytes);
    }
}

/* Each weight `channels` times. */
static void spread(float *to, const float *weights, int count, int64_t channels) {
    if (channels == 1) memcpy(to, weights, count * sizeof(float));
    else if (channels <= 4)
        for (int i = 0; i < count; i++) memcpy(to + i * channels, (quad[]){weights[i] - (quad){0}}, QUAD);
    else
        for (int i = 0; i < count; i++)
            for (int64_t c = 0; c < channels; c += V_LANES) v_store(to + i * channels + c, v_set(weights[i]));
}

V_INLINE vfloat load_pixels(int dtype, const char *part, int64_t at) {
    if (dtype) return v_load_as(dtype, grt_element(dtype, part, at), V_LANES);
    vbytes bytes;
    memcpy(&bytes, part + at, V_LANES);
    return __builtin_convertvector(__builtin_convertvector(bytes, vint), vfloat);
}

V_INLINE void store_pixels(int dtype, char *part, int64_t at, vfloat x) {
    if (dtype) return v_store_as(dtype, grt_element(dtype, part, at), x, V_LANES);
    const vint whole = __builtin_convertvector(v_select(v_abs(x) < 0x1p23f, x, v_zero()), vint);
    memcpy(part + at, (vbytes[]){__builtin_convertvector(whole, vbytes)}, V_LANES);
}

/* Parts 0 to 3 hold the corners, and 4 to 7 the weights across and down. The result replaces part
 * 0. A `dtype` of 0 is uint8. */
V_INLINE void blend(int dtype, char *parts, int64_t part, int64_t count) {
    for (int64_t i = 0; i < count; i += V_LANES) {
        vfloat x[4], weights[4];
        for (int k = 0; k < 4; k++) {
            x[k] = load_pixels(dtype, parts + k * part, i);
            weights[k] = v_load((const float *)(parts + (4 + k) * part) + i);
        }
        const vfloat upper = weights[0] * x[0] + weights[1] * x[1];
        const vfloat lower = weights[0] * x[2] + weights[1] * x[3];
        store_pixels(dtype, parts, i, weights[2] * upper + weights[3] * lower);
    }
}

static void warp(const grt_warp *w, int64_t first, int64_t count, char *parts, char *out) {
    const int64_t channels = w->channels, bytes = channels * w->itemsize, columns = w->columns;
    const int64_t part = grt_warp_part_bytes(channels), fitting = GRT_WARP_ELEMENTS / channels;
    const int block = fitting > BLOCK ? BLOCK : fitting ? fitting : 1, is_bytes = w->itemsize == 1;
    const float *t = w->transform;
    char *fill = parts + 8 * part;
    for (int64_t c = 0; c < channels; c += V_LANES)
        store_pixels(is_bytes ? 0 : w->dtype, fill, c, v_set(w->fill));
    int32_t offsets[4][BLOCK], row = first / columns, column = first % columns;
    float weights[4][BLOCK], depths[BLOCK], us[BLOCK + V_LANES] = {0}, vs[BLOCK + V_LANES] = {0};
    for (int size; count > 0; count -= size, out += size * bytes) {
        size = count < block ? count : block;
        for (int i = 0, run; i < size; i += run) {
            run = columns - column < V_LANES ? columns - column : V_LANES;
            if (run > size - i) run = size - i;
            v_store(us + i, __builtin_convertvector(v_lane_numbers() + column, vfloat));
            v_store(vs + i, v_set(row));
            if ((column += run) == columns) column = 0, row++;
        }
        int has_infinite = 0;
        for (int i = 0; i < size; i += V_LANES) {
            const vfloat u = v_load(us + i), v = v_load(vs + i), depth = t[6] * u + t[7] * v + 1;
            const vfloat x = folded((t[0] * u + t[1] * v + t[2]) / depth, w->width, w->fill_mode);
            const vfloat y = folded((t[3] * u + t[4] * v + t[5]) / depth, w->height, w->fill_mode);
            if (!w->is_bilinear) {
                locate(offsets[0] + i, w, rounded(y), rounded(x), depth != 0);
                continue;
            }
            const vfloat left = floored(x), top = floored(y);
            for (int k = 0; k < 4; k++)
                locate(offsets[k] + i, w, top + (float)(k / 2), left + (float)(k % 2), depth != 0);
            v_store(weights[0] + i, left + 1 - x), v_store(weights[1] + i, x - left);
            v_store(weights[2] + i, top + 1 - y), v_store(weights[3] + i, y - top);
            v_store(depths + i, depth);
            has_infinite |= v_any(depth == 0);
        }
        for (int k = 0; k < (w->is_bilinear ? 4 : 1); k++) gather(parts + k * part, w, offsets[k], size, fill);
        if (w->is_bilinear) {
            for (int k = 0; k < 4; k++) spread((float *)(parts + (4 + k) * part), weights[k], size, channels);
            if (is_bytes) blend(0, parts, part, size * channels);
            else V_WITH_STORED(w->dtype, blend(stored, parts, part, size * channels))
        }
        for (int i = 0; has_infinite && i < size; i++)
            if (depths[i] == 0) memcpy(parts + i * bytes, fill, bytes);
        memcpy(out, parts, size * bytes);
    }
}

const grt_warp_table GRT_AT_LEVEL(grt_warps) = {warp};
