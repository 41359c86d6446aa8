/* Maximum and average pooling of NHWC images, one output row at a time.
 *
 * Padding is left out of a window, which must hold at least one pixel. A maximum skips NaN.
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
    int is_average, dtype;
    double lowest; /* from which a maximum starts */
} grt_pool;

typedef struct {
    /* `scratch` has room for two rows of the input and one of the output, in the computed dtype. */
    void (*row)(const grt_pool *pool, const void *image, int64_t y, void *out, void *scratch,
                grt_watch *watch);
} grt_pool_table;

GRT_DECLARE_TABLES(grt_pool_table, grt_pooling)

#endif
