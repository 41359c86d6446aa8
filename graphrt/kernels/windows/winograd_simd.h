/* Winograd's minimal filtering for 3x3 filters of stride 1 (Lavin and Gray, 2016).
 *
 * A tile of `side` (2 or 4) squared outputs reads (side + 2) squared inputs. Both those and the
 * filter are transformed into as many "positions", at each of which the convolution is one matrix
 * product. That takes 2.25 or 4 times fewer multiplications, but mixes the rounding errors of all
 * the tile's inputs into each output. winograd_range.h tells where that matters.
 *
 * In a volume each slice is transformed by itself, and the filter's slices make the product deeper.
 *
 * A filter is packed in panels of columns, each [slices, channels, 9, panel], filled up with zeros. */
#ifndef GRT_WINOGRAD_H
#define GRT_WINOGRAD_H

#include "simd/epilogue.h"
#include "simd/level.h"

enum { GRT_RUN = 16, GRT_MOST_RUNS = 5 }; /* channels that lie together once transformed */

typedef struct {
    int side, height, width; /* so many of its outputs are inside the result */
    const float **pixels;    /* the inputs, row by row; for `direct`, of each of the filter's slices */
    const float *absent;     /* a pixel whose terms `direct` leaves out of its sums, or NULL */
    int may_skip_zeros;      /* in `direct`, which is right if all the weights are finite */
    int64_t slices, channels;
    float *out;
    int64_t row_stride, pixel_stride, columns;
    grt_epilogue epilogue; /* only its early steps are applied */
} grt_winograd_tile;

typedef struct {
    const char *start, *stop;
} grt_range;

/* Memory that will be wanted soon. The products fetch it bit by bit, and move `next` on. */
typedef struct {
    grt_range *next, *end;
    int64_t bytes; /* for each slab */
} grt_fetches;

/* The products of a few runs of channels with one panel, at every position. */
typedef struct {
    int64_t positions, tiles, columns, runs;
    const float *inputs[GRT_MOST_RUNS]; /* [positions, tiles, GRT_RUN] */
    int64_t lengths[GRT_MOST_RUNS];
    float *weights;       /* [positions, the runs' channels, panel] */
    float *sums;          /* [positions, tiles, panel] */
    int64_t input_position, weight_position, sums_position; /* strides */
    int adds;             /* to what the result holds */
    grt_fetches weights_ahead, images_ahead;
} grt_winograd_slab;

/* The outputs of a tile that the transforms cannot be trusted with: bit 4 * y + x for each. */
typedef uint16_t grt_winograd_doubts;
enum { GRT_EVERY_OUTPUT = 0xffff };

typedef struct {
    int panel;
    /* Whether the transforms suit one slice of a panel. */
    int (*is_even)(const float *taps, int64_t channels);
    /* From `depth` channels of a panel to a slab's weights. */
    void (*filter)(int side, float *to, int64_t position_stride, const float *taps, int64_t depth);
    /* From a tile's inputs to its place in each run. The runs follow one another. */
    grt_winograd_doubts (*input)(const grt_winograd_tile *tile, float *to, int64_t position_stride);
    void (*multiply)(grt_winograd_slab *slab);
    /* From a tile's sums to its outputs. The panels' sums follow one another. */
    void (*output)(const grt_winograd_tile *tile, const float *sums, int64_t position_stride);
    /* Write the doubtful outputs from the inputs, and the panels from `taps` on. */
    void (*direct)(const grt_winograd_tile *tile, grt_winograd_doubts doubts, const float *taps);

    /* The filter's gradient is the same steps backwards, with large tiles.
     * From a tile's `out`, which is read, to its sums. Returns whether they stay within range. */
    int (*gradient)(const grt_winograd_tile *tile, float *sums, int64_t position_stride);
    /* From the inputs and sums to the `weights`, which are written. */
    void (*multiply_across)(const grt_winograd_slab *slab);
    /* Add what the `weights` give to nine taps of [channels, columns]. */
    void (*add_taps)(float *taps, int64_t tap_stride, int64_t stride, const grt_winograd_slab *slab);
} grt_winograd_table;

GRT_DECLARE_TABLE(grt_winograd_table, grt_winograd)

#endif
