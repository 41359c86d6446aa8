/* The register tile: a few rows of `a`, one element at a time, times one panel of `b`.
 * `a` and `c` are never narrow here. `b` may be, in short tiles, which wait on memory. */
#ifndef GRT_GEMM_TILES_H
#define GRT_GEMM_TILES_H

#include "core/processor.h"
#include "gemm_scaled.h"

/* A tile's sums, one row of the panel and one element of `a` must fit in the registers.
 * Its height is also held to the row pointers that fit in the integer registers. */
#if V_REGISTERS >= 32
enum { MOST_VECTORS = 4, USUAL_VECTORS = 4 };
static const int tallest[] = {0, 8, 8, 8, 6};
#else
enum { MOST_VECTORS = 3, USUAL_VECTORS = 2 };
static const int tallest[] = {0, 8, 6, 4};
#endif
enum { MOST_ROWS = 8, STEPS = 4, CACHE_LINE = 64, USUAL_PANEL = USUAL_VECTORS * V_LANES };
enum { TALLEST_NARROW = 4 };
enum { FETCHES = V_BYTES == 64 ? STEPS : 1 }; /* in STEPS of depth: a quarter of the lines read */
/* A short tile only waits for its panel, so it reads so many bytes ahead. Processors with AVX-512
 * do that better by themselves. */
enum { STREAM_AHEAD = V_BYTES == 64 ? 0 : 1024 };

/* A column of tiles over one panel. Each tile moves `a` and `offset` on. */
typedef struct {
    vreal bias[MOST_VECTORS];
    const void *const *top, *const *a; /* as in grt_product, with `a_stride` pointers for each run */
    int64_t a_stride, a_offset, runs, run_length, all_rows;
    const char *b;
    real *c;
    int64_t offset, c_stride, column, columns;
    const real *biases, *before, *slopes, *after; /* the epilogue, without its activation */
    real low, high;
    const char *ahead; /* memory to fetch meanwhile: `ahead_step` bytes with each fetch */
    int64_t ahead_step;
} strip;

/* The first column of vector `j` of a panel. The last overlaps the one before it if it must, so
 * that only a panel narrower than one vector needs partial loads and stores. */
V_INLINE int64_t vector_start(int j, int vectors, int64_t columns) {
    return j && j == vectors - 1 ? columns - V_LANES : j * V_LANES;
}

typedef vreal tile_sums[MOST_ROWS][MOST_VECTORS];

#define EACH_ROW UNROLLED for (int i = 0; i < height; i++)
#define EACH_VECTOR UNROLLED for (int j = 0; j < vectors; j++)
#define EACH_SUM EACH_ROW EACH_VECTOR

V_INLINE void prefetch_bytes(const void *from, int count) {
    UNROLLED for (int at = 0; at < count; at += CACHE_LINE) __builtin_prefetch((char *)from + at);
}

typedef real factor __attribute__((aligned(2), may_alias)); /* it may be a pair of bfloat16s */

V_INLINE void add_step(int dtype, int height, int vectors, tile_sums sums, const factor *const *a,
                       int64_t k, const char *b, const vreal *steps) {
    vreal row[MOST_VECTORS];
    EACH_VECTOR row[j] = is_scaled(dtype) ? v_load_bytes(b + j * V_LANES) * steps[j]
                                          : v_load_at(dtype, b, j * V_LANES, V_LANES);
    if (dtype != GRT_BFLOAT16_PAIRS) {
        EACH_SUM sums[i][j] = v_accumulate(sums[i][j], v_set(a[i][k]), row[j]);
        return;
    }
    EACH_ROW {
        lane_int pair;
        memcpy(&pair, a[i] + k, sizeof pair);
        EACH_VECTOR sums[i][j] = v_dot_bfloat16(sums[i][j], (vreal)v_set_int(pair), row[j]);
    }
}

/* Scaled bytes have their steps at the head of each group. */
V_INLINE void read_steps(int dtype, int vectors, vreal *steps, const char **b, int64_t k) {
    if (!is_scaled(dtype) || k & (GRT_SCALED_DEPTH - 1)) return;
    EACH_VECTOR steps[j] = v_load((const real *)*b + j * V_LANES);
    *b += vectors * sizeof(vreal);
}

