/* The register tile: a few rows of `a`, one float at a time, times one panel of `b`. */
#ifndef GRT_GEMM_TILES_H
#define GRT_GEMM_TILES_H

#include "partial.h"

/* A tile's sums, one row of the panel and one element of `a` must fit in the registers.
 * Its height is also held to the row pointers that fit in the integer registers. */
#if V_REGISTERS >= 32
enum { MOST_VECTORS = 4, USUAL_VECTORS = 4 };
static const int tallest[] = {0, 8, 8, 8, 6};
#else
enum { MOST_VECTORS = 3, USUAL_VECTORS = 2 };
static const int tallest[] = {0, 8, 6, 4};
#endif
enum { MOST_ROWS = 8, STEPS = 4, CACHE_LINE = 64 };

/* A column of tiles of one height, over one panel. Each tile moves the pointers on. */
typedef struct {
    const float *const *a; /* as in grt_product, with `a_stride` pointers for each run */
    int64_t a_stride, a_offset, runs, run_length;
    const float *b;
    int64_t b_stride;
    float *c;
    int64_t c_stride, columns;
    grt_finish finish; /* only its early steps are done */
    const char *ahead; /* memory to fetch meanwhile: `ahead_step` bytes for each STEPS of depth */
    int64_t ahead_step;
} strip;

typedef vfloat tile_sums[MOST_ROWS][MOST_VECTORS];

#define EACH_SUM UNROLLED for (int i = 0; i < height; i++) UNROLLED for (int j = 0; j < vectors; j++)

V_INLINE void add_step(int height, int vectors, tile_sums sums, const float *const *a, int64_t k,
                       const float *b) {
    vfloat row[MOST_VECTORS];
    UNROLLED for (int j = 0; j < vectors; j++) row[j] = v_load(b + j * V_LANES);
    EACH_SUM sums[i][j] = v_accumulate(sums[i][j], v_set(a[i][k]), row[j]);
}

V_INLINE void sum_tile(int height, int vectors, tile_sums sums, strip *s) {
    /* With few sums each step would wait for the last, so the steps go to separate chains. */
    const int chains = height == 1 && vectors < 4 ? 4 : height <= 2 && height * vectors <= 4 ? 2 : 1;
    const int64_t b_stride = s->b_stride, ahead_step = s->ahead_step;
    const float *b = s->b;
    const char *ahead = s->ahead;
    tile_sums partial[STEPS];
    UNROLLED for (int chain = 0; chain < chains; chain++) EACH_SUM partial[chain][i][j] = v_zero();
    for (int64_t run = 0; run < s->runs; run++) {
        const float *a[MOST_ROWS];
        UNROLLED for (int i = 0; i < height; i++) a[i] = s->a[run * s->a_stride + i];
        int64_t k = s->a_offset;
        const int64_t end = k + s->run_length;
        for (; k + STEPS <= end; k += STEPS, ahead += ahead_step) {
            if (chains == 1) __builtin_prefetch(ahead, 0, 2);
            UNROLLED for (int step = 0; step < STEPS; step++, b += b_stride)
                add_step(height, vectors, partial[step % chains], a, k + step, b);
            __asm__("" : "+r"(k), "+r"(b)); /* or the compiler keeps more counters than fit */
        }
        _Pragma("GCC unroll 1") for (; k < end; k++, b += b_stride) {
            add_step(height, vectors, partial[0], a, k, b);
            __asm__("" : "+r"(k));
        }
    }
    s->ahead = ahead;
    EACH_SUM sums[i][j] = partial[0][i][j];
    UNROLLED for (int chain = 1; chain < chains; chain++) EACH_SUM sums[i][j] += partial[chain][i][j];
}

