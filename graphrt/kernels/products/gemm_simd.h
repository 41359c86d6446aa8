/* Blocks of matrix products, from which products and convolutions are made.
 *
 * Each operand has a stored dtype, and all of them the same computed one: see simd/dtypes.h.
 * Sizes, strides and offsets count elements. */
#ifndef GRT_GEMM_H
#define GRT_GEMM_H

#include "core/watch.h"
#include "simd/epilogue.h"
#include "simd/level.h"

enum {
    GRT_UNSIGNED_BYTES = 4, GRT_SIGNED_BYTES = 6, /* TensorFlow's uint8 and int8 */
    /* These two are only the dtypes of packed weights. */
    GRT_BFLOAT16_PAIRS = 64, /* each element is two that follow on in depth */
    GRT_SCALED_BYTES,        /* see gemm_scaled.h; `a` is one run */
};
enum { GRT_SCALED_DEPTH = 32 };

static inline int grt_is_integer_operand(int dtype) {
    return dtype == GRT_INT32 || dtype == GRT_INT64 || dtype == GRT_UNSIGNED_BYTES || dtype == GRT_SIGNED_BYTES;
}

static inline int64_t grt_operand_bytes(int dtype) {
    if (dtype == GRT_UNSIGNED_BYTES || dtype == GRT_SIGNED_BYTES || dtype == GRT_SCALED_BYTES) return 1;
    return dtype == GRT_INT64 ? 8 : grt_itemsize(dtype);
}

/* For each column of so much depth. */
static inline int64_t grt_scaled_bytes(uint64_t depth) {
    return (depth + GRT_SCALED_DEPTH - 1) / GRT_SCALED_DEPTH * (GRT_SCALED_DEPTH + sizeof(float));
}

/* A [depth, columns] matrix. A packed one is a row of panels, each [depth, panel] and contiguous;
 * the last may have fewer vectors. If that one's columns are not whole vectors, its last vector
 * holds the last columns and so repeats some; a lone vector is filled up with zeros instead.
 * Integers are packed in another way: see integer_simd.c. */
typedef struct {
    const void *data;
    int dtype;
    int64_t panel; /* columns in a panel, or 0 if it is not packed */
    union {
        int64_t depth_stride;
        int64_t is_finite; /* if it is packed: whether all its elements are known to be */
    };
    int64_t column_stride; /* if it is packed, the elements that it has for each column */
} grt_matrix;

/* c = epilogue(a b), for a block of `rows` by `columns`.
 *
 * Row i of `a` is `runs` pieces of `run_length`: piece r is `a_offset` on from a[r * rows + i].
 * So a convolution points into its image, and needs no copy of the patches. */
typedef struct {
    int64_t rows, columns, runs, run_length;
    /* Of the product that the block was cut from. These alone choose the order of each sum, so
     * that it is the same however threads share the product. */
    int64_t all_rows, all_columns;
    const void **a;
    int a_dtype;
    int64_t a_offset;
    grt_matrix b;
    const void *next_b; /* packed weights that will be wanted next, or NULL */
    void *c; /* of the epilogue's dtype */
    int64_t c_stride;
    grt_epilogue epilogue;
    char *scratch;
    grt_watch *watch; /* or NULL. If it says to stop, `c` is left unfinished */
} grt_product;

/* `count` products c = epilogue(a b) in a computed dtype, whose operands are read where they lie.
 * If `b` is neither packed nor made of contiguous rows, it needs the scratch of a grt_product. */
typedef struct {
    int64_t count, rows, columns, depth;
    const void *a;
    int64_t a_batch, a_row, a_depth;
    grt_matrix b;
    int64_t b_batch;
    void *c;
    int64_t c_batch, c_row;
    const grt_epilogue *epilogue;
    char *scratch;
    grt_watch *watch;
} grt_product_batch;

enum { GRT_MOST_BATCH_BYTES = 64 * 1024 }; /* of each `b`, with its rows as whole vectors */

typedef struct {
    int lanes;
    /* The panel width that suits a matrix of so many columns. */
    int64_t (*panel_for)(int64_t columns);
    /* The bytes of scratch for products of at most this size, with `a` and `c` stored as `b` is. */
    int64_t (*scratch_for)(int64_t rows, int64_t columns, int64_t depth, const grt_matrix *b);
    /* `to` has room for `depth` times `columns` rounded up to whole vectors. */
    void (*pack)(const grt_matrix *to, const grt_matrix *from, int64_t depth, int64_t columns);
    /* Copy a matrix that is not packed into contiguous rows of the computed dtype. */
    void (*gather)(void *to, int64_t to_stride, const grt_matrix *from, int64_t rows,
                   int64_t columns);
    /* total += values, in the computed dtype. */
    void (*add)(void *total, const void *values, int64_t count);
    /* `rows` and `columns` are at least 1; the depth may be 0. */
    void (*multiply)(const grt_product *product);
    /* One of several terms of the same `c`, which share an epilogue and scratch. */
    void (*multiply_term)(const grt_product *product, int is_first, int is_last);
    /* c = epilogue(sums). Unless `c` is narrow, `sums` is `c`; otherwise it is contiguous. */
    void (*apply_epilogue)(const grt_epilogue *epilogue, void *c, int64_t stride, const void *sums,
                           int64_t rows, int64_t columns);
    /* Only the late steps, for a `c` that is not narrow. */
    void (*apply_late_steps)(const grt_epilogue *epilogue, void *c, int64_t stride, int64_t rows,
                             int64_t columns);
    void (*multiply_batch)(const grt_product_batch *batch);
    /* `count` is of whole vectors. */
    int (*are_finite)(int dtype, const void *data, int64_t count);
    /* Whether a narrow dtype holds each of these exactly. */
    int (*fits)(int dtype, const void *values, int64_t count);
    /* `pack`, from float32 to GRT_SCALED_BYTES. Returns whether it could; with no `to->data`, only
     * whether the first few weights allow it. */
    int (*pack_scaled)(const grt_matrix *to, const grt_matrix *from, int64_t depth, int64_t columns);
    /* Whether GRT_BFLOAT16_PAIRS can be multiplied, with runs of bfloat16 of even length. */
    int (*takes_pairs)(void);
} grt_gemm_table;

GRT_DECLARE_TABLES(grt_gemm_table, grt_gemm)

/* For integers as wide as that float, and for bytes. These have only what a contraction needs: one
 * run, no epilogue, and a `gather` that keeps the dtype. */
GRT_DECLARE_TABLES(grt_gemm_table, grt_integer_gemm)

#endif
