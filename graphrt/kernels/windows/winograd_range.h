/* Tells where the transforms would give an output the rounding error of values that are not its own.
 *
 * Every output of a tile gets an error in proportion to the root of the whole tile's energy (its sum
 * of squares), times that of the whole filter's. So each window must hold a fair part of its tile's
 * energy, and each tap of its filter's. No channel counts for more than a third of that part, since
 * one that is large, and that some filter ignores, would otherwise hide an outlier in another. */
#ifndef GRT_WINOGRAD_RANGE_H
#define GRT_WINOGRAD_RANGE_H

#include "tiles.h"
#include "winograd_simd.h"

static const float WINDOW_PART = 1.0f / 512, TAP_PART = 1.0f / 4096, CHANNEL_SHARE = 0.3f;
/* Within these, no step of the transforms overflows. */
static const float MOST_TILE_ENERGY = 0x1p120f, MOST_FILTER_ENERGY = 0x1p70f;
/* A tile below this is magnified first, so that no square underflows. */
static const float FAINT_ENERGY = 0x1p-80f, MAGNIFIER = 0x1p90f;
/* Training leaves filters below this, whose parts would underflow. */
static const float DEAD_FILTER_ENERGY = 0x1p-100f;

/* The energy of `size` by `size` pixels times `scale`, in which no channel counts above `most`. */
V_INLINE float energy_of(const float **pixels, int across, int size, int64_t channels, float scale,
                         float most) {
    vfloat total = v_zero();
    for (int64_t c = 0; c < channels; c += V_LANES) {
        vfloat sum = v_zero();
        for (int y = 0; y < size; y++)
            UNROLLED for (int x = 0; x < size; x++) {
                const vfloat value = v_load_up_to(pixels[y * across + x] + c, channels - c) * scale;
                sum = v_fma(value, value, sum);
            }
        total += v_min(v_set(most), sum);
    }
    return v_sum(total);
}

/* Whether `size` by `size` pixels from row `y` and column `x` on hold their part of `energy`. */
V_INLINE int hold_their_part(const grt_winograd_tile *t, int y, int x, int size, float scale,
                             float energy) {
    const int across = t->side + 2;
    const float least = energy * WINDOW_PART, most = least * CHANNEL_SHARE;
    return energy_of(t->pixels + y * across + x, across, size, t->channels, scale, most) >= least;
}

/* Four neighbouring windows have four pixels in common, of which one is usually enough. */
V_INLINE grt_winograd_doubts doubts_at(const grt_winograd_tile *t, float scale, float energy) {
    int doubts = 0, count = 0;
    for (int top = 0; top < t->height; top += 2)
        for (int left = 0; left < t->width; left += 2) {
            if (hold_their_part(t, top + 1, left + 1, 1, scale, energy)) continue;
            if (hold_their_part(t, top + 1, left + 1, 2, scale, energy)) continue;
            for (int y = top; y < least(top + 2, t->height); y++)
                for (int x = left; x < least(left + 2, t->width); x++)
                    if (!hold_their_part(t, y, x, 3, scale, energy))
                        doubts |= 1 << (4 * y + x), count++;
        }
    return count == t->height * t->width ? GRT_EVERY_OUTPUT : doubts;
}

static grt_winograd_doubts find_doubts(const grt_winograd_tile *t, float energy) {
    if (!(energy <= MOST_TILE_ENERGY)) return GRT_EVERY_OUTPUT;
    if (energy >= FAINT_ENERGY) return doubts_at(t, 1, energy);
    energy = energy_of(t->pixels, t->side + 2, t->side + 2, t->channels, MAGNIFIER, INFINITY);
    return energy == 0 ? 0 : doubts_at(t, MAGNIFIER, energy);
}

/* Whether one tap of a vector of filters holds its part of their `energy`. */
V_INLINE int holds_its_part(const float *tap, int64_t channels, vfloat energy) {
    const vfloat least = v_select(energy < DEAD_FILTER_ENERGY, v_zero(), energy * TAP_PART);
    vfloat total = v_zero();
    for (int64_t k = 0; k < channels; k++) {
        const vfloat weight = v_load(tap + k * 9 * PANEL);
        total += v_min(CHANNEL_SHARE * least, weight * weight);
        if (!v_any(total < least)) return 1;
    }
    return 0;
}

static int is_even_filter(const float *taps, int64_t channels) {
    for (int j = 0; j < PANEL; j += V_LANES) {
        vfloat energy = v_zero();
        for (int64_t k = 0; k < channels; k++) {
            vfloat squares = v_zero();
            UNROLLED for (int tap = 0; tap < 9; tap++) {
                const vfloat weight = v_load(taps + (9 * k + tap) * PANEL + j);
                squares = v_fma(weight, weight, squares);
            }
            energy += squares;
        }
        if (v_any(~(energy <= MOST_FILTER_ENERGY))) return 0;
        for (int tap = 0; tap < 9; tap++)
            if (!holds_its_part(taps + tap * PANEL + j, channels, energy)) return 0;
    }
    return 1;
}

#endif
