/* Bilinear resampling of one float32 image: along rows first, as low + (high - low) * weight. */
#ifndef GRT_RESIZE_H
#define GRT_RESIZE_H

#include <stdint.h>

#include "simd/level.h"

enum { GRT_RESIZE_SLACK = 16 };

/* For each output position on an axis, the byte offsets of the two inputs that it lies between. */
typedef struct {
    int64_t count;
    int64_t *low, *high;
    float *weight;
} grt_samples;

typedef struct {
    /* `scratch` has room for two output rows, each with GRT_RESIZE_SLACK more floats. */
    void (*bilinear)(const char *image, int64_t channels, grt_samples y, grt_samples x, float *out,
                     float *scratch);
} grt_resize_table;

GRT_DECLARE_TABLE(grt_resize_table, grt_resizing)

#endif
