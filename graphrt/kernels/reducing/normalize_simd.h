/* Softmax and layer norm of contiguous rows, none of them empty. `out` may be `in`. */
#ifndef GRT_NORMALIZE_H
#define GRT_NORMALIZE_H

#include <stdint.h>

#include "simd/level.h"

/* (x - mean) / sqrt(variance + epsilon) * scale + offset. The mean is 0 unless `is_centered`. */
typedef struct {
    const float *scale, *offset; /* a value for each column */
    float epsilon;
    int is_centered;
} grt_norm;

typedef struct {
    void (*softmax)(float *out, const float *in, int64_t rows, int64_t width);
    void (*log_softmax)(float *out, const float *in, int64_t rows, int64_t width);
    void (*layer_norm)(float *out, const float *in, int64_t rows, int64_t width,
                       const grt_norm *norm);
} grt_normalize_table;

GRT_DECLARE_TABLE(grt_normalize_table, grt_normalize)

#endif
