/* Maximum and average pooling of channels-last images or volumes, one output row at a time.
 *
 * Padding is left out of a window, which must hold at least one pixel. A maximum skips NaN.
 * An image is a volume of one slice.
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
    grt_pool_axis z, y, x;
    int64_t channels;
    int is_average, dtype;
    double lowest; /* from which a maximum starts. If it is NaN, the first number replaces it */
} grt_pool;

/* The part of a window that is inside the input. */
typedef struct {
    int64_t start, count;
} grt_overlap;

static inline grt_overlap grt_overlap_at(const grt_pool_axis *axis, int64_t position) {
    int64_t start = position * axis->stride - axis->before, stop = start + axis->size;
    if (start < 0) start = 0;
    return (grt_overlap){start, (stop < axis->length ? stop : axis->length) - start};
}

typedef struct {
    /* Write row `y`, which is counted through the slices. `scratch` has room for two rows of the
     * input and one of the output, in the computed dtype. */
    void (*row)(const grt_pool *pool, const void *image, int64_t y, void *out, void *scratch,
                grt_watch *watch);
} grt_pool_table;

GRT_DECLARE_TABLES(grt_pool_table, grt_pooling)

#endif
