/* Maximum and average pooling of float32 NHWC images, one output row at a time.
 *
 * Padding is left out of a window, which must hold at least one pixel. A maximum starts from the
 * least finite value and skips NaN.
 */
#ifndef GRT_POOL_H
#define GRT_POOL_H

#include <stdint.h>

#include "core/watch.h"
#include "simd/level.h"

typedef struct {
    int64_t length, count; /* of the input and of the output */
    int64_t size, stride, before;
} grt_pool_axis;

typedef struct {
    grt_pool_axis y, x;
    int64_t channels;
    int is_average;
} grt_pool;

typedef struct {
    /* `scratch` has room for two rows of the input. */
    void (*row)(const grt_pool *pool, const float *image, int64_t y, float *out, float *scratch,
                grt_watch *watch);
} grt_pool_table;

GRT_DECLARE_TABLE(grt_pool_table, grt_pooling)

#endif
