/* Winograd's minimal filtering for 3x3 filters of stride 1 (Lavin and Gray, 2016).
 *
 * A tile of `side` (2 or 4) squared outputs reads (side + 2) squared inputs. Both those and the
 * filter are transformed into as many "positions", at each of which the convolution is one matrix
 * product. That takes 2.25 or 4 times fewer multiplications, but mixes the rounding errors of all
 * the tile's inputs into each output. winograd_range.h tells where that matters. */
#ifndef GRT_WINOGRAD_H
#define GRT_WINOGRAD_H

#include "simd/epilogue.h"
#include "simd/level.h"

typedef struct {
    int side, height, width; /* so many of its outputs are inside the result */
    const float **pixels;    /* the inputs, row by row */
    const float *absent;     /* a pixel whose terms `direct` leaves out of its sums, or NULL */
    int may_skip_zeros;      /* in `direct`, which is right if all the weights are finite */
    int64_t channels;
    float *out;
    int64_t row_stride, filters, columns; /* `columns` of each pixel's `filters` are written */
    grt_epilogue epilogue;                    /* only its early steps are applied */
} grt_winograd_tile;

/* The outputs of a tile that the transforms cannot be trusted with: bit 4 * y + x for each. */
typedef uint16_t grt_winograd_doubts;
enum { GRT_EVERY_OUTPUT = 0xffff };

typedef struct {
    /* Whether the transforms suit a filter of nine [depth, columns] taps. */
    int (*is_even)(const float *filter, int64_t depth, int64_t columns);
    /* From such taps to a packed matrix (gemm_simd.h) for each position. */
    void (*filter)(int side, float *to, int64_t position_stride, int64_t panel, const float *filter,
                   int64_t tap_stride, int64_t depth, int64_t columns);
    /* From a tile's inputs to a row of whole vectors at each position. */
    grt_winograd_doubts (*input)(const grt_winograd_tile *tile, float *to, int64_t position_stride);
    /* From a row of sums at each position to the tile's outputs. */
    void (*output)(const grt_winograd_tile *tile, const float *sums, int64_t position_stride);
    /* Write the doubtful outputs from the inputs. `filter` starts at the tile's first column. */
    void (*direct)(const grt_winograd_tile *tile, grt_winograd_doubts doubts, const float *filter);
} grt_winograd_table;

GRT_DECLARE_TABLE(grt_winograd_table, grt_winograd)

#endif
