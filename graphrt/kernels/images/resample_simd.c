#include "resample_simd.h"

#include "simd/partial.h"
#include "simd/quads.h"

#define BLEND(low, high, weight) ((low) + ((high) - (low)) * (weight))

V_INLINE vfloat from_bytes(vuint x, float unit) {
    return __builtin_convertvector((vint)x, vfloat) * unit;
}

/* For V_LANES pixels, the four words from the first tap of each on. */
V_INLINE void load_words(vuint *words, const char *row, const int32_t *first, int itemsize) {
    const char *pixels[V_LANES];
    UNROLLED for (int i = 0; i < V_LANES; i++) pixels[i] = row + (int64_t)first[i] * itemsize;
    v_load_columns(words, pixels, 4);
}

V_INLINE vfloat element_of(const vuint *words, int index, int is_bytes, float unit) {
    if (!is_bytes) return (vfloat)words[index];
    return from_bytes(words[index / 4] >> index % 4 * 8 & 0xff, unit);
}

V_INLINE void blend_planes(int mode, const char *row, int is_bytes, float unit, int channels,
                           grt_taps taps, float *planes) {
    for (int64_t i = 0; i < taps.size; i += V_LANES) {
        vuint words[8];
        load_words(words, row, taps.first + i, is_bytes ? 1 : 4);
        if (mode == GRT_BLEND && !is_bytes && channels > 2)
            load_words(words + 4, row + 16, taps.first + i, 4);
        const vint has_two = (vint)v_load((const float *)taps.count + i) > 1;
        const vfloat weight = v_load(taps.weights + i);
        UNROLLED for (int c = 0; c < channels; c++) {
            vfloat x = element_of(words, c, is_bytes, unit);
            if (mode == GRT_BLEND) { /* one tap has the weight 0, which undoes any byte */
                const vfloat next = element_of(words, channels + c, is_bytes, unit);
                x = BLEND(x, is_bytes ? next : v_select(has_two, next, x), weight);
            }
            v_store(planes + c * taps.pitch + i, x);
        }
    }
}

/* Four taps take as many loads of four words as there are channels. */
V_INLINE void sum_planes(const char *row, int channels, grt_taps taps, float *planes) {
    for (int64_t i = 0; i < taps.size; i += V_LANES) {
        const vint counts = (vint)v_load((const float *)taps.count + i);
        vfloat sums[GRT_FEW_CHANNELS] = {0};
        vuint words[4];
        for (int32_t start = 0; start < taps.most; start += 4) {
            UNROLLED for (int at = 0; at < 4 * channels; at++) {
                const int32_t tap = start + at / channels, c = at % channels;
                if (c == 0 && tap >= taps.most) break;
                if (at % 4 == 0)
                    load_words(words, row + 4 * (start * channels + at), taps.first + i, 4);
                const vfloat weight = v_load(taps.weights + tap * taps.pitch + i);
                sums[c] = v_select(counts > tap, sums[c] + (vfloat)words[at % 4] * weight, sums[c]);
            }
        }
        UNROLLED for (int c = 0; c < channels; c++) v_store(planes + c * taps.pitch + i, sums[c]);
    }
}

V_INLINE void planes_of(int mode, const char *row, float unit, int channels, grt_taps taps,
                        float *planes) {
    if (mode == GRT_SUM) sum_planes(row, channels, taps, planes);
    else if (mode == GRT_PICK && unit) blend_planes(GRT_PICK, row, 1, unit, channels, taps, planes);
    else if (mode == GRT_PICK) blend_planes(GRT_PICK, row, 0, 0, channels, taps, planes);
    else if (unit == 1) blend_planes(GRT_BLEND, row, 1, 1, channels, taps, planes);
    else if (unit) blend_planes(GRT_BLEND, row, 1, unit, channels, taps, planes);
    else blend_planes(GRT_BLEND, row, 0, 0, channels, taps, planes);
}

static void to_planes(int mode, const void *row, float unit, int channels, const grt_taps *taps,
                      float *planes) {
    switch (channels) {
    case 1: return planes_of(mode, row, unit, 1, *taps, planes);
    case 2: return planes_of(mode, row, unit, 2, *taps, planes);
    case 3: return planes_of(mode, row, unit, 3, *taps, planes);
    case 4: return planes_of(mode, row, unit, 4, *taps, planes);
    }
}

