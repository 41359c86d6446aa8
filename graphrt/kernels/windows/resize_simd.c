#include "resize_simd.h"

#include "simd/vec.h"

#define BLEND(low, high, weight) ((low) + ((high) - (low)) * (weight))

/* `count` is at least V_LANES. The last vector overlaps the one before it. */
V_INLINE void blend_run(const float *low, const float *high, float weight, int64_t count,
                        float *out) {
    int64_t last = count - V_LANES;
    for (int64_t i = 0; i < last; i += V_LANES)
        v_store(out + i, BLEND(v_load(low + i), v_load(high + i), weight));
    v_store(out + last, BLEND(v_load(low + last), v_load(high + last), weight));
}

/* One input row at the output's width. It may write into the slack after `out`. */
static void stretch_row(const char *row, int64_t channels, grt_samples x, float *out) {
#define LOW ((const float *)(row + x.low[i]))
#define HIGH ((const float *)(row + x.high[i]))
    if (channels == 1) {
        for (int64_t i = 0; i < x.count; i++) out[i] = BLEND(*LOW, *HIGH, x.weight[i]);
    } else if (channels < V_LANES) {
        for (int64_t i = 0; i < x.count; i++) {
            vfloat low = v_load_first(LOW, channels), high = v_load_first(HIGH, channels);
            v_store(out + i * channels, BLEND(low, high, x.weight[i]));
        }
    } else {
        for (int64_t i = 0; i < x.count; i++)
            blend_run(LOW, HIGH, x.weight[i], channels, out + i * channels);
    }
}

static void bilinear(const char *image, int64_t channels, grt_samples y, grt_samples x, float *out,
                     float *scratch) {
    int64_t size = x.count * channels;
    /* The two stretched rows that are at hand, which the next output row often needs again. */
    float *rows[2] = {scratch, scratch + size + GRT_RESIZE_SLACK};
    int64_t held[2] = {-1, -1};
    for (int64_t i = 0; i < y.count; i++, out += size) {
        int low = held[1] == y.low[i], high = y.high[i] == y.low[i] ? low : !low;
        if (held[low] != y.low[i]) stretch_row(image + y.low[i], channels, x, rows[low]);
        held[low] = y.low[i];
        if (held[high] != y.high[i]) stretch_row(image + y.high[i], channels, x, rows[high]);
        held[high] = y.high[i];
        if (size >= V_LANES) blend_run(rows[low], rows[high], y.weight[i], size, out);
        else v_store_first(out, BLEND(v_load(rows[low]), v_load(rows[high]), y.weight[i]), size);
    }
}

const grt_resize_table GRT_AT_LEVEL(grt_resizing) = {bilinear};
