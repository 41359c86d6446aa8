/* Real FFTs in float64 with one frame in each lane, as a complex FFT of half the size. */
#include "spectrum_simd.h"

#include "simd/vec.h"

enum { LANES = V_LANES / 2 };
typedef double vdouble __attribute__((vector_size(8 * LANES), may_alias));
typedef struct {
    vdouble re, im;
} vcomplex;

V_INLINE vcomplex turned(vcomplex z, const double *turn) {
    return (vcomplex){z.re * turn[0] - z.im * turn[1], z.re * turn[1] + z.im * turn[0]};
}

static void transform(vcomplex *z, int64_t size, const double *turns) {
    for (int64_t span = 1; span < size; span *= 2) {
        int64_t turn_step = 2 * size / span;
        for (vcomplex *group = z; group < z + size; group += 2 * span) {
            for (int64_t k = 0; k < span; k++) {
                vcomplex even = group[k], odd = turned(group[k + span], turns + k * turn_step);
                group[k] = (vcomplex){even.re + odd.re, even.im + odd.im};
                group[k + span] = (vcomplex){even.re - odd.re, even.im - odd.im};
            }
        }
    }
}

static void some_magnitudes(const grt_spectrum_plan *plan, const float *in, int64_t frame_step,
                            int64_t sample_step, int frames, float *out, vcomplex *z) {
    int64_t half = plan->fft_size / 2, starts[LANES];
    for (int lane = 0; lane < LANES; lane++) starts[lane] = lane < frames ? lane * frame_step : 0;
    memset(z, 0, half * sizeof *z);
    for (int64_t i = 0; i < plan->window_size; i++) {
        vdouble samples = {0};
        for (int lane = 0; lane < LANES; lane++) samples[lane] = in[starts[lane] + i * sample_step];
        ((vdouble *)&z[plan->reversed[i / 2]])[i % 2] = samples * plan->window[i];
    }
    transform(z, half, plan->turns);
    for (int64_t k = 0; k <= half; k++) {
        vcomplex a = z[k & (half - 1)], b = z[(half - k) & (half - 1)];
        vcomplex odd = turned((vcomplex){a.im + b.im, b.re - a.re}, plan->turns + 2 * k);
        vdouble re = a.re + b.re + odd.re, im = a.im - b.im + odd.im;
        vdouble power = 0.25 * (re * re + im * im);
        for (int lane = 0; lane < frames; lane++) out[lane * (half + 1) + k] = (float)power[lane];
    }
    for (int64_t i = 0; !plan->is_squared && i < frames * (half + 1); i++) out[i] = __builtin_sqrtf(out[i]);
}

static void magnitudes(const grt_spectrum_plan *plan, const float *in, int64_t frame_step,
                       int64_t sample_step, int frames, float *out, double *scratch) {
    for (int first = 0; first < frames; first += LANES)
        some_magnitudes(plan, in + first * frame_step, frame_step, sample_step,
                        frames - first < LANES ? frames - first : LANES,
                        out + first * (plan->fft_size / 2 + 1), (vcomplex *)scratch);
}

const grt_spectrum_table GRT_AT_LEVEL(grt_spectrum) = {magnitudes};
