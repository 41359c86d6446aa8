/* The slot in which a running plan holds one value. */
#ifndef GRT_VALUE_H
#define GRT_VALUE_H

#include <stdint.h>

enum { GRT_MAX_RANK = 8, GRT_INLINE_BYTES = 32, GRT_OPAQUE = -1 };

/* TensorFlow's numbers for the dtypes that kernels compute on. */
enum { GRT_FLOAT32 = 1, GRT_FLOAT64 = 2, GRT_INT32 = 3, GRT_INT64 = 9, GRT_BOOL = 10 };

typedef union {
    float f32;
    double f64;
    int32_t i32;
    int64_t i64;
    uint8_t b;
    char bytes[GRT_INLINE_BYTES];
} grt_small;

/* A dense row-major tensor. One of at most GRT_INLINE_BYTES always lies in `small`.
 * With rank GRT_OPAQUE it is only its `owner`: strings, a handle, a list, or a higher rank. */
typedef struct {
    grt_small small;
    char *data;
    void *owner; /* the counted buffer behind `data`, or NULL if it is borrowed or inline */
    int64_t size; /* in elements */
    int16_t dtype;
    int16_t itemsize;
    int32_t rank;
    int64_t dims[GRT_MAX_RANK];
} grt_value;

#endif
