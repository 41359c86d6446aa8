#ifndef GRT_SPECTRUM_H
#define GRT_SPECTRUM_H

#include <stdint.h>

#include "simd/level.h"

enum { GRT_FRAMES_AT_ONCE = 8 };

typedef struct {
    int64_t window_size, fft_size; /* the second is a power of two, 2 or more */
    const double *window;
    const double *turns;     /* cos and sin of -2 pi k / fft_size, for k up to fft_size / 2 */
    const int32_t *reversed; /* the bit reversal of each index below fft_size / 2 */
    int is_squared;
} grt_spectrum_plan;

typedef struct {
    /* The fft_size / 2 + 1 magnitudes of each of `frames` (at most GRT_FRAMES_AT_ONCE) frames.
     * Sample i of frame f is in[f * frame_step + i * sample_step]. `scratch` is 64-aligned, and
     * holds fft_size * GRT_FRAMES_AT_ONCE doubles. */
    void (*magnitudes)(const grt_spectrum_plan *plan, const float *in, int64_t frame_step,
                       int64_t sample_step, int frames, float *out, double *scratch);
} grt_spectrum_table;

GRT_DECLARE_TABLE(grt_spectrum_table, grt_spectrum)

#endif
