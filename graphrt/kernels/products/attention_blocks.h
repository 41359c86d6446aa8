/* A block of queries against a block of keys: their scores, and the running softmax's sums.
 *
 * Many queries lie along the lanes, so that a softmax needs no sums across them, and keys and values
 * are read an element at a time. A few queries are each a block, and have keys along the lanes. */
#ifndef GRT_ATTENTION_BLOCKS_H
#define GRT_ATTENTION_BLOCKS_H

#include "attention_simd.h"
#include "simd/lanes.h"
#include "simd/rows.h"
#include "simd/tiles.h"

enum { BLOCK_ROWS = TILE_VECTORS * V_LANES, BLOCK_KEYS = 64 };

typedef struct {
    vreal peak[TILE_VECTORS], total[TILE_VECTORS]; /* of the scores, and of the weights, so far */
    vreal *queries, *sums; /* [depth, vectors] and [width, vectors]; or one row of each */
    int rows, vectors;     /* `vectors` is 0 for a lone query */
    const void *starts[GRT_TENSORS][BLOCK_ROWS];
} block;

/* Keys and values as rows of `real`s. */
typedef struct {
    const real *keys, *values;
    int64_t key_pitch, value_pitch, first, count;
} memory;

/* c = c * decay + a b, or just a b. Element [i, k] of `a` is at i * pitch + k * step. */
V_INLINE void run_tile(int height, int vectors, vreal *c, const real *a, int64_t pitch, int64_t step,
                       const vreal *b, int64_t depth, const vreal *decay) {
    vreal sums[TALL][TILE_VECTORS];
    const real *rows[TALL];
    EACH_ROW {
        rows[i] = a + i * pitch, KEEP(rows[i]);
        EACH_VECTOR sums[i][j] = v_zero();
    }
    int64_t at = 0;
    do {
        EACH_ROW EACH_VECTOR sums[i][j] = v_fma(v_set(rows[i][at]), b[j], sums[i][j]);
        at += step, b += vectors, KEEP(at);
    } while (--depth);
    if (decay) EACH_ROW EACH_VECTOR sums[i][j] = v_fma(c[i * vectors + j], decay[j], sums[i][j]);
    EACH_ROW EACH_VECTOR c[i * vectors + j] = sums[i][j];
}

#define DEFINE_TILE(height, vectors)                                                                \
    TILE_FUNCTION void tile_##height##vectors(vreal *c, const real *a, int64_t pitch, int64_t step, \
                                              const vreal *b, int64_t depth, const vreal *decay) {  \
        run_tile(height, vectors, c, a, pitch, step, b, depth, decay);                              \
    }
DEFINE_TILES(DEFINE_TILE)

/* `a` and `c` need SHORT spare rows. */
static void multiply(vreal *c, int64_t rows, int vectors, const real *a, int64_t pitch, int64_t step,
                     const vreal *b, int64_t depth, const vreal *decay) {
    for (int64_t row = 0, height; row < rows; row += height)
        tiles[(height = next_height(rows - row)) == TALL][vectors - 1](
            c + row * vectors, a + row * pitch, pitch, step, b, depth, decay);
}

/* A lone query's product with each of `count` keys, one in each lane. */
V_INLINE vreal dot_keys(const vreal *query, int64_t depth, const real *keys, int64_t pitch, int count) {
    vreal parts[V_LANES];
    const real *key;
#define ADD_PRODUCTS(lanes)                                                      \
    EACH_LANE(r) {                                                               \
        parts[r] = v_fma(v_load_up_to(key, lanes), *query, parts[r]);            \
        key += r + 1 < count ? pitch : 0, KEEP(key);                             \
    }
    EACH_LANE(r) parts[r] = v_zero();
    for (; key = keys, depth >= V_LANES; depth -= V_LANES, keys += V_LANES, query++) ADD_PRODUCTS(V_LANES)
    if (depth) ADD_PRODUCTS(depth & (V_LANES - 1))
    FOLD_PAIRS(8, v_add) FOLD_PAIRS(4, v_add) FOLD_PAIRS(2, v_add) FOLD_PAIRS(1, v_add)
    return parts[0];
}