/* Runs the statement for vectors that cover `size`, with `lanes` from `i` on in each. */
#define EACH_VECTOR(size, statement)                            \
    do {                                                        \
        int64_t i = 0;                                          \
        for (; i + V_LANES <= size; i += V_LANES) {             \
            const int lanes = V_LANES;                          \
            statement;                                          \
        }                                                       \
        if (i < size) {                                         \
            const int lanes = (size - i) & (V_LANES - 1);       \
            statement;                                          \
        }                                                       \
    } while (0)

V_INLINE void blend_run(const float *low, const float *high, float weight, int64_t size,
                        float *out) {
    EACH_VECTOR(size, {
        const vfloat x = v_load_up_to(low + i, lanes);
        v_store_up_to(out + i, BLEND(x, v_load_up_to(high + i, lanes), weight), lanes);
    });
}

static void blend_rows(const float *low, const float *high, float weight, int64_t size,
                       float *out) {
    blend_run(low, high, weight, size, out);
}

static void to_pixels(int mode, const float *row, int64_t channels, const grt_taps *given,
                      float *out) {
    const grt_taps taps = *given;
    for (int64_t x = 0; x < taps.size; x++, out += channels) {
        const float *pixel = row + taps.first[x], *weights = taps.weights + x;
        const int64_t count = taps.count[x];
        if (mode == GRT_PICK) memcpy(out, pixel, channels * sizeof(float));
        else if (mode == GRT_BLEND)
            blend_run(pixel, pixel + (count > 1) * channels, *weights, channels, out);
        else EACH_VECTOR(channels, {
            vfloat sum = v_zero();
            for (int64_t k = 0; k < count; k++)
                sum += v_load_up_to(pixel + k * channels + i, lanes) * weights[k * taps.pitch];
            v_store_up_to(out + i, sum, lanes);
        });
    }
}

V_INLINE vfloat load_row(const void *row, float unit, int64_t i, int lanes) {
    if (!unit) return v_load_up_to((const float *)row + i, lanes);
    uint8_t bytes[16] = {0};
    if (lanes == V_LANES) memcpy(bytes, (const uint8_t *)row + i, V_LANES);
    else v_copy_bytes(bytes, (const uint8_t *)row + i, lanes);
    return from_bytes(v_widen_bytes(bytes), unit);
}

V_INLINE void sum_run(const void *const *rows, float unit, const float *weights, int count,
                      int64_t start, int adds, float *out, int vectors, int lanes) {
    vfloat sums[4];
#define AT(v) start + v * V_LANES
    UNROLLED for (int v = 0; v < vectors; v++)
        sums[v] = adds ? v_load_up_to(out + AT(v), lanes) : v_zero();
    for (int k = 0; k < count; k++)
        UNROLLED for (int v = 0; v < vectors; v++)
            sums[v] += load_row(rows[k], unit, AT(v), lanes) * weights[k];
    UNROLLED for (int v = 0; v < vectors; v++) v_store_up_to(out + AT(v), sums[v], lanes);
}

V_INLINE void sum_rows_of(const void *const *rows, float unit, const float *weights, int count,
                          int64_t size, int adds, float *out) {
    int64_t done = 0;
    for (; done + 4 * V_LANES <= size; done += 4 * V_LANES)
        sum_run(rows, unit, weights, count, done, adds, out, 4, V_LANES);
    size -= done;
    EACH_VECTOR(size, sum_run(rows, unit, weights, count, done + i, adds, out, 1, lanes));
}

static void sum_rows(const void *const *rows, float unit, const float *weights, int count,
                     int64_t size, int adds, float *out) {
    if (unit == 1) sum_rows_of(rows, 1, weights, count, size, adds, out);
    else if (unit) sum_rows_of(rows, unit, weights, count, size, adds, out);
    else sum_rows_of(rows, 0, weights, count, size, adds, out);
}

const grt_resample_table GRT_AT_LEVEL(grt_resampling) = {to_planes, to_pixels, blend_rows, sum_rows};
