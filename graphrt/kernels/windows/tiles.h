/* The shape of the register tiles whose rows lie at fixed distances, and so need no pointer each:
 * up to TILE_ROWS, by a panel of one or two vectors. */
#ifndef GRT_WINDOW_TILES_H
#define GRT_WINDOW_TILES_H

#include "simd/partial.h"

enum { TILE_ROWS = V_REGISTERS >= 32 ? 12 : 6, PANEL = 2 * V_LANES };

#if V_REGISTERS >= 32
#define V_EACH_HEIGHT(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12)
#else
#define V_EACH_HEIGHT(X) X(1) X(2) X(3) X(4) X(5) X(6)
#endif

/* How many of `remaining` rows the next tile takes, so that the last is not a short one. */
V_INLINE int64_t next_height(int64_t remaining) {
    if (remaining <= TILE_ROWS) return remaining;
    return remaining <= 2 * TILE_ROWS ? (remaining + 1) / 2 : TILE_ROWS;
}

#endif
