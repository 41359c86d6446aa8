/* Softmax and layer norm of contiguous rows, none of them empty. `out` may be `in`. */
#ifndef GRT_NORMALIZE_H
#define GRT_NORMALIZE_H

#include <stdint.h>

#include "simd/level.h"

enum { GRT_WIDENED_ELEMENTS = 4096 };

/* (x - mean) / sqrt(variance + epsilon) * scale + offset. The mean is 0 unless `is_centered`. */
typedef struct {
    const void *scale, *offset; /* a value for each column, in the computed dtype */
    double epsilon;
    int is_centered;
} grt_norm;

/* Of rows in the computed dtype. Only layer norm reads `norm`. */
typedef void (*grt_rows_function)(void *out, const void *in, int64_t rows, int64_t width,
                                  const grt_norm *norm);

typedef struct {
    grt_rows_function softmax, log_softmax, layer_norm;
    /* `function` of rows of `dtype`. If that is narrow, `scratch` must hold a widened row, and
     * GRT_WIDENED_ELEMENTS at least. */
    void (*apply)(grt_rows_function function, int dtype, void *out, const void *in, int64_t rows,
                  int64_t width, const grt_norm *norm, void *scratch);
} grt_normalize_table;

GRT_DECLARE_TABLES(grt_normalize_table, grt_normalize)

#endif
