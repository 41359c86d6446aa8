/* Combines rows into the segments that their ids name. Each segment takes its rows in their order. */
#ifndef GRT_SEGMENTS_H
#define GRT_SEGMENTS_H

#include <stdint.h>

#include "core/watch.h"
#include "simd/level.h"

enum { GRT_SUM, GRT_SUBTRACT, GRT_MEAN, GRT_SQRTN, GRT_PROD, GRT_MAX, GRT_MIN, GRT_ASSIGN };

/* What a segment starts from. */
enum {
    GRT_FROM_IDENTITY, /* where that is infinite, the finite number nearest to it */
    GRT_FROM_FIRST,    /* its first row; without any it is 1 in a product, and else 0 */
    GRT_FROM_RESULT,   /* what is there. Then an extreme skips NaN, and narrow floats round each step. */
};

/* For each entry, `depth` int32 or int64 coordinates, which must lie below `limits`. */
typedef struct {
    const char *data;
    int itemsize, depth;
    int64_t stride; /* between entries, in elements */
    int64_t limits[GRT_MAX_RANK];
} grt_indices;

typedef struct {
    int operation, start, dtype, itemsize; /* Integers are as wide as the table's floats. */
    int skips_below, skips_above;          /* whether an id outside its limits is no error */
    int has_wide_weights;                  /* a row of them for each entry, rather than one */
    int64_t width;
    int64_t bag;       /* if not 0, each segment has so many entries in turn, and there are no ids */
    grt_indices ids;
    grt_indices picks; /* of each entry's row. Without `data`, the rows are taken in turn. */
    const char *rows, *weights; /* The weights may be NULL. */
    double greatest;   /* finite number of a float dtype */
} grt_segments;

/* The segments that a task owns, fewer than 2^31, and the entries among which are all of theirs. */
typedef struct {
    int64_t first, last, start, stop;
} grt_segment_share;

typedef struct {
    /* `out` is the whole result. `counts` has a place for each segment owned, and `wide` a row of
     * floats if the dtype is narrow. Without any segments it only checks. Nonzero on a bad index. */
    int (*reduce)(const grt_segments *segments, grt_segment_share share, char *out, int64_t *counts,
                  void *wide, grt_watch *watch);
} grt_segments_table;

GRT_DECLARE_TABLES(grt_segments_table, grt_segmenting)

static inline int grt_counts_entries(const grt_segments *s) {
    return s->start == GRT_FROM_FIRST && s->operation != GRT_SUM && s->operation != GRT_PROD;
}

#endif