V_INLINE void store_whole_tile(int height, int vectors, tile_sums sums, const strip *s) {
    const grt_finish *finish = &s->finish;
    const int64_t stride = s->c_stride;
    float *c = s->c;
    if (finish->bias) EACH_SUM sums[i][j] += v_load(finish->bias + j * V_LANES);
    if (finish->before) EACH_SUM sums[i][j] += v_load(finish->before + i * stride + j * V_LANES);
    if (finish->low > -INFINITY) EACH_SUM sums[i][j] = v_max(v_set(finish->low), sums[i][j]);
    if (finish->high < INFINITY) EACH_SUM sums[i][j] = v_min(v_set(finish->high), sums[i][j]);
    EACH_SUM v_store(c + i * stride + j * V_LANES, sums[i][j]);
}

static __attribute__((noinline)) void store_cut_tile(int height, tile_sums sums, const strip *s) {
    const grt_finish finish = s->finish;
    const int64_t stride = s->c_stride, whole = s->columns / V_LANES, rest = s->columns % V_LANES;
    float *c = s->c;
    for (int64_t j = 0; j < whole; j++)
        for (int64_t i = 0, at = j * V_LANES; i < height; i++, at += stride)
            v_store(c + at, v_finish_early(sums[i][j], &finish, at, j * V_LANES, V_LANES));
    for (int64_t i = 0, at = whole * V_LANES; i < height; i++, at += stride)
        v_store_first(c + at, v_finish_early(sums[i][whole], &finish, at, whole * V_LANES, rest), rest);
}

V_INLINE void run_tiles(int height, int vectors, strip *s, int64_t count) {
    for (; count; count--) {
        UNROLLED for (int i = 0; i < height; i++)
            UNROLLED for (int j = 0; j < vectors * V_LANES; j += CACHE_LINE / sizeof(float)) {
                __builtin_prefetch(s->c + i * s->c_stride + j, 1);
                if (s->finish.before) __builtin_prefetch(s->finish.before + i * s->c_stride + j);
            }
        tile_sums sums;
        sum_tile(height, vectors, sums, s);
        if (s->columns == vectors * V_LANES) {
            store_whole_tile(height, vectors, sums, s);
        } else {
            tile_sums stored; /* a copy, so that `sums` has no address and stays in registers */
            EACH_SUM stored[i][j] = sums[i][j];
            store_cut_tile(height, stored, s);
        }
        s->a += height;
        s->c += height * s->c_stride;
        if (s->finish.before) s->finish.before += height * s->c_stride;
    }
}

#define UP_TO_4(X, vectors) X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors)
#define UP_TO_6(X, vectors) UP_TO_4(X, vectors) X(5, vectors) X(6, vectors)
#define UP_TO_8(X, vectors) UP_TO_6(X, vectors) X(7, vectors) X(8, vectors)
#if V_REGISTERS >= 32
#define EACH_SHAPE(X) UP_TO_8(X, 1) UP_TO_8(X, 2) UP_TO_8(X, 3) UP_TO_6(X, 4)
#else
#define EACH_SHAPE(X) UP_TO_8(X, 1) UP_TO_6(X, 2) UP_TO_4(X, 3)
#endif

#define DEFINE_TILES(height, vectors) \
    static void tiles_##height##x##vectors(strip *s, int64_t count) { run_tiles(height, vectors, s, count); }
#define LIST_TILES(height, vectors) [vectors][height] = tiles_##height##x##vectors,

EACH_SHAPE(DEFINE_TILES)
static void (*const tiles[MOST_VECTORS + 1][MOST_ROWS + 1])(strip *, int64_t) = {EACH_SHAPE(LIST_TILES)};

/* Compute `rows` rows in tiles of nearly equal height, since a short one would be slow.
 * `ahead_bytes` from `s->ahead` on are fetched along the way, as far as there is time. */
static void run_strip(strip *s, int64_t rows, int64_t ahead_bytes) {
    const int vectors = parts_of(s->columns, V_LANES);
    const int64_t count = parts_of(rows, tallest[vectors]);
    const int64_t height = rows / count, taller = rows % count;
    const int64_t steps = count * s->runs * (s->run_length / STEPS);
    s->ahead_step = steps ? least(parts_of(ahead_bytes, steps), 2 * CACHE_LINE) : 0;
    if (taller) tiles[vectors][height + 1](s, taller);
    tiles[vectors][height](s, count - taller);
}

#endif
