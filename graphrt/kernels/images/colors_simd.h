/* Colour spaces, on float32 pixels of three channels, as ops/media/color.py computes them. */
#ifndef GRT_COLORS_H
#define GRT_COLORS_H

#include <stdint.h>

#include "simd/level.h"

enum { GRT_TO_HSV, GRT_TO_RGB, GRT_TURN_HUE, GRT_SCALE_SATURATION };

typedef struct {
    /* `out` may be `pixels`. */
    void (*change)(int operation, float amount, const float *pixels, int64_t count, float *out);
} grt_color_table;

GRT_DECLARE_TABLE(grt_color_table, grt_colors)

#endif
