/* The gradients of the pools of pool_simd.h, in the computed dtype. */
#ifndef GRT_POOL_GRADS_H
#define GRT_POOL_GRADS_H

#include "pool_simd.h"

/* One image or volume. An average has no `image`. Of equal values in a window the first gets a
 * maximum's gradient; but if `maxima` are given, all that are near theirs do, as in MaxPool3DGrad. */
typedef struct {
    const void *image, *maxima, *grad;
    void *out;
} grt_pooled;

typedef struct {
    /* Write rows `top` to `bottom` of slice `z`. */
    void (*band)(const grt_pool *pool, const grt_pooled *tensors, int64_t z, int64_t top,
                 int64_t bottom, grt_watch *watch);
} grt_pool_grads_table;

GRT_DECLARE_TABLES(grt_pool_grads_table, grt_pool_grads)

#endif