V_INLINE void sum_chains(int dtype, int height, int vectors, int chains, tile_sums sums, strip *s) {
    const int row_bytes = vectors * V_LANES * grt_operand_bytes(dtype);
    vreal steps[MOST_VECTORS] = {0};
    const char *b = s->b;
    const void *const *pointers = s->a;
    tile_sums partial[STEPS];
    UNROLLED for (int chain = 0; chain < chains; chain++)
        EACH_SUM partial[chain][i][j] = chain ? v_zero() : s->bias[j];
    const char *ahead = s->ahead;
    int64_t runs = s->runs;
    do {
        const factor *a[MOST_ROWS];
        EACH_ROW a[i] = pointers[i];
        pointers += s->a_stride;
        int64_t k = s->a_offset;
        for (int64_t count = (uint64_t)s->run_length / STEPS; count; count--, k += STEPS) {
            read_steps(dtype, vectors, steps, &b, k - s->a_offset);
            if (chains > 1 && STREAM_AHEAD) prefetch_bytes(b + STREAM_AHEAD, STEPS * row_bytes);
            UNROLLED for (int step = 0; step < STEPS; step++, b += row_bytes) {
                if (chains == 1 && step < FETCHES) __builtin_prefetch(ahead, 0, 2), ahead += s->ahead_step;
                add_step(dtype, height, vectors, partial[step % chains], a, k + step, b, steps);
            }
            KEEP(k), KEEP(b), KEEP(count);
        }
        for (int64_t count = s->run_length & (STEPS - 1); count; count--, k++) {
            read_steps(dtype, vectors, steps, &b, k - s->a_offset);
            add_step(dtype, height, vectors, partial[0], a, k, b, steps);
            b += row_bytes;
            KEEP(k), KEEP(b), KEEP(count);
        }
    } while (--runs);
    s->ahead = ahead;
    EACH_SUM sums[i][j] = partial[0][i][j];
    UNROLLED for (int chain = 1; chain < chains; chain++)
        EACH_SUM sums[i][j] += partial[chain][i][j];
}

/* With few sums each step would wait for the last, so the steps go to separate chains. */
V_INLINE void sum_tile(int dtype, int height, int vectors, tile_sums sums, strip *s) {
    if (height == 1 && s->all_rows == 1)
        sum_chains(dtype, height, vectors, vectors < 4 ? 4 : 2, sums, s);
    else if (height <= 2 && vectors <= 2 && s->all_rows == 2)
        sum_chains(dtype, height, vectors, 2, sums, s);
    else
        sum_chains(dtype, height, vectors, 1, sums, s);
}

/* Add a tile of a tensor that is laid out as the output. */
V_INLINE void add_tile(int height, int vectors, tile_sums sums, const strip *s, const real *from,
                       int64_t lanes) {
    from += s->offset;
    EACH_ROW {
        EACH_VECTOR sums[i][j] += v_load_up_to(from + vector_start(j, vectors, s->columns), lanes);
        from += s->c_stride, KEEP(from);
    }
}

V_INLINE void store_tile(int height, int vectors, tile_sums sums, const strip *s, int64_t lanes) {
    const int64_t stride = s->c_stride, columns = s->columns;
    if (s->before) add_tile(height, vectors, sums, s, s->before, lanes);
    if (s->low > -INFINITY) EACH_SUM sums[i][j] = v_max(v_set(s->low), sums[i][j]);
    if (s->high < INFINITY) EACH_SUM sums[i][j] = v_min(v_set(s->high), sums[i][j]);
    if (s->slopes)
        EACH_VECTOR {
            const vreal slopes =
                v_load_up_to(s->slopes + s->column + vector_start(j, vectors, columns), lanes);
            EACH_ROW sums[i][j] = v_slope(sums[i][j], slopes);
        }
    if (s->after) add_tile(height, vectors, sums, s, s->after, lanes);
    real *c = s->c + s->offset;
    EACH_ROW {
        EACH_VECTOR v_store_up_to(c + vector_start(j, vectors, columns), sums[i][j], lanes);
        c += stride, KEEP(c);
    }
}

V_INLINE void prefetch_tile(int height, int vectors, const strip *s, const real *from,
                            int is_output) {
    from += s->offset;
    EACH_ROW {
        if (is_output) grt_prefetch_to_write((real *)from, vectors * sizeof(vreal));
        else prefetch_bytes(from, vectors * sizeof(vreal));
        from += s->c_stride, KEEP(from);
    }
}

V_INLINE void run_tiles(int dtype, int height, int vectors, strip *s, int64_t count) {
    do {
        tile_sums sums;
        prefetch_tile(height, vectors, s, s->c, 1);
        if (s->before && s->before != s->c)
            prefetch_tile(height, vectors, s, s->before, 0);
        sum_tile(dtype, height, vectors, sums, s);
        FORGET_MEMORY();
        if (vectors == 1 && s->columns < V_LANES)
            store_tile(height, vectors, sums, s, s->columns & (V_LANES - 1));
        else store_tile(height, vectors, sums, s, V_LANES);
        s->a += height;
        s->offset += height * s->c_stride;
    } while (--count);
}

