/* Moves rows and columns between memory and the lanes of a transform. */
#ifndef GRT_LINES_H
#define GRT_LINES_H

#include "butterflies.h"
#include "simd/hypot.h"
#include "simd/shuffles.h"

#define OUT_OF_LINE static __attribute__((noinline))
#define EACH_LANE UNROLLED for (int l = 0; l < V_LANES; l++)

/* The first `count` lanes, for any count. */
V_INLINE vreal load_some(const real *p, int64_t count) {
    return count > 0 ? v_load_up_to(p, count) : v_zero();
}

V_INLINE void store_some(real *p, vreal v, int64_t count) {
    if (count > 0) v_store_up_to(p, v, count);
}

/* What multiplies the side's reals, as they lie in memory. */
V_INLINE vreal scales_of(const grt_fft_side *side) {
    const vreal scale =
        v_set(side->form == GRT_FFT_POWER ? side->scale * side->scale : side->scale);
    const int flips = side->conjugates && side->form == GRT_FFT_COMPLEX;
    return flips ? v_select((v_lane_numbers() & 1) != 0, -scale, scale) : scale;
}

V_INLINE vreal real_form(int form, vcomplex z) {
    if (form == GRT_FFT_MAGNITUDE) return v_hypot(z.re, z.im);
    return form == GRT_FFT_POWER ? v_fma(z.re, z.re, z.im * z.im) : z.re;
}

/* `count` neighbouring elements of a block, from `at` on. */
V_INLINE vcomplex load_run(const grt_fft_side *side, const real *block, int64_t at, int64_t count) {
    const int width = side->form == GRT_FFT_COMPLEX ? 2 : 1;
    const int64_t start = width * at, reals = least(width * count, side->limit - start);
    if (reals <= 0) return (vcomplex){};
    const real *window = side->window;
    vcomplex z = {v_load_up_to(block + start, reals),
                  load_some(block + start + V_LANES, reals - V_LANES)};
    if (window)
        z.re *= v_load_up_to(window + start, reals),
            z.im *= load_some(window + start + V_LANES, reals - V_LANES);
    if (width == 2) z = (vcomplex){v_unzip(z.re, z.im, 0), v_unzip(z.re, z.im, 1)};
    if (side->conjugates) z = conjugate(z);
    return side->factors.re ? times(z, next_factors(side->factors, at)) : z;
}

V_INLINE void store_run(const grt_fft_side *side, real *block, int64_t at, int64_t count,
                        vcomplex z, vreal scales) {
    const int width = side->form == GRT_FFT_COMPLEX ? 2 : 1;
    const int64_t start = width * at, reals = least(width * count, side->limit - start);
    if (reals <= 0) return;
    if (side->factors.re) z = times(z, conjugate(next_factors(side->factors, at)));
    if (width == 2) z = (vcomplex){v_zip(z.re, z.im, 0, V_LANES), v_zip(z.re, z.im, 1, V_LANES)};
    else z.re = real_form(side->form, z);
    v_store_up_to(block + start, z.re * scales, reals);
    store_some(block + start + V_LANES, z.im * scales, reals - V_LANES);
}

/* How many elements of these columns are whole vectors of complex numbers, with no factors. */
V_INLINE int64_t plain_elements(const grt_fft_side *side, int64_t column, int64_t count,
                                int64_t length) {
    const int64_t last = side->limit / 2 - column - V_LANES;
    if (side->form != GRT_FFT_COMPLEX || side->window || side->factors.re || count < V_LANES ||
        last < 0)
        return 0;
    return least(length, last / side->pitch + 1);
}

OUT_OF_LINE void load_columns(const grt_fft_side *given, const real *block, int64_t column,
                              int64_t count, const grt_fft *fft, vcomplex *z) {
    const grt_fft_side side = *given; /* a copy, which the stores cannot alias */
    const int32_t *order = fft->order;
    const real sign = side.conjugates ? -1 : 1;
    int64_t k = 0, at = column;
    for (int64_t plain = plain_elements(&side, column, count, fft->length); k < plain;
         k++, at += side.pitch) {
        const vreal a = v_load(block + 2 * at), b = v_load(block + 2 * at + V_LANES);
        z[order[k]] = (vcomplex){v_unzip(a, b, 0), v_unzip(a, b, 1) * sign};
    }
    for (; k < fft->length; k++, at += side.pitch) z[order[k]] = load_run(&side, block, at, count);
    for (; k < fft->size; k++) z[order[k]] = (vcomplex){};
}

OUT_OF_LINE void store_columns(const grt_fft_side *given, real *block, int64_t column,
                               int64_t count, int64_t length, const vcomplex *z) {
    const grt_fft_side side = *given;
    const vreal scales = scales_of(&side);
    int64_t k = 0, at = column;
    for (int64_t plain = plain_elements(&side, column, count, length); k < plain;
         k++, at += side.pitch) {
        v_store(block + 2 * at, v_zip(z[k].re, z[k].im, 0, V_LANES) * scales);
        v_store(block + 2 * at + V_LANES, v_zip(z[k].re, z[k].im, 1, V_LANES) * scales);
    }
    for (; k < length; k++, at += side.pitch) store_run(&side, block, at, count, z[k], scales);
}

/* Fills `count` elements, and may write a vector's worth of zeros after them. */
OUT_OF_LINE void load_rows(const grt_fft_side *side, real *const *rows, const int32_t *order,
                           int64_t count, vcomplex *z) {
    const int64_t limit = side->limit, is_complex = side->form == GRT_FFT_COMPLEX;
    const real *window = side->window;
    const vreal signs = scales_of(side);
    int64_t k = 0;
    for (int64_t i = 0; i < limit; i += V_LANES) {
        const vreal scales = window ? signs * v_load_up_to(window + i, limit - i) : signs;
        vreal v[V_LANES];
        if (limit - i >= V_LANES) EACH_LANE v[l] = v_load(rows[l] + i) * scales;
        else EACH_LANE v[l] = v_load_first(rows[l] + i, limit - i) * scales;
        v_transpose_square(v);
        if (!is_complex) EACH_LANE z[order[k++]] = (vcomplex){v[l], v_zero()};
        else EACH_LANE if (l % 2) z[order[k++]] = (vcomplex){v[l & ~1], v[l]};
    }
    for (; k < count; k++) z[order[k]] = (vcomplex){};
}

/* A lane with no row of its own may be given the first lane's, which is written last. */
OUT_OF_LINE void store_rows(real *const *rows, int64_t reals, const vreal *from, int64_t step,
                            vreal scales) {
    for (int64_t i = 0; i < reals; i += V_LANES) {
        vreal v[V_LANES];
        EACH_LANE v[l] = from[(i + l) * step];
        v_transpose_square(v);
        if (reals - i >= V_LANES)
            UNROLLED for (int l = V_LANES - 1; l >= 0; l--) v_store(rows[l] + i, v[l] * scales);
        else
            UNROLLED for (int l = V_LANES - 1; l >= 0; l--)
                v_store_first(rows[l] + i, v[l] * scales, reals - i);
    }
}

#endif
