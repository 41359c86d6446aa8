/* A bitonic sorting network over vectors of signed integers, in place.
 *
 * Its cost does not depend on the values, and it needs nothing but minima, maxima and fixed shuffles.
 * Every comparison puts the lesser first, so the vectors that a count lacks to be a power of two
 * can be imagined to hold the greatest integer: they never move.
 */
#ifndef GRT_BITONIC_H
#define GRT_BITONIC_H

#include "core/watch.h"
#include "simd/exchange.h"

enum { BLOCK = 8 }; /* vectors that are held in registers */

#define LAST_KEY V_BY_DTYPE(INT32_MAX, INT64_MAX)
#define EACH(i, count) _Pragma("GCC unroll 8") for (int i = 0; i < (count); i++)

typedef lane_int vkeys __attribute__((vector_size(V_BYTES), aligned(V_REAL_BYTES), may_alias));

V_INLINE vint picked(vint a, vint b, vint places) { return (vint)v_pick((vreal)a, (vreal)b, places); }

/* Orders lanes i and i ^ `apart`. Those with the bit `upper` get the greater. */
V_INLINE vint order_lanes(vint v, lane_int apart, lane_int upper) {
    const vint lanes = v_lane_numbers();
    vint other = picked(v, v, lanes ^ apart);
    v_order(&v, &other);
    return picked(v, other, lanes + (((lanes & upper) != 0) & V_LANES));
}

V_INLINE vint sort_lanes(vint v) {
    EACH(level, __builtin_ctz(V_LANES)) {
        v = order_lanes(v, (2 << level) - 1, 1 << level);
        EACH(bit, level) v = order_lanes(v, 1 << (level - 1 - bit), 1 << (level - 1 - bit));
    }
    return v;
}

/* Sorts each of two bitonic vectors. Going together, they waste no lane of a comparison. */
V_INLINE void merge_lanes(vint *a, vint *b) {
    const vint lanes = v_lane_numbers(), zipped = (lanes >> 1) + (lanes & 1) * V_LANES;
    vint x = *a, y = *b;
    EACH(bit, __builtin_ctz(V_LANES)) {
        vreal first = (vreal)x, second = (vreal)y;
        v_exchange(&first, &second, V_LANES / 2 >> bit);
        x = (vint)first, y = (vint)second;
        v_order(&x, &y);
    }
    *a = picked(x, y, zipped), *b = picked(x, y, zipped + V_LANES / 2);
}

/* A merge's stages among `count` vectors. Two sorted halves, if `is_first`, or else one bitonic run. */
V_INLINE void merge_vectors(vint *v, int count, int is_first) {
    EACH(i, count / 2) {
        vint *other = &v[is_first ? count - 1 - i : count / 2 + i];
        if (is_first) *other = picked(*other, *other, v_lane_numbers() ^ (V_LANES - 1));
        v_order(&v[i], other);
    }
    if (count > 4) EACH(i, count) if (!(i & 2)) v_order(&v[i], &v[i + 2]);
    if (count > 2) EACH(i, count / 2) v_order(&v[2 * i], &v[2 * i + 1]);
}

V_INLINE void sort_block(vkeys *keys, int count) {
    vint v[BLOCK];
    EACH(i, count) v[i] = sort_lanes(keys[i]);
    EACH(level, __builtin_ctz(count)) {
        EACH(i, count / 2 >> level) merge_vectors(v + (2 * i << level), 2 << level, 1);
        EACH(i, count / 2) merge_lanes(&v[2 * i], &v[2 * i + 1]);
    }
    EACH(i, count) keys[i] = v[i];
}

V_INLINE void cross_by(int ways, int is_first, vkeys *keys, int64_t count, int64_t stride,
                       int64_t start, int64_t stop) {
    for (int64_t i = start; i < stop; i++) {
        vint v[BLOCK];
#define PLACE(j) (j * stride + (is_first && j >= ways / 2 ? stride - 1 - i : i))
        EACH(j, ways)
            v[j] = j < ways / 2 || PLACE(j) < count ? (vint)keys[PLACE(j)] : v_set_int(LAST_KEY);
        merge_vectors(v, ways, is_first);
        EACH(j, ways) if (j < ways / 2 || PLACE(j) < count) keys[PLACE(j)] = v[j];
    }
}

/* In one pass, the stages that leave 2, 4 or 8 runs of `stride` vectors to merge by themselves.
 * `count` reaches past the first half of them. `start` and `stop` choose among the `stride` steps. */
static void cross(int ways, int is_first, vkeys *keys, int64_t count, int64_t stride, int64_t start,
                  int64_t stop) {
#define CROSS(n) (is_first ? cross_by(n, 1, keys, count, stride, start, stop) \
                           : cross_by(n, 0, keys, count, stride, start, stop))
    ways == 2 ? CROSS(2) : ways == 4 ? CROSS(4) : CROSS(8);
}

/* `count` is a multiple of BLOCK. Depth first, so that most passes stay in the nearest cache. */
static void merge(vkeys *keys, int64_t count, int is_first, grt_watch *watch) {
    int64_t stride = BLOCK;
    if (count > BLOCK) {
        const int levels = 64 - __builtin_clzll(count / BLOCK - 1), now = (levels - 1) % 3 + 1;
        if (grt_must_stop(watch, 4 * count)) return;
        stride <<= levels - now;
        cross(1 << now, is_first, keys, count, stride, 0, stride);
    }
    for (; count > 0; keys += stride, count -= stride) {
        if (stride > BLOCK) {
            merge(keys, count < stride ? count : stride, 0, watch);
            continue;
        }
        vint v[BLOCK];
        EACH(i, BLOCK) v[i] = keys[i];
        merge_vectors(v, BLOCK, 0);
        EACH(i, BLOCK / 2) merge_lanes(&v[2 * i], &v[2 * i + 1]);
        EACH(i, BLOCK) keys[i] = v[i];
    }
}

/* The last block must be filled up with LAST_KEY. */
static void sort_vectors(vkeys *keys, int64_t count, grt_watch *watch) {
    if (count <= 1) sort_block(keys, 1);
    else if (count <= 2) sort_block(keys, 2);
    else if (count <= 4) sort_block(keys, 4);
    else if (count <= BLOCK) sort_block(keys, BLOCK);
    else if (!grt_must_stop(watch, count)) {
        const int64_t half = (int64_t)1 << (63 - __builtin_clzll(count - 1));
        sort_vectors(keys, half, watch), sort_vectors(keys + half, count - half, watch);
        merge(keys, (count + BLOCK - 1) & -BLOCK, 1, watch);
    }
}

#endif
