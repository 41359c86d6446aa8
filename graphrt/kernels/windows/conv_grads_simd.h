/* The inner loops of the gradients of convolutions. Everything has the computed dtype. */
#ifndef GRT_CONV_GRADS_H
#define GRT_CONV_GRADS_H

#include <stdint.h>

#include "simd/level.h"

enum { GRT_OUTER_PIXELS = 128, GRT_OUTER_COLUMNS = 32 };

/* out += the sum over pixels of the outer product of a patch and a row of `grad`.
 * The patches are runs, as in a grt_product, and `out` has a row for each of their elements. */
typedef struct {
    int64_t pixels; /* from 1 to GRT_OUTER_PIXELS */
    int64_t runs, run_length, columns;
    const void **patches;
    int64_t patch_offset;
    const void *grad;
    void *out;
    int64_t stride; /* of the rows of `grad` and of `out` */
    void *scratch; /* GRT_OUTER_PIXELS by GRT_OUTER_COLUMNS */
} grt_outer;

/* What one tap of a depthwise filter touches along a row. `grad` is dense. */
typedef struct {
    int64_t pixels, channels, multiplier;
    int64_t image_step; /* from one pixel to the next */
    const void *grad;
} grt_tap;

typedef struct {
    void (*add_outer)(const grt_outer *outer);
    void (*add_to_image)(const grt_tap *tap, void *image, const void *weights);
    void (*add_to_weights)(const grt_tap *tap, const void *image, void *weights);
} grt_conv_grads_table;

GRT_DECLARE_TABLES(grt_conv_grads_table, grt_conv_grads)

#endif
