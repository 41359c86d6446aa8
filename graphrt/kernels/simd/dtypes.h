/* The dtypes that kernels read and write, and the one that each is computed in. */
#ifndef GRT_DTYPES_H
#define GRT_DTYPES_H

#include "core/value.h"

enum { GRT_BFLOAT16 = 14, GRT_FLOAT16 = 19 }; /* TensorFlow's numbers, as in value.h */

/* X(name, bytes, ...) for each dtype that is widened to float32 as it is loaded.
 * Each has a v_widen_<name> and a v_narrow_<name> in stored.h. */
#define GRT_EACH_NARROW(X, ...) X(FLOAT16, 2, __VA_ARGS__) X(BFLOAT16, 2, __VA_ARGS__)

static inline int grt_computed_dtype(int stored) {
    return stored == GRT_FLOAT64 ? GRT_FLOAT64 : GRT_FLOAT32;
}

static inline __attribute__((always_inline)) int64_t grt_itemsize(int stored) {
#define GRT_BYTES_OF(name, bytes, ...) stored == GRT_##name ? bytes:
    return GRT_EACH_NARROW(GRT_BYTES_OF) stored == GRT_FLOAT64 ? 8 : 4;
}

/* The address of element `index`. */
static inline __attribute__((always_inline)) void *grt_element(int stored, const void *data,
                                                               int64_t index) {
    return (char *)data + index * grt_itemsize(stored);
}

#endif
