/* The two passes of a separable resampling, a row at a time.
 *
 * Rows      Of float32 if `unit` is 0, and otherwise of bytes that are each multiplied by it.
 * Rounding  No step is fused or reordered, since a cast to bytes would show the last bit.
 */
#ifndef GRT_RESAMPLE_H
#define GRT_RESAMPLE_H

#include <stdint.h>

#include "simd/level.h"

enum {
    GRT_PICK,  /* the first tap, as it is */
    GRT_BLEND, /* first + (last - first) * weight, which gives equal neighbours back exactly */
    GRT_SUM,   /* of each tap times its weight */
};

enum {
    GRT_FEW_CHANNELS = 4,  /* up to here, a vector holds one channel of many pixels */
    GRT_TAP_LANES = 16,    /* the most of any level */
    GRT_ROWS_AT_ONCE = 8,
};

/* Output i of `size` reads `count[i]` pixels from `first[i]` on; tap k has `weights[k * pitch + i]`.
 * `pitch` is a multiple of GRT_TAP_LANES, and the arrays are that long. No count passes `most`. */
typedef struct {
    int64_t size, pitch, most;
    int32_t *first, *count;
    float *weights;
} grt_taps;

/* Along a row, `first` counts elements and not pixels. */
typedef struct {
    /* Few channels, each to a plane of `taps->pitch`. `most` pixels and 16 bytes more may be read
     * from each first tap on. GRT_SUM takes no bytes. */
    void (*to_planes)(int mode, const void *row, float unit, int channels, const grt_taps *taps,
                      float *planes);
    void (*to_pixels)(int mode, const float *row, int64_t channels, const grt_taps *taps,
                      float *pixels);
    void (*blend_rows)(const float *low, const float *high, float weight, int64_t size, float *out);
    /* The weighted sum of up to GRT_ROWS_AT_ONCE rows, added to `out` if `adds`. */
    void (*sum_rows)(const void *const *rows, float unit, const float *weights, int count,
                     int64_t size, int adds, float *out);
} grt_resample_table;

GRT_DECLARE_TABLE(grt_resample_table, grt_resampling)

#endif
