/* Blocks of matrix products, from which products and convolutions are made.
 *
 * Each operand has a stored dtype, and all of them the same computed one: see simd/dtypes.h.
 * Sizes, strides and offsets count elements. */
#ifndef GRT_GEMM_H
#define GRT_GEMM_H

#include "core/watch.h"
#include "simd/epilogue.h"
#include "simd/level.h"

/* A [depth, columns] matrix. A packed one is a row of panels, each [depth, panel] and contiguous;
 * the last may have fewer vectors. If that one's columns are not whole vectors, its last vector
 * holds the last columns and so repeats some; a lone vector is filled up with zeros instead. */
typedef struct {
    const void *data;
    int dtype;
    int64_t panel; /* columns in a panel, or 0 if it is not packed */
    int64_t depth_stride, column_stride; /* if it is packed: unused, and the depth */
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
} grt_gemm_table;

GRT_DECLARE_TABLES(grt_gemm_table, grt_gemm)

#endif