#define UP_TO_4(X, ...) X(1, __VA_ARGS__) X(2, __VA_ARGS__) X(3, __VA_ARGS__) X(4, __VA_ARGS__)
#define UP_TO_6(X, ...) UP_TO_4(X, __VA_ARGS__) X(5, __VA_ARGS__) X(6, __VA_ARGS__)
#define UP_TO_8(X, ...) UP_TO_6(X, __VA_ARGS__) X(7, __VA_ARGS__) X(8, __VA_ARGS__)
#if V_REGISTERS >= 32
#define EACH_SHAPE(X, T) UP_TO_8(X, 1, T) UP_TO_8(X, 2, T) UP_TO_8(X, 3, T) UP_TO_6(X, 4, T)
#define EACH_SHORT_SHAPE(X, T) UP_TO_4(X, 1, T) UP_TO_4(X, 2, T) UP_TO_4(X, 3, T) UP_TO_4(X, 4, T)
#else
#define EACH_SHAPE(X, T) UP_TO_8(X, 1, T) UP_TO_6(X, 2, T) UP_TO_4(X, 3, T)
#define EACH_SHORT_SHAPE(X, T) UP_TO_4(X, 1, T) UP_TO_4(X, 2, T) UP_TO_4(X, 3, T)
#endif

#define DEFINE_TILES(height, vectors, dtype)                                           \
    TILE_FUNCTION void tiles_##height##x##vectors##_##dtype(strip *s, int64_t count) { \
        run_tiles(dtype, height, vectors, s, count);                                   \
    }
#define LIST_TILES(height, vectors, dtype) [vectors][height] = tiles_##height##x##vectors##_##dtype,
#define DEFINE_NARROW_TILES(name, ...) EACH_SHORT_SHAPE(DEFINE_TILES, GRT_##name)

EACH_SHAPE(DEFINE_TILES, V_DTYPE)
V_EACH_NARROW(DEFINE_NARROW_TILES)
#if V_REAL_BYTES == 4 /* only for whole panels */
UP_TO_4(DEFINE_TILES, USUAL_VECTORS, GRT_SCALED_BYTES)
#endif
#if defined(V_AVX512) && V_REAL_BYTES == 4
#define EACH_PAIRED_SHAPE(X, T) UP_TO_6(X, 1, T) UP_TO_6(X, 2, T) UP_TO_6(X, 3, T) UP_TO_6(X, 4, T)
EACH_PAIRED_SHAPE(DEFINE_TILES, GRT_BFLOAT16_PAIRS)
#endif

typedef void tile_function(strip *s, int64_t count);
typedef tile_function *const tile_table[MOST_VECTORS + 1][MOST_ROWS + 1];

/* By height, for a panel of `dtype`. */
V_INLINE tile_function *const *tiles_for(int dtype, int64_t vectors) {
#define NARROW_TILES(name, ...)                                               \
    static tile_table of_##name = {EACH_SHORT_SHAPE(LIST_TILES, GRT_##name)}; \
    if (dtype == GRT_##name) return of_##name[vectors];
    V_EACH_NARROW(NARROW_TILES)
#if V_REAL_BYTES == 4
    static tile_table of_scaled = {UP_TO_4(LIST_TILES, USUAL_VECTORS, GRT_SCALED_BYTES)};
    if (dtype == GRT_SCALED_BYTES) return of_scaled[vectors];
#endif
#ifdef EACH_PAIRED_SHAPE
    static tile_table of_pairs = {EACH_PAIRED_SHAPE(LIST_TILES, GRT_BFLOAT16_PAIRS)};
    if (dtype == GRT_BFLOAT16_PAIRS) return of_pairs[vectors];
#endif
    static tile_table of_real = {EACH_SHAPE(LIST_TILES, V_DTYPE)};
    return of_real[vectors];
}

/* Rows cut into tiles of nearly equal height, since a short one would be slow. */
typedef struct {
    int64_t vectors, count, height, taller; /* `taller` of the `count` tiles have one row more */
    tile_function *const *tiles;
} tiling;

V_INLINE tiling tiling_of(int dtype, int64_t rows, int64_t columns) {
    const int64_t vectors = parts_of(columns, V_LANES);
    const int64_t most = dtype == GRT_BFLOAT16_PAIRS ? 6 : is_narrow(dtype) ? TALLEST_NARROW : tallest[vectors];
    if (rows <= most) return (tiling){vectors, 1, rows, 0, tiles_for(dtype, vectors)};
    const int64_t count = parts_of(rows, most);
    return (tiling){vectors, count, rows / count, rows % count, tiles_for(dtype, vectors)};
}

V_INLINE void run_strip(strip *s, const tiling *t) {
    for (int j = 0; j < t->vectors; j++) {
        const int64_t column = s->column + vector_start(j, t->vectors, s->columns);
        s->bias[j] = s->biases ? v_load_up_to(s->biases + column, s->columns) : v_zero();
    }
    if (t->taller) t->tiles[t->height + 1](s, t->taller);
    t->tiles[t->height](s, t->count - t->taller);
}

#endif
