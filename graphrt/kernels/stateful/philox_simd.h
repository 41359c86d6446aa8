#ifndef GRT_PHILOX_H
#define GRT_PHILOX_H

#include <stdint.h>

#include "simd/level.h"

typedef struct {
    uint64_t key, low, high; /* the last two are the counter */
} grt_stream;

typedef struct {
    /* `count` floats in [0, 1), from the stream's blocks `first_block` on; a block gives four. */
    void (*uniform)(float *out, int64_t count, grt_stream stream, uint64_t first_block);
} grt_philox_table;

GRT_DECLARE_TABLE(grt_philox_table, grt_philox)

#endif
