/* Forward substitution on a panel: a few vectors of each row of a right-hand side.
 *
 * Every term is subtracted from its element in turn, so the result is the same however the terms
 * are cut into steps. That lets a thread take whatever the others have finished. */
#ifndef GRT_SYSTEMS_PANELS_H
#define GRT_SYSTEMS_PANELS_H

#include "simd/tiles.h"
#include "systems_results.h"

enum {
    PANEL = GRT_PANEL_BYTES / sizeof(real),
    DEEPEST = 240, /* the most rows of a panel that tiles read over and over */
};

/* Row i of the panel is at x + i * pitch. Element [i, k] of the matrix is rows[i][k * step]. */
typedef struct {
    vreal *x;
    int64_t pitch, vectors;
    real **rows;
    int64_t step;
    int is_unit; /* whether the diagonal is taken to be 1 */
} panel;

/* Take unknowns `k` to `stop` out of `count` rows. If those are the next unknowns, solve them. */
V_INLINE void run_tile(int height, int vectors, const panel *p, vreal *x, int64_t row, int count,
                       int64_t k, int64_t stop, int solves) {
    const int64_t pitch = p->pitch, step = p->step;
    const real *a[TALL];
    vreal rest[TALL][TILE_VECTORS];
    EACH_ROW {
        const int64_t mine = row + least(i, count - 1);
        a[i] = p->rows[mine];
        EACH_VECTOR rest[i][j] = x[mine * pitch + j];
    }
    const vreal *known = x + k * pitch;
    int64_t at = k * step;
    for (int64_t left = stop - k; left; left--, at += step, known += pitch) {
        EACH_ROW EACH_VECTOR rest[i][j] = v_fma(-v_set(a[i][at]), known[j], rest[i][j]);
        KEEP(at);
    }
    EACH_ROW if (i < count) {
        if (solves) {
            UNROLLED for (int above = 0; above < i; above++)
                EACH_VECTOR rest[i][j] = v_fma(-v_set(a[i][at + above * step]), rest[above][j], rest[i][j]);
            if (!p->is_unit) EACH_VECTOR rest[i][j] /= a[i][at + i * step];
        }
        EACH_VECTOR x[(row + i) * pitch + j] = rest[i][j];
    }
}

#define DEFINE_TILE(height, vectors)                                                              \
    TILE_FUNCTION void tile_##height##vectors(const panel *p, vreal *x, int64_t row, int count,   \
                                              int64_t k, int64_t stop, int solves) {              \
        run_tile(height, vectors, p, x, row, count, k, stop, solves);                             \
    }
DEFINE_TILES(DEFINE_TILE)

/* Take unknowns `first` to `stop` out of the rows from `top` to `bottom`, and solve those rows
 * that are among them. Unknowns above `top` are solved already. */
static void eliminate(const panel *p, int64_t first, int64_t stop, int64_t top, int64_t bottom) {
    for (int64_t k = first; k < stop; k += DEEPEST) {
        const int64_t end = least(k + DEEPEST, stop);
        for (int64_t row = top > k ? top : k, count; row < bottom; row += count) {
            const int solves = row < end;
            const int64_t left = (solves ? end : bottom) - row;
            count = least(left, next_height(left));
            for (int64_t j = 0; j < p->vectors; j += TILE_VECTORS)
                tiles[count > SHORT][least(p->vectors - j, TILE_VECTORS) - 1](
                    p, p->x + j, row, count, k, solves ? row : end, solves);
        }
    }
}

#endif
