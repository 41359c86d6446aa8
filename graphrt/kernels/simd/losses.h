/* The cross entropy of a row of float32 logits, of which there is at least one. */
#ifndef GRT_LOSSES_H
#define GRT_LOSSES_H

#include <stdint.h>

#include "level.h"

/* Each gives the loss and writes its gradient, which overlaps no input. */
typedef struct {
    float (*dense)(const float *logits, const float *labels, int64_t classes, float *grad);
    float (*sparse)(const float *logits, int64_t label, int64_t classes, float *grad);
} grt_losses_table;

GRT_DECLARE_TABLE(grt_losses_table, grt_losses)

#endif
