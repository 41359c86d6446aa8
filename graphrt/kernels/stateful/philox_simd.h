/* Philox's words, and the samples that ops/stateful/philox.py makes of them. */
#ifndef GRT_PHILOX_H
#define GRT_PHILOX_H

#include <stdint.h>

#include "simd/level.h"

enum { GRT_PHILOX_WORDS = 256 }; /* that are made at a time */

typedef struct {
    uint64_t key, low, high; /* the last two are the counter */
} grt_stream;

typedef struct {
    /* GRT_PHILOX_WORDS words, from the stream's block `first` on; a block has four. */
    void (*words)(uint32_t *out, grt_stream stream, uint64_t first);
    /* The first `count` floats of `dtype` that so many words give: in [0, 1), or standard normal. */
    void (*floats)(int dtype, void *out, int64_t count, const uint32_t *words, int is_normal);
    /* x becomes exp(x - top), or 0 if it is not finite. */
    void (*weigh)(void *logits, int64_t count, double top);
} grt_philox_table;

GRT_DECLARE_TABLES(grt_philox_table, grt_philox)

#endif
