/* Attention over blocks of keys, with a running softmax. Sizes and strides count elements. */
#ifndef GRT_ATTENTION_H
#define GRT_ATTENTION_H

#include "core/watch.h"
#include "simd/level.h"

enum { GRT_STEP_ADD, GRT_STEP_SUBTRACT, GRT_STEP_MULTIPLY, GRT_STEP_KEEP, GRT_STEP_DROP };
enum { GRT_MOST_STEPS = 8 };
enum { GRT_RESULT, GRT_QUERIES, GRT_KEYS, GRT_VALUES, GRT_MASKS, GRT_TENSORS = GRT_MASKS + GRT_MOST_STEPS };

/* See ScoreStep in lowering/primitives.py. `tensor` is 0 if there is no mask. */
typedef struct {
    int operation, tensor, dtype;
    double value;
} grt_score_step;

/* A row is a key, or else a query; a mask's columns are keys. Only those of keys and values may be
 * more than 1 apart. */
typedef struct {
    int64_t head, row, column;
} grt_strides;

/* The queries of `heads` heads that share their keys and values are the rows of one problem. */
typedef struct {
    int dtype, step_count;
    grt_score_step steps[GRT_MOST_STEPS];
    double scale;       /* of the queries */
    int zeroes;         /* whether a row whose scores are all -infinity gives 0, rather than NaN */
    double least_peak;  /* any other row needs a score that is well above this */
    double share;       /* a power of two for each weight, so that sums of values cannot overflow */
    int64_t heads, queries, keys, depth, width;
    grt_strides strides[GRT_TENSORS];
} grt_attention;

typedef struct {
    int lanes, block_rows;
    int64_t (*scratch_bytes)(const grt_attention *, int64_t rows);
    /* Leaves its sums in `scratch`. `first` is a multiple of `block_rows`. */
    void (*attend)(const grt_attention *, char *const *data, int64_t first, int64_t rows,
                   char *scratch, grt_watch *watch);
    /* Write the result, from the sums over `count` ranges of keys. Returns 0 if `least_peak` fails. */
    int (*conclude)(const grt_attention *, int64_t rows, char *scratch, int64_t count, int64_t stride);
} grt_attention_table;

GRT_DECLARE_TABLES(grt_attention_table, grt_attention)

#endif
