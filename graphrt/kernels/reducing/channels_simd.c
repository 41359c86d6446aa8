/* See channels_simd.h. */
#include "channels_simd.h"

#include "simd/partial.h"

enum { BLOCK_ROWS = 32 };
enum { GRADS, SQUARES, PRODUCTS };

V_INLINE void add_lanes(double *totals, vfloat sum, int64_t lanes) {
    float values[V_LANES];
    v_store(values, sum);
    for (int i = 0; i < lanes; i++) totals[i] += values[i];
}

V_INLINE void add_block(int kind, grt_batch b, int64_t row, int64_t channel, int64_t lanes,
                        double *sums, double *products) {
    const vfloat mean = kind == GRADS ? v_zero() : v_load_up_to(b.mean + channel, lanes);
    vfloat sum = v_zero(), product = v_zero();
    for (const int64_t stop = least(row + BLOCK_ROWS, b.rows); row < stop; row++) {
        const int64_t at = row * b.channels + channel;
        const vfloat centered = kind == GRADS ? v_zero() : v_load_up_to(b.x + at, lanes) - mean;
        const vfloat term =
            kind == SQUARES ? centered * centered : v_load_up_to(b.grad + at, lanes);
        sum += term, product += term * centered;
    }
    add_lanes(sums + channel, sum, lanes);
    if (kind == PRODUCTS) add_lanes(products + channel, product, lanes);
}

V_INLINE void add_blocks(int kind, grt_batch b, double *sums, double *products) {
    for (int64_t row = 0; row < b.rows; row += BLOCK_ROWS) {
        int64_t c = 0;
        for (; c + V_LANES <= b.channels; c += V_LANES)
            add_block(kind, b, row, c, V_LANES, sums, products);
        if (c < b.channels) add_block(kind, b, row, c, b.channels - c, sums, products);
    }
}

static void add_grads(const grt_batch *b, double *sums) { add_blocks(GRADS, *b, sums, NULL); }

static void add_squares(const grt_batch *b, double *sums) { add_blocks(SQUARES, *b, sums, NULL); }

static void add_products(const grt_batch *b, double *sums, double *products) {
    add_blocks(PRODUCTS, *b, sums, products);
}

/* Set `out` to a formula in which ELEMENT reads a matrix, and CHANNEL a vector. */
#define ELEMENT(matrix) v_load_up_to(matrix + at + c, b.channels - c)
#define CHANNEL(vector) v_load_up_to(vector + c, b.channels - c)
#define CENTERED (ELEMENT(b.x) - CHANNEL(b.mean))
#define FILL(formula)                                                  \
    for (int64_t at = 0; at < b.rows * b.channels; at += b.channels)   \
        for (int64_t c = 0; c < b.channels; c += V_LANES)              \
    v_store_up_to(out + at + c, formula, b.channels - c)

static void normalize(const grt_batch *batch, const float *gain, const float *offset, float *out) {
    const grt_batch b = *batch;
    FILL(CENTERED * CHANNEL(gain) + CHANNEL(offset));
}

static void project(const grt_batch *batch, const float *gain, const float *offset,
                    const float *slope, float *out) {
    const grt_batch b = *batch;
    if (slope)
        FILL((ELEMENT(b.grad) - (CHANNEL(offset) + CENTERED * CHANNEL(slope))) * CHANNEL(gain));
    else
        FILL(ELEMENT(b.grad) * CHANNEL(gain));
}

const grt_channels_table GRT_AT_LEVEL(grt_channels) = {
    add_grads, add_squares, add_products, normalize, project,
};
