/* The products between Winograd's transforms. Each is too small to repay a call of gemm_simd.h. */
#ifndef GRT_WINOGRAD_PRODUCTS_H
#define GRT_WINOGRAD_PRODUCTS_H

#include "core/processor.h"
#include "tiles.h"
#include "winograd_simd.h"

/* Where a register tile lies. */
typedef struct {
    int64_t input;
    const float *weights;
    float *sums;
} place;

V_INLINE void multiply_tile(int height, int vectors, const grt_winograd_slab *s, place *at) {
#define EACH_SUM UNROLLED for (int i = 0; i < height; i++) UNROLLED for (int j = 0; j < vectors; j++)
    vfloat sums[TILE_ROWS][2], row[2];
    const float *b = at->weights;
    float *const out = at->sums;
    EACH_SUM sums[i][j] = v_zero();
    grt_prefetch(out, height * PANEL * sizeof(float));
    for (int64_t run = 0; run < s->runs; run++) {
        const float *a = s->inputs[run] + at->input, *const end = a + s->lengths[run];
        do {
            UNROLLED for (int j = 0; j < vectors; j++) row[j] = v_load(b + j * V_LANES);
            EACH_SUM sums[i][j] = v_accumulate(sums[i][j], v_set(a[i * GRT_RUN]), row[j]);
            a++, b += PANEL, KEEP(a), KEEP(b);
        } while (a < end);
    }
    if (s->adds) EACH_SUM sums[i][j] += v_load(out + i * PANEL + j * V_LANES);
    EACH_SUM v_store(out + i * PANEL + j * V_LANES, sums[i][j]);
#undef EACH_SUM
}

#define DEFINE_TILE(height, vectors)                                                          \
    TILE_FUNCTION void tile_##height##_##vectors(const grt_winograd_slab *s, place *at) {     \
        multiply_tile(height, vectors, s, at);                                                \
    }
#define DEFINE_TILES(height) DEFINE_TILE(height, 1) DEFINE_TILE(height, 2)
#define LIST_TILES(height) {tile_##height##_1, tile_##height##_2},

V_EACH_HEIGHT(DEFINE_TILES)

V_INLINE void fetch(grt_fetches *f, int64_t lines) {
    while (lines > 0 && f->next < f->end) {
        const char *at = f->next->start, *const stop = f->next->stop;
        for (; lines > 0 && at < stop; lines--, at += 64) __builtin_prefetch(at, 0, 2);
        f->next->start = at, f->next += at >= stop;
    }
}

static void multiply(grt_winograd_slab *s) {
    static void (*const tiles[][2])(const grt_winograd_slab *, place *) = {V_EACH_HEIGHT(LIST_TILES)};
    const int64_t share = 64 * s->positions * parts_of(s->tiles, TILE_ROWS);
    const int64_t weight_lines = parts_of(s->weights_ahead.bytes, share);
    const int64_t image_lines = parts_of(s->images_ahead.bytes, share);
    place at;
    for (int64_t position = 0; position < s->positions; position++) {
        at.weights = s->weights + position * s->weight_position;
        for (int64_t row = 0, height; row < s->tiles; row += height) {
            height = next_height(s->tiles - row);
            at.input = position * s->input_position + row * GRT_RUN;
            at.sums = s->sums + position * s->sums_position + row * PANEL;
            fetch(&s->weights_ahead, weight_lines), fetch(&s->images_ahead, image_lines);
            tiles[height - 1][s->columns > V_LANES](s, &at);
        }
    }
}

#endif
