/* See pool_grads_simd.h. */
#include "pool_grads_simd.h"

#include "simd/partial.h"

static const real NEAR = 1e-5;

enum { EVERY_TAP, FIRST_GREATEST, EVERY_NEAR }; /* which of a window get its gradient */

/* The part of a window that is inside one slice. Only its rows `first` to `last` are written. */
typedef struct {
    int64_t height, width, first, last;
    int64_t slices;         /* that the whole window has */
    int64_t line, channels; /* the steps down and across */
    int takers, adds;       /* unless it `adds`, the output held nothing */
} window;

/* A slice of each tensor. */
typedef struct {
    const real *image, *maxima, *grad;
    real *out;
} slices;

V_INLINE int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }

V_INLINE vint greatest_tap(window w, const real *image, int64_t lanes) {
    vreal best = v_load_up_to(image, lanes);
    vint found = {0};
    for (int64_t y = 0; y < w.height; y++)
        for (int64_t x = y == 0; x < w.width; x++) {
            const vreal value = v_load_up_to(image + y * w.line + x * w.channels, lanes);
            const vint is_better = value > best;
            best = v_max(value, best);
            found = (is_better & (lane_int)(y * w.width + x)) | (~is_better & found);
        }
    return found;
}

/* Give the vector of the gradient at `source` to the window at `corner`. */
V_INLINE void spread_vector(window w, slices s, int64_t corner, int64_t source, int64_t lanes) {
    vreal share = v_load_up_to(s.grad + source, lanes), maxima = v_zero();
    vint found = {0};
    if (w.takers == FIRST_GREATEST) found = greatest_tap(w, s.image + corner, lanes);
    else if (w.takers == EVERY_NEAR) maxima = v_load_up_to(s.maxima + source, lanes);
    else share /= (real)(w.slices * w.height * w.width);
    for (int64_t y = w.first; y < w.last; y++)
        for (int64_t x = 0; x < w.width; x++) {
            const int64_t at = corner + y * w.line + x * w.channels;
            vreal taken = share;
            if (w.takers == FIRST_GREATEST)
                taken = (vreal)((found == (lane_int)(y * w.width + x)) & (vint)share);
            if (w.takers == EVERY_NEAR) { /* by a product, through which an infinity is felt */
                const vint is_near = v_abs(v_load_up_to(s.image + at, lanes) - maxima) < NEAR;
                taken *= (vreal)(is_near & (vint)v_set(1));
            }
            const vreal old = w.adds ? v_load_up_to(s.out + at, lanes) : v_zero();
            v_store_up_to(s.out + at, old + taken, lanes);
        }
}

V_INLINE void spread(window w, slices s, int64_t corner, int64_t source) {
    int64_t c = 0;
    for (; c + V_LANES <= w.channels; c += V_LANES)
        spread_vector(w, s, corner + c, source + c, V_LANES);
    if (c < w.channels) spread_vector(w, s, corner + c, source + c, w.channels - c);
}

V_INLINE int tiles_exactly(grt_pool_axis axis) {
    return axis.size == axis.stride && axis.count * axis.size - axis.before >= axis.length;
}

V_INLINE void spread_slice(int takers, grt_pool p, window w, slices s, int64_t top, int64_t bottom,
                           grt_watch *watch) {
    w.takers = takers;
    for (int64_t row = 0; row < p.y.count; row++) {
        const grt_overlap down = grt_overlap_at(&p.y, row);
        w.height = down.count;
        w.first = most(top - down.start, 0), w.last = least(bottom - down.start, w.height);
        for (int64_t column = 0; w.first < w.last && column < p.x.count; column++) {
            const grt_overlap across = grt_overlap_at(&p.x, column);
            const int64_t corner = down.start * w.line + across.start * p.channels;
            const int64_t source = (row * p.x.count + column) * p.channels;
            const window usual = {2, 2, 0, 2, w.slices, w.line, w.channels, takers, w.adds};
            w.width = across.count;
            if (grt_must_stop(watch, w.height * w.width * p.channels)) return;
            if (w.height == 2 && w.width == 2 && w.last - w.first == 2) spread(usual, s, corner, source);
            else spread(w, s, corner, source);
        }
    }
}

static void band(const grt_pool *p, const grt_pooled *tensors, int64_t z, int64_t top,
                 int64_t bottom, grt_watch *watch) {
    window w = {.line = p->x.length * p->channels, .channels = p->channels};
    const int64_t start = z * p->y.length * w.line, pooled = p->y.count * p->x.count * p->channels;
    slices s = {.out = (real *)tensors->out + start};
    w.adds = !tiles_exactly(p->z) || !tiles_exactly(p->y) || !tiles_exactly(p->x);
    if (w.adds) memset(s.out + top * w.line, 0, (bottom - top) * w.line * sizeof(real));
    if (tensors->image) s.image = (const real *)tensors->image + start;
    const int64_t last = least((z + p->z.before) / p->z.stride, p->z.count - 1);
    for (int64_t at = parts_of(most(z + p->z.before - p->z.size + 1, 0), p->z.stride); at <= last; at++) {
        w.slices = grt_overlap_at(&p->z, at).count;
        s.grad = (const real *)tensors->grad + at * pooled;
        if (tensors->maxima) s.maxima = (const real *)tensors->maxima + at * pooled;
        if (s.maxima) spread_slice(EVERY_NEAR, *p, w, s, top, bottom, watch);
        else if (s.image) spread_slice(FIRST_GREATEST, *p, w, s, top, bottom, watch);
        else spread_slice(EVERY_TAP, *p, w, s, top, bottom, watch);
    }
}

const grt_pool_grads_table GRT_AT_LEVEL(grt_pool_grads) = {band};
