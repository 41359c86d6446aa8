/* Blocks of float32 matrix products, from which products and convolutions are made. */
#ifndef GRT_GEMM_H
#define GRT_GEMM_H

#include "core/watch.h"
#include "simd/epilogue.h"
#include "simd/level.h"

/* The floats of scratch that `multiply` needs when the right operand is not packed. */
enum { GRT_PACKING_FLOATS = 256 * 192 };

/* A [depth, columns] matrix. A packed one is a row of panels, each [depth, panel] and contiguous;
 * the last may have fewer vectors. If that one's columns are not whole vectors, its last vector
 * holds the last columns and so repeats some; a lone vector is filled up with zeros instead. */
typedef struct {
    const float *data;
    int64_t panel; /* columns in a panel, or 0 if it is not packed */
    int64_t depth_stride, column_stride; /* if it is packed: unused, and the depth */
} grt_matrix;

/* c = epilogue(a b), for a block of `rows` by `columns`.
 *
 * Row i of `a` is `runs` pieces of `run_length` floats: piece r is at a[r * rows + i] + a_offset.
 * So a convolution points into its image, and needs no copy of the patches. */
typedef struct {
    int64_t rows, columns, runs, run_length;
    /* Of the product that the block was cut from. These alone choose the order of each sum, so
     * that it is the same however threads share the product. */
    int64_t all_rows, all_columns;
    const float **a;
    int64_t a_offset;
    grt_matrix b;
    const float *next_b; /* packed weights that will be wanted next, or NULL */
    float *c;
    int64_t c_stride;
    grt_epilogue epilogue;
    float *scratch;
    grt_watch *watch; /* or NULL. If it says to stop, `c` is left unfinished */
} grt_product;

typedef struct {
    int lanes;
    /* The panel width that suits a matrix of so many columns. */
    int64_t (*panel_for)(int64_t columns);
    /* Pack `from`. `to` has room for `depth` times `columns` rounded up to whole vectors. */
    void (*pack)(float *to, int64_t panel, const grt_matrix *from, int64_t depth, int64_t columns);
    /* to[i * to_stride + j] = from[j * from_stride + i], for `rows` values of i. */
    void (*transpose)(float *to, int64_t to_stride, const float *from, int64_t from_stride,
                      int64_t rows, int64_t columns);
    /* `rows` and `columns` are at least 1; the depth may be 0. */
    void (*multiply)(const grt_product *product);
    /* Apply all of `epilogue` to a stored block, or only its late steps. */
    void (*apply_epilogue)(const grt_epilogue *epilogue, float *c, int64_t stride, int64_t rows,
                   int64_t columns);
    void (*apply_late_steps)(const grt_epilogue *epilogue, float *c, int64_t stride, int64_t rows,
                        int64_t columns);
} grt_gemm_table;

GRT_DECLARE_TABLE(grt_gemm_table, grt_gemm)

#endif
