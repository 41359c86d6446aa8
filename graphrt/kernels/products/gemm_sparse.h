/* Products that skip the zeros of `a`, of which a ReLU leaves about half. The weights are finite,
 * so those terms add nothing, and the others are added in the order of the ordinary tiles.
 *
 * Each row has its own zeros, so a tile is one row of eight vectors, and loads a weight for each
 * multiplication. Only the L1 cache keeps up with that: all rows take a short piece of the depth in
 * turn, and their sums wait in memory for the next. */
#ifndef GRT_GEMM_SPARSE_H
#define GRT_GEMM_SPARSE_H

#include "gemm_passes.h"
#include "gemm_tiles.h"

enum {
    SPARSE_VECTORS = 8,
    SPARSE_PANELS = SPARSE_VECTORS / USUAL_VECTORS,
    PIECE = GRT_SCALED_DEPTH,
    SPARSE_ROWS = 64,
    FEWEST_SHARING_ROWS = 6, /* that need nearly all of a piece, which is then fetched ahead */
    SAMPLES = 8,
};
/* The most elements of a piece that may be other than zero. Arm's loads are slow beside its sums. */
#if defined(V_NEON)
enum { DENSEST = 10 };
#else
enum { DENSEST = 20 };
#endif

V_INLINE uint32_t nonzeros(const real *a, int64_t length) {
    uint32_t bits = 0;
    if (length == PIECE) {
        UNROLLED for (int k = 0; k < PIECE; k += V_LANES) bits |= v_nonzero_lanes(v_load(a + k)) << k;
    } else {
        for (int k = 0; k < length; k += V_LANES) bits |= v_nonzero_lanes(v_load_up_to(a + k, length - k)) << k;
    }
    return bits;
}

/* Judges by a few pieces along the diagonal. */
static int is_sparse(const strip *s, int64_t rows) {
    int count = 0;
    if (s->run_length < PIECE) return 0;
    for (uint64_t i = 0; i < SAMPLES && count <= DENSEST * SAMPLES; i++) {
        const real *a = s->top[i * s->runs / SAMPLES * s->a_stride + i * rows / SAMPLES];
        const uint32_t bits = nonzeros(a + s->a_offset + i * (s->run_length - PIECE) / (SAMPLES - 1), PIECE);
        count += __builtin_popcount(bits);
    }
    return count <= DENSEST * SAMPLES;
}

/* One piece of `rows` rows. The panels lie `apart` bytes from the first. */
typedef struct {
    const void *const *a;
    int64_t rows, offset, length;
    const char *b;
    int64_t apart[SPARSE_PANELS];
    const vreal *starts; /* of every row's sums; or NULL, to go on from `sums` */
    vreal *sums;
} piece;

/* With each row, fetches `lines` cache lines of each of the panels of `next`. */
V_INLINE void add_piece_of(int dtype, const piece *given, const piece *next, int64_t lines) {
    const piece p = *given;
    const int64_t row_bytes = USUAL_PANEL * grt_itemsize(dtype);
    const char *ahead = next->b;
    uint32_t following = nonzeros((const real *)p.a[0] + p.offset, p.length);
    vreal *stored = p.sums;
    for (int64_t row = 0; row < p.rows; row++, stored += SPARSE_VECTORS) {
        const real *a = (const real *)p.a[row] + p.offset;
        uint32_t bits = following;
        following = nonzeros((const real *)p.a[least(row + 1, p.rows - 1)] + p.offset, p.length);
        for (int64_t line = 0; line < lines; line++, ahead += CACHE_LINE)
            UNROLLED for (int i = 0; i < SPARSE_PANELS; i++) __builtin_prefetch(ahead + next->apart[i], 0, 2);
        const vreal *starts = p.starts ? p.starts : stored;
        vreal sums[SPARSE_VECTORS];
        UNROLLED for (int j = 0; j < SPARSE_VECTORS; j++) sums[j] = starts[j];
        for (; bits; bits &= bits - 1) {
            const uint64_t k = (unsigned)__builtin_ctz(bits);
            const vreal x = v_set(a[k]);
            UNROLLED for (int i = 0; i < SPARSE_PANELS; i++) {
                const char *b = p.b + (i ? p.apart[i] : 0) + k * row_bytes;
                KEEP(b); /* an address without an index takes one slot fewer on Intel's */
                UNROLLED for (int j = 0; j < USUAL_VECTORS; j++) {
                    vreal *sum = &sums[i * USUAL_VECTORS + j];
                    *sum = v_fma(x, v_load_at(dtype, b, j * V_LANES, V_LANES), *sum);
                }
            }
        }
        UNROLLED for (int j = 0; j < SPARSE_VECTORS; j++) stored[j] = sums[j];
    }
}

