/* Register tiles of two heights and of any width, for products of matrices that are not packed. */
#ifndef GRT_TILES_H
#define GRT_TILES_H

#include "partial.h"

enum { TALL = 6, SHORT = 4, TILE_VECTORS = V_REGISTERS >= 32 ? 4 : 2 };

#define EACH_ROW UNROLLED for (int i = 0; i < height; i++)
#define EACH_VECTOR UNROLLED for (int j = 0; j < vectors; j++)

#if V_REGISTERS >= 32
#define EACH_WIDTH(X, height) X(height, 1) X(height, 2) X(height, 3) X(height, 4)
#else
#define EACH_WIDTH(X, height) X(height, 1) X(height, 2)
#endif
#define LIST_TILE(height, vectors) tile_##height##vectors,

/* `DEFINE` makes tile_<height><vectors>, which is then tiles[height == TALL][vectors - 1]. */
#define DEFINE_TILES(DEFINE)                                      \
    EACH_WIDTH(DEFINE, SHORT) EACH_WIDTH(DEFINE, TALL)            \
    static __typeof__(tile_TALL1) *const tiles[2][TILE_VECTORS] = \
        {{EACH_WIDTH(LIST_TILE, SHORT)}, {EACH_WIDTH(LIST_TILE, TALL)}};

/* Of the next tile, with so many rows left. The last may have fewer than SHORT rows to spare. */
V_INLINE int next_height(int64_t rows) {
    return rows > 2 * SHORT || (rows > SHORT && rows <= TALL) ? TALL : SHORT;
}

#endif
