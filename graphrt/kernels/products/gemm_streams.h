/* Products of a few rows with a `b` whose rows are contiguous. Packing it would take longer than
 * the product, so its rows are read where they lie, several at once, and added to the output.
 * Both operands have the same dtype. */
#ifndef GRT_GEMM_STREAMS_H
#define GRT_GEMM_STREAMS_H

#include "gemm_passes.h"

enum { STREAMS = 8 };

V_INLINE void add_vector(int dtype, int count, real *c, const real *before, const vreal *factors,
                         const void *b, int64_t b_stride, int64_t j, int64_t lanes) {
    vreal sum = factors[0] * v_load_at(dtype, b, j, lanes);
    UNROLLED for (int k = 1; k < count; k++)
        sum = v_fma(factors[k], v_load_at(dtype, b, k * b_stride + j, lanes), sum);
    v_store_up_to(c + j, sum + (before ? v_load_up_to(before + j, lanes) : v_zero()), lanes);
}

/* Add `count` steps of depth, from `k` on in `run`, to every row. */
V_INLINE void add_streams(int dtype, int count, const grt_product *p, int64_t run, int64_t k) {
    const int64_t stride = p->b.depth_stride;
    const int64_t rest = p->columns & (V_LANES - 1), whole = p->columns - rest;
    const void *b = grt_element(dtype, p->b.data, (run * p->run_length + k) * stride);
    for (int64_t row = 0; row < p->rows; row++) {
        const void *a = grt_element(dtype, p->a[run * p->rows + row], p->a_offset + k);
        const real *before = run || k ? p->c : p->epilogue.before;
        real *c = (real *)p->c + row * p->c_stride;
        if (before) before += row * p->c_stride;
        vreal factors[STREAMS];
        UNROLLED for (int i = 0; i < count; i++) factors[i] = v_set(load_one(dtype, a, i));
        for (int64_t j = 0; j < whole; j += V_LANES)
            add_vector(dtype, count, c, before, factors, b, stride, j, V_LANES);
        if (rest) add_vector(dtype, count, c, before, factors, b, stride, whole, rest);
    }
}

/* The depth is at least 1. Of the epilogue, this only adds `before`. */
V_INLINE void multiply_streams(int dtype, const grt_product *p) {
    for (int64_t run = 0; run < p->runs; run++) {
        int64_t k = 0;
        for (; k + STREAMS <= p->run_length; k += STREAMS) {
            if (must_stop(p, p->rows, p->columns, STREAMS)) return;
            add_streams(dtype, STREAMS, p, run, k);
        }
        for (; k < p->run_length; k++) add_streams(dtype, 1, p, run, k);
    }
}

#endif
