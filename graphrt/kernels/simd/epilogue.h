/* What is done to the sums of a product or convolution before they leave the cache. */
#ifndef GRT_EPILOGUE_H
#define GRT_EPILOGUE_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>

#include "dtypes.h"

enum { GRT_NO_ACTIVATION, GRT_SIGMOID, GRT_TANH, GRT_SWISH, GRT_GELU, GRT_GELU_TANH };

/* The steps, in order. Each pointer may be NULL. A NaN stays one through all of them.
 * `bias` and `slopes` have a value for each column, in the computed dtype; `before` and `after`
 * are shaped as the output.
 * Every micro-kernel does the first three in registers. Some leave the "late" ones to a pass over
 * the stored block. With a narrow `dtype` all are left to such a pass, which rounds after each
 * as the separate ops would, and so overflows where they would. */
typedef struct {
    const void *bias;
    const void *before; /* added; it may be the output itself */
    double low, high;   /* bounds to clamp to, or infinities */
    const void *slopes; /* negative values are multiplied by these */
    int activation;
    int dtype;         /* of the output, `before` and `after` */
    const void *after; /* added */
} grt_epilogue;

static inline grt_epilogue grt_no_epilogue(int dtype) {
    return (grt_epilogue){.low = -INFINITY, .high = INFINITY, .dtype = dtype};
}

static inline int grt_has_late_steps(const grt_epilogue *epilogue) {
    return epilogue->slopes || epilogue->activation || epilogue->after;
}

/* `epilogue` for the block that starts `offset` elements into the output, which is in `column`. */
static inline grt_epilogue grt_epilogue_at(const grt_epilogue *epilogue, int64_t offset, int64_t column) {
    const int computed = grt_computed_dtype(epilogue->dtype);
    grt_epilogue moved = *epilogue;
    if (moved.bias) moved.bias = grt_element(computed, moved.bias, column);
    if (moved.slopes) moved.slopes = grt_element(computed, moved.slopes, column);
    if (moved.before) moved.before = grt_element(moved.dtype, moved.before, offset);
    if (moved.after) moved.after = grt_element(moved.dtype, moved.after, offset);
    return moved;
}

#endif