/* Returns the number of vectors that it wrote. */
static int score(const grt_attention *p, const block *b, const memory *m, vreal *scores) {
    if (b->vectors) {
        multiply(scores, m->count, b->vectors, m->keys, m->key_pitch, 1, b->queries, p->depth, NULL);
        return m->count * b->vectors;
    }
    int64_t key = 0;
    for (; key + V_LANES <= m->count; key += V_LANES)
        *scores++ = dot_keys(b->queries, p->depth, m->keys + key * m->key_pitch, m->key_pitch, V_LANES);
    if (key < m->count)
        *scores = dot_keys(b->queries, p->depth, m->keys + key * m->key_pitch, m->key_pitch, m->count - key);
    return parts_of(m->count, V_LANES);
}

/* An exponential is a long chain of steps, so several must be interleaved to keep the core busy. */
#if defined(__clang__)
#define INTERLEAVED static
#else
#define INTERLEAVED static __attribute__((noinline, optimize("schedule-insns", "sched-pressure")))
#endif

/* Turn `count` scores, `pitch` apart, into weights. Returns the factor for the sums so far. */
INTERLEAVED vreal weigh(vreal *scores, int64_t count, int64_t pitch, vreal *peak, vreal *total,
                        real share, int is_one_row) {
    const int height = 4;
    vreal tops[4], sum = v_zero();
    for (; count % height; count++) scores[count * pitch] = v_set(-INFINITY);
    EACH_ROW tops[i] = *peak;
    for (const vreal *s = scores; s < scores + count * pitch; s += height * pitch)
        EACH_ROW tops[i] = v_max(s[i * pitch], tops[i]);
    vreal top = v_max(v_max(tops[0], tops[1]), v_max(tops[2], tops[3]));
    if (is_one_row) top = v_set(v_largest(top));
    for (vreal *s = scores; s < scores + count * pitch; s += height * pitch) {
        vreal weights[4];
        EACH_ROW weights[i] = v_exp(s[i * pitch] - top) * share;
        EACH_ROW s[i * pitch] = weights[i];
        sum += (weights[0] + weights[1]) + (weights[2] + weights[3]);
    }
    const vreal decay = v_exp(*peak - top);
    *peak = top, *total = v_fma(*total, decay, sum);
    return decay;
}

/* Up to `vectors` of a lone query's sums, which are `width` from the end of the row. */
V_INLINE void mix_row(int vectors, vreal *sums, const real *weights, const real *values,
                      const memory *m, int64_t width, vreal decay) {
    vreal even[4], odd[4];
    EACH_VECTOR even[j] = odd[j] = v_zero();
#define MIX(sum, key)                                 \
    EACH_VECTOR sum[j] = v_fma(v_set(weights[key]),   \
        v_load_up_to(values + (key) * m->value_pitch + j * V_LANES, width), sum[j])
    for (int64_t key = 1; key < m->count; key += 2) {
        MIX(even, key - 1);
        MIX(odd, key);
    }
    if (m->count & 1) MIX(even, m->count - 1);
    EACH_VECTOR sums[j] = v_fma(sums[j], decay, even[j] + odd[j]);
}

static void mix(const grt_attention *p, block *b, const memory *m, vreal *scores, real share) {
    vreal decay[TILE_VECTORS];
    if (b->vectors) {
        for (int j = 0; j < b->vectors; j++)
            decay[j] = weigh(scores + j, m->count, b->vectors, b->peak + j, b->total + j, share, 0);
        return multiply(b->sums, p->width, b->vectors, m->values, 1, m->value_pitch, scores,
                        m->count, decay);
    }
    const int count = parts_of(m->count, V_LANES);
    scores[count - 1] = v_first_or(scores[count - 1], m->count - (count - 1) * V_LANES, -INFINITY);
    decay[0] = weigh(scores, count, 1, b->peak, b->total, share, 1);
    int64_t at = 0;
    for (; at + 4 * V_LANES <= p->width; at += 4 * V_LANES)
        mix_row(4, b->sums + at / V_LANES, (real *)scores, m->values + at, m, V_LANES, decay[0]);
    for (; at < p->width; at += V_LANES)
        mix_row(1, b->sums + at / V_LANES, (real *)scores, m->values + at, m, p->width - at, decay[0]);
}

#endif
