/* A deep product is cut into passes, which fit in the cache and keep rounding errors small. */
#ifndef GRT_GEMM_PASSES_H
#define GRT_GEMM_PASSES_H

#include "gemm_simd.h"
#include "simd/partial.h"

enum {
    PACKED_DEPTH = 1024, /* the most depth in one pass, so that a panel stays in the L2 cache */
    PACKING_DEPTH = 256, /* the same for panels that are packed on the way */
};

V_INLINE grt_matrix matrix_from(grt_matrix m, int64_t row, int64_t column) {
    const int64_t offset = (m.panel ? 0 : row * m.depth_stride) + column * m.column_stride;
    m.data = (const char *)m.data + offset * grt_operand_bytes(m.dtype);
    return m;
}

/* One pass over a range of the depth: whole runs, or part of one. */
typedef struct {
    int64_t run, runs, offset, length;
} pass;

V_INLINE int64_t pass_start(const grt_product *p, pass at) {
    return at.run * p->run_length + at.offset;
}

/* Whether to give up rather than compute `rows` by `columns` sums of so much `depth`. */
V_INLINE int must_stop(const grt_product *p, int64_t rows, int64_t columns, int64_t depth) {
    return p->watch && grt_must_stop(p->watch, rows * parts_of(columns, V_LANES) * (depth + 8));
}

V_INLINE void each_pass(void run_pass(const grt_product *, pass), const grt_product *p,
                        int64_t most) {
    if (p->runs * p->run_length <= most) {
        run_pass(p, (pass){0, p->runs, 0, p->run_length});
    } else if (p->run_length <= most) {
        const int64_t step = parts_of(p->runs, parts_of(p->runs, most / p->run_length));
        for (int64_t run = 0; run < p->runs; run += step)
            run_pass(p, (pass){run, least(step, p->runs - run), 0, p->run_length});
    } else {
        const int64_t even = parts_of(p->run_length, parts_of(p->run_length, most));
        const int64_t step = parts_of(even, GRT_SCALED_DEPTH) * GRT_SCALED_DEPTH; /* whole vectors too */
        for (int64_t run = 0; run < p->runs; run++)
            for (int64_t k = 0; k < p->run_length; k += step)
                run_pass(p, (pass){run, 1, k, least(step, p->run_length - k)});
    }
}

#endif
