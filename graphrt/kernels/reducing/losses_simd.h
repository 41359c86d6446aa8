/* Losses in float32. */
#ifndef GRT_LOSSES_H
#define GRT_LOSSES_H

#include <stdint.h>

#include "simd/level.h"

typedef struct {
    /* Each gives the cross entropy of one logit or more, and writes its gradient. */
    float (*dense)(const float *logits, const float *labels, int64_t classes, float *grad);
    float (*sparse)(const float *logits, int64_t label, int64_t classes, float *grad);
    double (*sum_squares)(const float *x, int64_t count);
} grt_losses_table;

GRT_DECLARE_TABLE(grt_losses_table, grt_losses)

#endif
