/* A mixed-radix transform of one line in each lane: in place, by decimation in time. */
#ifndef GRT_BUTTERFLIES_H
#define GRT_BUTTERFLIES_H

#include "fft_simd.h"
#include "simd/partial.h"

enum { CACHED_ELEMENTS = 16384 / V_BYTES }; /* all stages of so many are done before going on */

typedef struct {
    vreal re, im;
} vcomplex;

V_INLINE vcomplex plus(vcomplex a, vcomplex b) { return (vcomplex){a.re + b.re, a.im + b.im}; }
V_INLINE vcomplex minus(vcomplex a, vcomplex b) { return (vcomplex){a.re - b.re, a.im - b.im}; }
V_INLINE vcomplex conjugate(vcomplex a) { return (vcomplex){a.re, -a.im}; }
V_INLINE vcomplex over_i(vcomplex a) { return (vcomplex){a.im, -a.re}; }

V_INLINE vcomplex times(vcomplex a, vcomplex b) {
    return (vcomplex){v_fma(a.re, b.re, -(a.im * b.im)), v_fma(a.re, b.im, a.im * b.re)};
}

/* a + b * scale */
V_INLINE vcomplex plus_scaled(vcomplex a, vcomplex b, real scale) {
    return (vcomplex){v_fma(b.re, v_set(scale), a.re), v_fma(b.im, v_set(scale), a.im)};
}

V_INLINE vcomplex one_factor(grt_factors factors, int64_t at) {
    return (vcomplex){v_set(((real *)factors.re)[at]), v_set(((real *)factors.im)[at])};
}

V_INLINE vcomplex next_factors(grt_factors factors, int64_t at) {
    return (vcomplex){v_load((real *)factors.re + at), v_load((real *)factors.im + at)};
}

V_INLINE void butterfly_4(vcomplex *out, int64_t step, vcomplex a, vcomplex b, vcomplex c,
                          vcomplex d) {
    const vcomplex even = plus(a, c), odd = plus(b, d), rest = minus(a, c),
                   turned = over_i(minus(b, d));
    out[0] = plus(even, odd), out[step] = plus(rest, turned);
    out[2 * step] = minus(even, odd), out[3 * step] = minus(rest, turned);
}

V_INLINE void butterfly_8(vcomplex *out, int64_t step, const vcomplex *x) {
    vcomplex even[4], odd[4];
    butterfly_4(even, 1, x[0], x[2], x[4], x[6]);
    butterfly_4(odd, 1, x[1], x[3], x[5], x[7]);
    const vcomplex first = plus(odd[1], over_i(odd[1])), third = minus(over_i(odd[3]), odd[3]);
    const real root = 0.70710678118654752440;
    out[0] = plus(even[0], odd[0]), out[4 * step] = minus(even[0], odd[0]);
    out[step] = plus_scaled(even[1], first, root),
    out[5 * step] = plus_scaled(even[1], first, -root);
    out[2 * step] = plus(even[2], over_i(odd[2])), out[6 * step] = minus(even[2], over_i(odd[2]));
    out[3 * step] = plus_scaled(even[3], third, root),
            out[7 * step] = plus_scaled(even[3], third, -root);
}

/* Results k and radix - k share the sums and the differences of inputs j and radix - j. */
V_INLINE void butterfly_odd(vcomplex *out, int64_t step, vcomplex *x, int radix,
                            const real *cosines, const real *sines) {
    vcomplex total = x[0];
    for (int j = 1; j <= radix / 2; j++) {
        const vcomplex a = x[j], b = x[radix - j];
        x[j] = plus(a, b), x[radix - j] = minus(a, b), total = plus(total, x[j]);
    }
    out[0] = total;
    for (int k = 1; k <= radix / 2; k++) {
        vcomplex even = plus_scaled(x[0], x[1], cosines[k]);
        vcomplex odd = {x[radix - 1].re * sines[k], x[radix - 1].im * sines[k]};
        for (int j = 2, at = k; j <= radix / 2; j++) {
            at += at + k < radix ? k : k - radix;
            even = plus_scaled(even, x[j], cosines[at]),
            odd = plus_scaled(odd, x[radix - j], sines[at]);
        }
        out[k * step] = minus(even, over_i(odd)), out[(radix - k) * step] = plus(even, over_i(odd));
    }
}

