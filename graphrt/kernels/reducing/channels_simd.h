/* Sums down, and scaling of, the columns of a float32 matrix: a batch with its channels last. */
#ifndef GRT_CHANNELS_H
#define GRT_CHANNELS_H

#include <stdint.h>

#include "simd/level.h"

typedef struct {
    int64_t rows, channels;
    const float *x, *grad; /* [rows, channels] */
    const float *mean;     /* [channels] */
} grt_batch;

/* Sums are added to doubles a few rows at a time, so their error does not grow with the rows. */
typedef struct {
    /* sums += grad */
    void (*add_grads)(const grt_batch *batch, double *sums);
    /* sums += (x - mean) ** 2 */
    void (*add_squares)(const grt_batch *batch, double *sums);
    /* sums += grad; products += grad * (x - mean) */
    void (*add_products)(const grt_batch *batch, double *sums, double *products);
    /* out = (x - mean) * gain + offset */
    void (*normalize)(const grt_batch *batch, const float *gain, const float *offset, float *out);
    /* out = (grad - (offset + (x - mean) * slope)) * gain; without `slope`, grad * gain */
    void (*project)(const grt_batch *batch, const float *gain, const float *offset,
                    const float *slope, float *out);
} grt_channels_table;

GRT_DECLARE_TABLE(grt_channels_table, grt_channels)

#endif
