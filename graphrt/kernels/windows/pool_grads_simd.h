/* The gradients of the pools of pool_simd.h. Of equal values in a window, the first gets a maximum's. */
#ifndef GRT_POOL_GRADS_H
#define GRT_POOL_GRADS_H

#include "pool_simd.h"

typedef struct {
    /* Write rows `top` to `bottom` of one image's gradient. An average does not read `image`. */
    void (*band)(const grt_pool *pool, const float *image, const float *grad, float *out,
                 int64_t top, int64_t bottom, grt_watch *watch);
} grt_pool_grads_table;

GRT_DECLARE_TABLE(grt_pool_grads_table, grt_pool_grads)

#endif