/* Joins each `radix` neighbouring transforms of `span` elements, among `count` elements.
 * `x` has room for one butterfly's inputs. */
V_INLINE void join(const grt_fft *fft, vcomplex *z, int64_t count, int64_t span, int radix,
                   vcomplex *x) {
    const grt_factors roots = fft->roots;
    const int64_t turn = fft->size / radix, unit = turn / span;
    real cosines[GRT_LARGEST_RADIX], sines[GRT_LARGEST_RADIX];
    for (int j = 0; radix % 2 && j < radix; j++)
        cosines[j] = ((real *)roots.re)[j * turn], sines[j] = ((real *)roots.im)[j * turn];
    for (vcomplex *end = z + count; z < end; z += (radix - 1) * span) {
        for (int64_t k = 0; k < turn; k += unit, z++) {
            int64_t step = span, root = k;
            KEEP(step), KEEP(root);
            for (int j = 0; j < radix; j++) x[j] = (vcomplex){z[j * step].re, z[j * step].im};
            for (int j = 1; k && j < radix; j++) x[j] = times(x[j], one_factor(roots, j * root));
            if (radix == 2) z[0] = plus(x[0], x[1]), z[step] = minus(x[0], x[1]);
            else if (radix == 4) butterfly_4(z, step, x[0], x[1], x[2], x[3]);
            else if (radix == 8) butterfly_8(z, step, x);
            else butterfly_odd(z, step, x, radix, cosines, sines);
        }
    }
}

static __attribute__((noinline)) void stage(const grt_fft *fft, vcomplex *z, int64_t count,
                                            int64_t span, int radix) {
#define RADIX(constant) \
    case constant:      \
        return join(fft, z, count, span, constant, (vcomplex[constant]){});
    vcomplex x[GRT_LARGEST_RADIX];
    switch (radix) {
        RADIX(2) RADIX(3) RADIX(4) RADIX(5) RADIX(7) RADIX(8)
    default:
        join(fft, z, count, span, radix | 1, x);
    }
}

static __attribute__((noinline)) void first_stages(const grt_fft *fft, vcomplex *z, int64_t count,
                                                   int stages) {
    int64_t span = 1;
    int done = 0;
    if (count > CACHED_ELEMENTS) {
        done = stages - 1, span = count / fft->radices[done];
        for (int64_t i = 0; i < count; i += span) first_stages(fft, z + i, span, done);
    }
    for (; done < stages; span *= fft->radices[done++])
        stage(fft, z, count, span, fft->radices[done]);
}

/* From the places that `order` gives, to the natural order. `spare` is as large as `z`. */
static void transform(const grt_fft *fft, vcomplex *z, vcomplex *spare) {
    const int32_t *order = fft->order;
    if (!fft->chirp.re) return first_stages(fft, z, fft->size, fft->stages);
    for (int64_t k = 0; k < fft->length; k++)
        z[order[k]] = times(z[order[k]], one_factor(fft->chirp, k));
    z[order[fft->length]] = (vcomplex){}; /* packing leaves the last bin there */
    first_stages(fft, z, fft->size, fft->stages);
    for (int64_t k = 0; k < fft->size; k++)
        spare[order[k]] = times(conjugate(z[k]), one_factor(fft->filter, k));
    first_stages(fft, spare, fft->size, fft->stages);
    for (int64_t k = 0; k < fft->length; k++)
        z[k] = times(conjugate(spare[k]), one_factor(fft->chirp, k));
}

#endif
