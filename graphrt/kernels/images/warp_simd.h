/* Projective transforms, with the arithmetic of ops/media/warping.py in its order. */
#ifndef GRT_WARP_H
#define GRT_WARP_H

#include <stdint.h>

#include "simd/level.h"

enum { GRT_FILL_CONSTANT, GRT_FILL_NEAREST, GRT_FILL_REFLECT, GRT_FILL_WRAP };

/* A block of pixels has at most this many elements, unless it is one pixel. */
enum { GRT_WARP_ELEMENTS = 512 };

/* Sides are below 2^23, and an image's bytes below 2^31. */
typedef struct {
    int dtype; /* float32, a narrow float, or else uint8 */
    int itemsize, is_bilinear, fill_mode;
    float fill;
    int64_t height, width, channels, columns; /* the last of the result */
    const float *transform;
    const char *image, *end; /* nothing is read from `end` on */
} grt_warp;

/* Of each of the nine parts of the scratch memory. */
static inline int64_t grt_warp_part_bytes(int64_t channels) {
    return ((channels > GRT_WARP_ELEMENTS ? channels : GRT_WARP_ELEMENTS) + 31) / 16 * 64;
}

typedef struct {
    /* `count` pixels of the result, from its pixel `first` on. */
    void (*warp)(const grt_warp *warp, int64_t first, int64_t count, char *scratch, char *out);
} grt_warp_table;

GRT_DECLARE_TABLE(grt_warp_table, grt_warps)

#endif
