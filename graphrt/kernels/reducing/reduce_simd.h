/* Loops along the middle axis of a block of [outer, length, width] elements. */
#ifndef GRT_REDUCE_H
#define GRT_REDUCE_H

#include <stdint.h>

#include "simd/level.h"

enum { GRT_MOST_COLUMNS = 1024 };

/* In elements. `length` and `width` are at least 1, and `width` at most GRT_MOST_COLUMNS. */
typedef struct {
    int64_t outer, length, width;
    int64_t outer_stride, stride; /* of the first two axes */
} grt_block;

/* sum, prod, max, min  `out` is a dense [outer, width]. Sums are float64 or int64.
 * argmax, argmin       The same, of int64 positions. The first wins, and NaN is passed over. */
typedef void (*grt_axis_function)(void *out, const void *in, const grt_block *block);

typedef struct {
    const char *name; /* "<operation>_<dtype>" or "<operation>_real"; NULL after the last */
    grt_axis_function loop;
} grt_axis_loop;

typedef struct {
    const grt_axis_loop *all; /* integers and bools are in float32's table */
    /* A contiguous row, from the computed dtype to a narrow float. */
    void (*narrow)(int dtype, void *to, const void *from, int64_t count);
} grt_reduce_table;

GRT_DECLARE_TABLES(grt_reduce_table, grt_reduce)

#endif
