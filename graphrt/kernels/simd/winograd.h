/* Winograd's minimal filtering for 3x3 filters of stride 1 (Lavin and Gray, 2016).
 *
 * A tile of `side` (2 or 4) squared outputs reads (side + 2) squared inputs. Both those and the
 * filter are transformed into as many "positions", at each of which the convolution is one matrix
 * product. That takes 2.25 or 4 times fewer multiplications. */
#ifndef GRT_WINOGRAD_H
#define GRT_WINOGRAD_H

#include "finish.h"
#include "level.h"

typedef struct {
    /* From nine [depth, columns] taps to a packed matrix (gemm.h) for each position. */
    void (*filter)(int side, float *to, int64_t position_stride, int64_t panel, const float *filter,
                   int64_t tap_stride, int64_t depth, int64_t columns);
    /* From a tile's input `pixels`, row by row, to a row of whole vectors at each position. */
    void (*input)(int side, float *to, int64_t position_stride, const float **pixels,
                  int64_t channels);
    /* From a row of sums at each position to the first `height` by `width`
     * pixels of a tile, with the early steps of `finish`. Returns 0 if any was not finite: the
     * transforms spread a NaN or an infinity to outputs that it does not belong in. */
    int (*output)(int side, float *out, int64_t row_stride, int64_t pixel_stride, int height,
                  int width, const float *sums, int64_t position_stride, int64_t channels,
                  const grt_finish *finish);
} grt_winograd_table;

GRT_DECLARE_TABLE(grt_winograd_table, grt_winograd)

#endif
