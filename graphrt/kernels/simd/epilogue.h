/* What is done to the sums of a product or convolution before they leave the cache. */
#ifndef GRT_EPILOGUE_H
#define GRT_EPILOGUE_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>

enum { GRT_NO_ACTIVATION, GRT_SIGMOID, GRT_TANH, GRT_SWISH, GRT_GELU, GRT_GELU_TANH };

/* The steps, in order. Each pointer may be NULL. A NaN stays one through all of them.
 * `bias` and `slopes` have a value for each column; `before` and `after` are shaped as the output.
 * Every micro-kernel does the first three in registers. Some leave the "late" ones to a pass over
 * the stored block. */
typedef struct {
    const float *bias;
    const float *before; /* added; it may be the output itself */
    float low, high;     /* bounds to clamp to, or infinities */
    const float *slopes; /* negative values are multiplied by these */
    int activation;
    const float *after; /* added */
} grt_epilogue;

static inline grt_epilogue grt_no_epilogue(void) {
    return (grt_epilogue){.low = -INFINITY, .high = INFINITY};
}

static inline int grt_has_late_steps(const grt_epilogue *epilogue) {
    return epilogue->slopes || epilogue->activation || epilogue->after;
}

/* `epilogue` for the block that starts `offset` elements into the output, which is in `column`. */
static inline grt_epilogue grt_epilogue_at(const grt_epilogue *epilogue, int64_t offset, int64_t column) {
    grt_epilogue moved = *epilogue;
    if (moved.bias) moved.bias += column;
    if (moved.slopes) moved.slopes += column;
    if (moved.before) moved.before += offset;
    if (moved.after) moved.after += offset;
    return moved;
}

#endif
