/* See pool_grads_simd.h. */
#include "pool_grads_simd.h"

#include "simd/partial.h"

/* The part of a window that is inside the image. Only its rows `first` to `last` are written. */
typedef struct {
    int64_t height, width, first, last;
    int64_t line, channels; /* the steps down and across */
} window;

V_INLINE int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }

V_INLINE vint greatest_tap(window w, const float *image, int64_t lanes) {
    vfloat best = v_load_up_to(image, lanes);
    vint found = {0};
    for (int64_t y = 0; y < w.height; y++)
        for (int64_t x = y == 0; x < w.width; x++) {
            const vfloat value = v_load_up_to(image + y * w.line + x * w.channels, lanes);
            const vint is_better = value > best;
            best = v_max(value, best);
            found = (is_better & (int32_t)(y * w.width + x)) | (~is_better & found);
        }
    return found;
}

/* Give one vector of `grad` to the window at `corner`. Unless `adds`, `out` held nothing. */
V_INLINE void spread_vector(window w, const float *image, int64_t corner, const float *grad,
                            float *out, int64_t lanes, int adds) {
    vfloat share = v_load_up_to(grad, lanes);
    vint found = {0};
    if (image) found = greatest_tap(w, image + corner, lanes);
    else share /= (float)(w.height * w.width);
    for (int64_t y = w.first; y < w.last; y++)
        for (int64_t x = 0; x < w.width; x++) {
            float *at = out + corner + y * w.line + x * w.channels;
            const vint is_taken = image ? found == (int32_t)(y * w.width + x) : v_set_int(-1);
            const vfloat old = adds ? v_load_up_to(at, lanes) : v_zero();
            v_store_up_to(at, old + (vfloat)(is_taken & (vint)share), lanes);
        }
}

V_INLINE void spread(window w, const float *image, int64_t corner, const float *grad, float *out,
                     int adds) {
    int64_t c = 0;
    for (; c + V_LANES <= w.channels; c += V_LANES)
        spread_vector(w, image, corner + c, grad + c, out, V_LANES, adds);
    if (c < w.channels) spread_vector(w, image, corner + c, grad + c, out, w.channels - c, adds);
}

V_INLINE int tiles_exactly(grt_pool_axis axis) {
    return axis.size == axis.stride && axis.count * axis.size - axis.before >= axis.length;
}

V_INLINE void spread_band(grt_pool p, const float *image, const float *grad, float *out,
                          int64_t top, int64_t bottom, grt_watch *watch) {
    const int64_t line = p.x.length * p.channels;
    const int adds = !tiles_exactly(p.y) || !tiles_exactly(p.x);
    if (adds) memset(out + top * line, 0, (bottom - top) * line * sizeof(float));
    for (int64_t row = 0; row < p.y.count; row++) {
        const int64_t y = row * p.y.stride - p.y.before, upper = most(y, 0);
        const int64_t height = least(y + p.y.size, p.y.length) - upper;
        const int64_t first = most(top - upper, 0), last = least(bottom - upper, height);
        for (int64_t column = 0; first < last && column < p.x.count; column++) {
            const int64_t x = column * p.x.stride - p.x.before, left = most(x, 0);
            const int64_t width = least(x + p.x.size, p.x.length) - left;
            const int64_t corner = upper * line + left * p.channels;
            const float *own = grad + (row * p.x.count + column) * p.channels;
            if (grt_must_stop(watch, height * width * p.channels)) return;
            if (height == 2 && width == 2 && last - first == 2) /* the usual one, unrolled */
                spread((window){2, 2, 0, 2, line, p.channels}, image, corner, own, out, adds);
            else
                spread((window){height, width, first, last, line, p.channels}, image, corner, own,
                       out, adds);
        }
    }
}

static void band(const grt_pool *pool, const float *image, const float *grad, float *out,
                 int64_t top, int64_t bottom, grt_watch *watch) {
    if (pool->is_average) spread_band(*pool, NULL, grad, out, top, bottom, watch);
    else if (image) spread_band(*pool, image, grad, out, top, bottom, watch);
}

const grt_pool_grads_table GRT_AT_LEVEL(grt_pool_grads) = {band};
