/* Products of a few rows with a `b` whose rows are contiguous. Packing it would take longer than
 * the product, so its rows are read where they lie, several at once, and added to the output. */
#ifndef GRT_GEMM_STREAMS_H
#define GRT_GEMM_STREAMS_H

#include "gemm_passes.h"

enum { STREAMS = 8 };

V_INLINE void add_vector(int count, float *c, const float *before, const vfloat *factors,
                         const float *b, int64_t b_stride, int64_t lanes) {
    vfloat sum = factors[0] * v_load_up_to(b, lanes);
    UNROLLED for (int k = 1; k < count; k++)
        sum = v_fma(factors[k], v_load_up_to(b + k * b_stride, lanes), sum);
    v_store_up_to(c, sum + (before ? v_load_up_to(before, lanes) : v_zero()), lanes);
}

/* Add `count` steps of depth, from `k` on in `run`, to every row. */
V_INLINE void add_streams(int count, const grt_product *p, int64_t run, int64_t k) {
    const int64_t stride = p->b.depth_stride;
    const int64_t rest = p->columns % V_LANES, whole = p->columns - rest;
    const float *b = p->b.data + (run * p->run_length + k) * stride;
    for (int64_t row = 0; row < p->rows; row++) {
        const float *a = p->a[run * p->rows + row] + p->a_offset + k;
        const float *before = run || k ? p->c : p->epilogue.before;
        float *c = p->c + row * p->c_stride;
        if (before) before += row * p->c_stride;
        vfloat factors[STREAMS];
        UNROLLED for (int step = 0; step < count; step++) factors[step] = v_set(a[step]);
        for (int64_t j = 0; j < whole; j += V_LANES)
            add_vector(count, c + j, before ? before + j : NULL, factors, b + j, stride, V_LANES);
        if (rest)
            add_vector(count, c + whole, before ? before + whole : NULL, factors, b + whole, stride,
                       rest);
    }
}

/* The depth is at least 1. Of the epilogue, this only adds `before`. */
static void multiply_streams(const grt_product *p) {
    for (int64_t run = 0; run < p->runs; run++) {
        int64_t k = 0;
        for (; k + STREAMS <= p->run_length; k += STREAMS) {
            if (must_stop(p, p->rows, p->columns, STREAMS)) return;
            add_streams(STREAMS, p, run, k);
        }
        for (; k < p->run_length; k++) add_streams(1, p, run, k);
    }
}

#endif