TILE_FUNCTION void add_piece(int dtype, const piece *p, const piece *next, int64_t lines) {
    V_WITH_STORED(dtype, add_piece_of(stored, p, next, lines))
}

/* One pass of `rows` rows from `first` on, by `panels` whole panels from `s->b` on. */
static void run_sparse(strip *s, int dtype, int64_t first, int64_t rows, int64_t column, int panels,
                       int64_t apart) {
    const int is_shared = rows >= FEWEST_SHARING_ROWS;
    const int64_t lines = is_shared ? parts_of(panel_bytes(dtype, PIECE, USUAL_PANEL), rows * CACHE_LINE) : 0;
    vreal biases[SPARSE_VECTORS] = {0}, sums[SPARSE_ROWS * SPARSE_VECTORS], wide[PIECE * SPARSE_VECTORS];
    piece p = {s->top + first, rows, .b = s->b, .starts = biases, .sums = sums};
    for (int i = 0; i < SPARSE_PANELS; i++) p.apart[i] = least(i, panels - 1) * apart;
    for (int j = 0; j < panels * USUAL_VECTORS && s->biases; j++)
        biases[j] = v_load(s->biases + column + j * V_LANES);
    for (int64_t run = 0; run < s->runs; run++, p.a += s->a_stride)
        for (int64_t k = 0; k < s->run_length; k += PIECE, p.starts = NULL) {
            p.offset = s->a_offset + k, p.length = least(PIECE, s->run_length - k);
            piece read = p;
            const int widens = is_scaled(dtype) || (is_shared && is_narrow(dtype));
            for (int i = 0; i < SPARSE_PANELS && widens; i++) {
                read.b = (char *)wide, read.apart[i] = i * PIECE * USUAL_PANEL * sizeof(real);
                widen_panel((real *)(read.b + read.apart[i]), dtype, p.b + p.apart[i], p.length, USUAL_PANEL);
            }
            p.b += panel_bytes(dtype, p.length, USUAL_PANEL);
            add_piece(widens ? V_DTYPE : dtype, &read, &p, lines);
        }
    s->columns = USUAL_PANEL;
    for (int64_t row = 0; row < rows; row++)
        for (int i = 0; i < panels; i++) {
            tile_sums tile;
            UNROLLED for (int j = 0; j < USUAL_VECTORS; j++)
                tile[0][j] = sums[row * SPARSE_VECTORS + i * USUAL_VECTORS + j];
            s->column = column + i * USUAL_PANEL, s->offset = (first + row) * s->c_stride + s->column;
            store_tile(1, USUAL_VECTORS, tile, s, V_LANES);
        }
    s->columns = 0;
}

/* Do as many of a pass's first columns as gain by it, and return their number.
 *
 * With one row or two, ordinary tiles may add in another order. So that the result is still the same
 * however threads share the product, one row takes every whole panel here, and two take none. */
static int64_t multiply_sparse(strip *s, const grt_product *p, pass at, int is_backwards) {
    if (!p->b.is_finite || p->b.panel != USUAL_PANEL || (p->all_rows == 2 && USUAL_VECTORS <= 2)) return 0;
    if (is_scaled(p->b.dtype) && p->rows < FEWEST_SHARING_ROWS) return 0;
    const int64_t unit = p->all_rows == 1 ? 1 : SPARSE_PANELS;
    const int64_t panels = p->columns / USUAL_PANEL / unit * unit, groups = parts_of(panels, SPARSE_PANELS);
    if (!panels || !is_sparse(s, p->rows)) return 0;
    const int64_t apart = panel_bytes(p->b.dtype, p->runs * p->run_length, USUAL_PANEL);
    const int64_t most = parts_of(p->rows, parts_of(p->rows, SPARSE_ROWS));
    for (int64_t done = 0; done < groups; done++) {
        const int64_t panel = (is_backwards ? groups - 1 - done : done) * SPARSE_PANELS;
        if (must_stop(p, p->rows, SPARSE_VECTORS * V_LANES, at.runs * at.length)) break;
        s->b = (const char *)p->b.data + panel * apart + panel_bytes(p->b.dtype, pass_start(p, at), USUAL_PANEL);
        for (int64_t row = 0; row < p->rows; row += most)
            run_sparse(s, p->b.dtype, row, least(most, p->rows - row), panel * USUAL_PANEL,
                       least(SPARSE_PANELS, panels - panel), apart);
    }
    return panels * USUAL_PANEL;
}

V_INLINE int are_finite_in(int dtype, const void *data, int64_t count) {
    vint faults = {0};
    for (int64_t i = 0; i < count; i += V_LANES) faults |= ~(v_abs(v_load_at(dtype, data, i, V_LANES)) < INFINITY);
    return !v_any(faults);
}

static int are_finite(int dtype, const void *data, int64_t count) {
    V_WITH_STORED(dtype, return are_finite_in(stored, data, count))
}

#endif
