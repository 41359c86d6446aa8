/* See conv_grads_simd.h. */
#include "conv_grads_simd.h"

#include "tiles.h"

/* Sum a tile over the pixels. Patches are read where they lie, and `grad` from its packed panel. */
V_INLINE void sum_tile(const grt_outer *o, const void **run, int64_t offset, vreal *tile,
                       int rows, int vectors) {
    vreal sums[TILE_ROWS][2];
    UNROLLED for (int i = 0; i < rows; i++) sums[i][0] = sums[i][1] = v_zero();
    const real *grad = o->scratch;
    const void **end = run + o->pixels;
    do {
        const real *patch = (const real *)*run + offset;
        const vreal b[2] = {v_load(grad), v_load(grad + V_LANES)};
        KEEP(patch);
        UNROLLED for (int i = 0; i < rows; i++)
            UNROLLED for (int j = 0; j < vectors; j++)
                sums[i][j] = v_accumulate(sums[i][j], v_set(patch[i]), b[j]);
        grad += PANEL;
    } while (++run < end);
    UNROLLED for (int i = 0; i < rows; i++)
        UNROLLED for (int j = 0; j < vectors; j++) tile[2 * i + j] = sums[i][j];
}

typedef void tile_function(const grt_outer *, const void **, int64_t, vreal *);

#define DEFINE_TILE(rows, vectors)                                                  \
    TILE_FUNCTION void tile_##rows##_##vectors(const grt_outer *o, const void **run, \
                                               int64_t offset, vreal *tile) {      \
        sum_tile(o, run, offset, tile, rows, vectors);                              \
    }
#define DEFINE_TILES(rows) DEFINE_TILE(rows, 1) DEFINE_TILE(rows, 2)
#define LIST_TILES(rows) {tile_##rows##_1, tile_##rows##_2},

V_EACH_HEIGHT(DEFINE_TILES)
static tile_function *const tiles[TILE_ROWS][2] = {V_EACH_HEIGHT(LIST_TILES)};

V_INLINE void add_tile(real *out, int64_t stride, const vreal *tile, int rows, int64_t columns) {
    for (; rows--; out += stride, tile += 2)
        for (int64_t j = 0; j < columns; j += V_LANES)
            v_store_up_to(out + j, v_load_up_to(out + j, columns - j) + tile[j / V_LANES],
                          columns - j);
}

static void add_outer(const grt_outer *o) {
    const real *grad = o->grad;
    real *packed = o->scratch, *out = o->out;
    for (int64_t column = 0; column < o->columns; column += PANEL) {
        const int64_t columns = least(o->columns - column, PANEL);
        for (int64_t pixel = 0; pixel < o->pixels; pixel++)
            for (int64_t j = 0; j < columns; j += V_LANES)
                v_store(packed + pixel * PANEL + j,
                        v_load_up_to(grad + pixel * o->stride + column + j, columns - j));
        for (int64_t run = 0; run < o->runs; run++)
            for (int64_t row = 0, rows; row < o->run_length; row += rows) {
                rows = next_height(o->run_length - row);
                vreal tile[2 * TILE_ROWS];
                tiles[rows - 1][columns > V_LANES](o, o->patches + run * o->pixels,
                                                   o->patch_offset + row, tile);
                add_tile(out + (run * o->run_length + row) * o->stride + column, o->stride, tile,
                         rows, columns);
            }
    }
}

V_INLINE void add_vector_to_image(grt_tap t, real *image, const real *weights, int64_t channel,
                                  int64_t lanes) {
    const vreal weight = v_load_up_to(weights + channel, lanes);
    for (int64_t x = 0; x < t.pixels; x++) {
        real *at = image + x * t.image_step + channel;
        const vreal grad = v_load_up_to((const real *)t.grad + x * t.channels + channel, lanes);
        v_store_up_to(at, v_fma(grad, weight, v_load_up_to(at, lanes)), lanes);
    }
}

static void add_to_image(const grt_tap *tap, void *sums, const void *filter) {
    const grt_tap t = *tap;
    const real *weights = filter;
    real *image = sums;
    if (t.multiplier == 1) {
        int64_t c = 0;
        for (; c + V_LANES <= t.channels; c += V_LANES)
            add_vector_to_image(t, image, weights, c, V_LANES);
        if (c < t.channels) add_vector_to_image(t, image, weights, c, t.channels - c);
        return;
    }
    const real *grad = t.grad;
    for (int64_t x = 0; x < t.pixels; x++)
        for (int64_t c = 0; c < t.channels; c++) {
            real sum = 0;
            for (int64_t m = 0; m < t.multiplier; m++)
                sum += *grad++ * weights[c * t.multiplier + m];
            image[x * t.image_step + c] += sum;
        }
}

/* With fewer than four vectors across, several pixels keep as many sums under way. */
V_INLINE void add_vectors_to_weights(grt_tap t, const real *image, real *weights, int64_t channel,
                                     int vectors, int64_t lanes) {
    const real *grad = (const real *)t.grad + channel;
    const int abreast = 4 / vectors;
    vreal sums[4] = {0};
    int64_t x = 0;
    image += channel;
#define ADD_PRODUCT(sum, x, j)                                                   \
    sum = v_fma(v_load_up_to(image + (x) * t.image_step + (j) * V_LANES, lanes), \
                v_load_up_to(grad + (x) * t.channels + (j) * V_LANES, lanes), sum)
    for (; x + abreast <= t.pixels; x += abreast)
        UNROLLED for (int i = 0; i < 4; i++) ADD_PRODUCT(sums[i], x + i / vectors, i % vectors);
    for (; x < t.pixels; x++)
        UNROLLED for (int j = 0; j < vectors; j++) ADD_PRODUCT(sums[j], x, j);
#undef ADD_PRODUCT
    UNROLLED for (int i = 3; i >= vectors; i--) sums[i - vectors] += sums[i];
    UNROLLED for (int j = 0; j < vectors; j++) {
        real *at = weights + channel + j * V_LANES;
        v_store_up_to(at, v_load_up_to(at, lanes) + sums[j], lanes);
    }
}

static void add_to_weights(const grt_tap *tap, const void *line, void *sums) {
    const grt_tap t = *tap;
    const real *image = line, *grad = t.grad;
    real *weights = sums;
    if (t.multiplier == 1) {
        int64_t c = 0;
        for (; c + 4 * V_LANES <= t.channels; c += 4 * V_LANES)
            add_vectors_to_weights(t, image, weights, c, 4, V_LANES);
        for (; c + V_LANES <= t.channels; c += V_LANES)
            add_vectors_to_weights(t, image, weights, c, 1, V_LANES);
        if (c < t.channels) add_vectors_to_weights(t, image, weights, c, 1, t.channels - c);
        return;
    }
    for (int64_t c = 0; c < t.channels; c++)
        for (int64_t k = c * t.multiplier; k < (c + 1) * t.multiplier; k++) {
            real sum = 0;
            for (int64_t x = 0; x < t.pixels; x++)
                sum += image[x * t.image_step + c] * grad[x * t.channels * t.multiplier + k];
            weights[k] += sum;
        }
}

const grt_conv_grads_table GRT_AT_LEVEL(grt_conv_grads) = {add_outer, add_to_image, add_to_weights};
