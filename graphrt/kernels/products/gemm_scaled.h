/* Quantized weights, which are kept as bytes and scaled as they are loaded.
 *
 * A panel of GRT_SCALED_BYTES is a column of groups: a float32 step for each of its columns, and then
 * GRT_SCALED_DEPTH rows of signed bytes. The steps are found from the weights, so it does not matter
 * how a graph spelled them, or whether they vary by tensor, by column or by block. */
#ifndef GRT_GEMM_SCALED_H
#define GRT_GEMM_SCALED_H

#include "gemm_simd.h"
#include "simd/extensions.h"
#include "simd/partial.h"

V_INLINE int is_scaled(int dtype) { return V_REAL_BYTES == 4 && dtype == GRT_SCALED_BYTES; }

/* Of `depth` rows of a panel of any dtype. */
V_INLINE int64_t panel_bytes(int dtype, int64_t depth, int64_t columns) {
    return columns * (is_scaled(dtype) ? grt_scaled_bytes(depth) : depth * grt_itemsize(dtype));
}

/* Those rows as `real`s. They start a group. */
static __attribute__((unused)) void widen_panel(real *to, int dtype, const char *from, int64_t depth,
                                                int64_t columns) {
    if (!is_scaled(dtype)) return widen_row(to, dtype, from, depth * columns);
    const real *steps = NULL;
    for (int64_t k = 0; k < depth; k++, from += columns, to += columns) {
        if (k % GRT_SCALED_DEPTH == 0) steps = (const real *)from, from += columns * sizeof(real);
        for (int64_t j = 0; j < columns; j += V_LANES) v_store(to + j, v_load_bytes(from + j) * v_load(steps + j));
    }
}

V_INLINE vreal nearest_multiples(vreal x, vreal step) { return x / step + 0x1.8p23f - 0x1.8p23f; }

/* For one vector of a group: the steps of which its weights are multiples, but for the rounding of
 * the graph's own scaling. The least weight is one of the first multiples. Returns 0 if there are none. */
static int find_steps(vreal *steps, const real *weights, int64_t depth, int64_t columns) {
    vreal smallest = v_set(INFINITY);
    for (int64_t k = 0; k < depth; k++) {
        const vreal size = v_abs(v_load(weights + k * columns));
        smallest = v_select(size > 0, v_min(size, smallest), smallest);
    }
    smallest = v_select(smallest == INFINITY, v_set(1), smallest);
    vint is_wanted = v_set_int(-1);
    for (int multiple = 1; multiple <= 128 && v_any(is_wanted); multiple++) {
        const vreal step = smallest / (real)multiple;
        vint suits = is_wanted & (step > 0x1p-100f);
        for (int64_t k = 0; k < depth && v_any(suits); k++) {
            const vreal x = v_load(weights + k * columns), count = nearest_multiples(x, step);
            suits &= (count >= -128) & (count <= 127) & (v_abs(count * step - x) <= v_abs(x) * 0x1p-22f);
        }
        *steps = v_select(suits, step, *steps), is_wanted &= ~suits;
    }
    return !v_any(is_wanted);
}

/* Write the group that stands for these rows of a panel, if there is one. */
static int scale_group(char *to, const real *weights, int64_t depth, int64_t columns) {
    for (int64_t j = 0; j < columns; j += V_LANES) {
        vreal steps = v_zero();
        if (!find_steps(&steps, weights + j, depth, columns)) return 0;
        v_store((real *)to + j, steps);
        int8_t *bytes = (int8_t *)to + columns * sizeof(real) + j;
        for (int64_t k = 0; k < depth; k++) {
            const vint counts = __builtin_convertvector(nearest_multiples(v_load(weights + k * columns + j), steps), vint);
            for (int i = 0; i < V_LANES; i++) bytes[k * columns + i] = counts[i];
        }
    }
    return 1;
}

#endif
