/* The epilogue as a pass over a block of sums, for the steps that no tile has done. */
#ifndef GRT_GEMM_EPILOGUES_H
#define GRT_GEMM_EPILOGUES_H

#include "simd/partial.h"
#include "simd/vecmath.h"

V_INLINE vreal v_activate(vreal x, int activation) {
    switch (activation) {
    case GRT_SIGMOID: return v_sigmoid(x);
    case GRT_TANH: return v_tanh(x);
    case GRT_SWISH: return v_swish(x);
    case GRT_GELU: return v_gelu(x);
    case GRT_GELU_TANH: return v_gelu_tanh(x);
    }
    return x;
}

/* The narrow dtypes share this one copy. */
static __attribute__((noinline, unused)) vreal activate(vreal x, int activation) {
    return v_activate(x, activation);
}

/* As v_epilogue_early. */
V_INLINE vreal v_epilogue_late(int dtype, vreal x, const grt_epilogue *epilogue, int64_t offset,
                               int64_t column, int64_t count) {
    if (epilogue->slopes)
        x = v_slope(v_round_as(dtype, x), v_load_at(V_DTYPE, epilogue->slopes, column, count));
    if (!is_narrow(dtype)) x = v_activate(x, epilogue->activation);
    else if (epilogue->activation) x = activate(v_round_as(dtype, x), epilogue->activation);
    if (epilogue->after) x = v_round_as(dtype, x) + v_load_at(dtype, epilogue->after, offset, count);
    return x;
}

enum { EARLY_STEPS = 1, LATE_STEPS = 2 };

V_INLINE void apply_to_vector(int dtype, int steps, const grt_epilogue *epilogue, void *c,
                              const real *sums, int64_t offset, int64_t column, int64_t count) {
    vreal x = v_load_up_to(sums + column, count);
    if (steps & EARLY_STEPS) x = v_epilogue_early(dtype, x, epilogue, offset + column, column, count);
    if (steps & LATE_STEPS) x = v_epilogue_late(dtype, x, epilogue, offset + column, column, count);
    v_store_as(dtype, grt_element(dtype, c, offset + column), x, count);
}

V_INLINE void apply_to_block(int dtype, int steps, const grt_epilogue *given, void *c,
                             int64_t stride, const real *sums, int64_t rows, int64_t columns) {
    const grt_epilogue epilogue = *given;
    if (stride == columns && !epilogue.bias && !epilogue.slopes) columns *= rows, rows = 1;
    const int64_t rest = columns & (V_LANES - 1), whole = columns - rest;
    for (int64_t start = 0; rows--; start += stride, sums += is_narrow(dtype) ? columns : stride) {
        for (int64_t j = 0; j < whole; j += V_LANES)
            apply_to_vector(dtype, steps, &epilogue, c, sums, start, j, V_LANES);
        if (rest) apply_to_vector(dtype, steps, &epilogue, c, sums, start, whole, rest);
    }
}

static void apply_late_steps(const grt_epilogue *epilogue, void *c, int64_t stride, int64_t rows,
                             int64_t columns) {
    if (grt_has_late_steps(epilogue))
        apply_to_block(V_DTYPE, LATE_STEPS, epilogue, c, stride, c, rows, columns);
}

/* The commonest epilogues get a loop without the tests for the other steps. */
V_INLINE void apply_and_narrow(int dtype, grt_epilogue epilogue, void *c, int64_t stride,
                               const real *sums, int64_t rows, int64_t columns) {
    if (grt_has_late_steps(&epilogue))
        apply_to_block(dtype, EARLY_STEPS | LATE_STEPS, &epilogue, c, stride, sums, rows, columns);
    else
        apply_to_block(dtype, EARLY_STEPS, &epilogue, c, stride, sums, rows, columns);
}

static void apply_epilogue(const grt_epilogue *epilogue, void *c, int64_t stride, const void *sums,
                           int64_t rows, int64_t columns) {
    V_WITH_STORED(epilogue->dtype, if (is_narrow(stored))
                      return apply_and_narrow(stored, *epilogue, c, stride, sums, rows, columns))
    if (epilogue->bias || epilogue->before || epilogue->low > -INFINITY || epilogue->high < INFINITY)
        apply_to_block(V_DTYPE, EARLY_STEPS, epilogue, c, stride, c, rows, columns);
    apply_late_steps(epilogue, c, stride, rows, columns);
}

#endif
