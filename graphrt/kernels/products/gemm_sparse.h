/* Products that skip the zeros of `a`, of which a ReLU leaves about half. The weights are finite,
 * so those terms add nothing, and the others are added in order of depth, as in the ordinary tiles.
 *
 * Each row has its own zeros, so a tile is one row of eight vectors, and loads a weight for each
 * multiplication. Only the L1 cache keeps up with that: all rows take a short piece of the depth in
 * turn, and their sums wait in memory for the next. A lone row gains by the weights that it leaves unread. */
#ifndef GRT_GEMM_SPARSE_H
#define GRT_GEMM_SPARSE_H

#include "gemm_passes.h"
#include "gemm_tiles.h"

enum {
    SPARSE_VECTORS = 8,
    SPARSE_PANELS = SPARSE_VECTORS / USUAL_VECTORS,
    SPARSE_ROWS = 64,
    FEWEST_SPARSE_ROWS = 12, /* unless there is only one */
    PIECE = 32,
    MOST_PIECES = 2 * PACKED_DEPTH / PIECE, /* in a pass, whose runs are no shorter than one */
    SAMPLES = 8,
};
/* The most elements of a piece that may be other than zero. Arm's loads are slow beside its sums. */
#if defined(V_NEON)
enum { DENSEST = 10 };
#else
enum { DENSEST = 19 };
#endif

#define EACH_PANEL UNROLLED for (int i = 0; i < SPARSE_PANELS; i++)
#define EACH_SPARSE_SUM UNROLLED for (int j = 0; j < SPARSE_VECTORS; j++)

/* A bit for each element of a piece, or of a shorter `length`. */
V_INLINE uint32_t nonzeros(const real *a, int64_t length) {
    uint32_t bits = 0;
    if (length >= PIECE) {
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
        a += s->a_offset + i * (s->run_length - PIECE) / (SAMPLES - 1);
        count += __builtin_popcount(nonzeros(a, PIECE));
    }
    return count <= DENSEST * SAMPLES;
}

/* Some rows by the panels that fill a tile. If those are too few, the last is repeated. */
typedef struct {
    int dtype;
    int64_t first, rows;
    const char *panels[SPARSE_PANELS];
    int64_t count; /* of the terms of a lone row */
    union {
        uint16_t terms[PACKED_DEPTH];
        uint32_t bits[MOST_PIECES * SPARSE_ROWS]; /* for each piece, each row's */
    };
    vreal sums[SPARSE_ROWS][SPARSE_VECTORS];
} sparse_block;

static void find_terms(sparse_block *block, const strip *s) {
    const real *a = (const real *)s->top[0] + s->a_offset;
    uint16_t *term = block->terms;
    for (int64_t k = 0; k < s->run_length; k += PIECE)
        for (uint32_t bits = nonzeros(a + k, s->run_length - k); bits; bits &= bits - 1)
            *term++ = k + __builtin_ctz(bits);
    block->count = term - block->terms;
}

V_INLINE void add_terms_of(int dtype, sparse_block *block, const real *a) {
    vreal sums[SPARSE_VECTORS];
    EACH_SPARSE_SUM sums[j] = block->sums[0][j];
    for (int64_t term = 0; term < block->count; term++) {
        const uint64_t k = block->terms[term], within = is_scaled(dtype) ? k % GRT_SCALED_DEPTH : 0;
        const int64_t offset = panel_bytes(dtype, k - within, USUAL_PANEL);
        const vreal x = v_set(a[k]);
        EACH_SPARSE_SUM {
            const char *b = block->panels[j / USUAL_VECTORS] + offset;
            const int column = j % USUAL_VECTORS * V_LANES;
            vreal weights = v_load_at(is_scaled(dtype) ? V_DTYPE : dtype, b, column, V_LANES);
            if (is_scaled(dtype)) weights *= v_load_bytes(b + (sizeof(real) + within) * USUAL_PANEL + column);
            sums[j] = v_fma(x, weights, sums[j]);
        }
    }
    EACH_SPARSE_SUM block->sums[0][j] = sums[j];
}

TILE_FUNCTION void add_terms(sparse_block *block, const real *a) {
    if (is_scaled(block->dtype)) add_terms_of(GRT_SCALED_BYTES, block, a);
    else V_WITH_STORED(block->dtype, add_terms_of(stored, block, a))
}

static void find_bits(sparse_block *block, const strip *s) {
    for (int64_t row = 0; row < block->rows; row++) {
        uint32_t *bits = block->bits + row;
        for (int64_t run = 0; run < s->runs; run++) {
            const real *a = (const real *)s->top[run * s->a_stride + block->first + row] + s->a_offset;
            for (int64_t k = 0; k < s->run_length; k += PIECE, bits += block->rows)
                *bits = nonzeros(a + k, s->run_length - k);
        }
    }
}

/* With each row, this fetches `lines` cache lines of what comes next in each of the block's panels. */
TILE_FUNCTION void add_piece(sparse_block *block, const char *const *piece, const void *const *rows,
                             int64_t offset, const uint32_t *row_bits, int64_t lines) {
    const char *panels[SPARSE_PANELS];
    EACH_PANEL panels[i] = piece[i];
    for (int64_t row = 0, ahead = 0; row < block->rows; row++) {
        const real *a = (const real *)rows[row] + offset;
        vreal sums[SPARSE_VECTORS];
        KEEP(a);
        for (int64_t line = 0; line < lines; line++, ahead += CACHE_LINE)
            EACH_PANEL __builtin_prefetch(block->panels[i] + ahead, 0, 2);
        EACH_SPARSE_SUM sums[j] = block->sums[row][j];
        for (uint32_t bits = row_bits[row]; bits; bits &= bits - 1) {
            uint64_t k = (unsigned)__builtin_ctz(bits);
            const vreal x = v_set(a[k]);
            KEEP(k);
            EACH_PANEL {
                const real *b = (const real *)panels[i] + k * USUAL_PANEL;
                UNROLLED for (int j = 0; j < USUAL_VECTORS; j++)
                    sums[i * USUAL_VECTORS + j] = v_fma(x, v_load(b + j * V_LANES), sums[i * USUAL_VECTORS + j]);
            }
        }
        EACH_SPARSE_SUM block->sums[row][j] = sums[j];
    }
}

static __attribute__((noinline)) void add_pieces(sparse_block *block, const strip *s) {
    const int64_t lines = parts_of(panel_bytes(block->dtype, PIECE, USUAL_PANEL), block->rows * CACHE_LINE);
    const uint32_t *bits = block->bits;
    vreal wide[SPARSE_PANELS][PIECE * USUAL_VECTORS];
    for (int64_t run = 0; run < s->runs; run++)
        for (int64_t k = 0; k < s->run_length; k += PIECE, bits += block->rows) {
            const int64_t length = least(PIECE, s->run_length - k);
            const char *piece[SPARSE_PANELS];
            for (int i = 0; i < SPARSE_PANELS; i++) {
                piece[i] = block->panels[i], block->panels[i] += panel_bytes(block->dtype, length, USUAL_PANEL);
                if (!is_narrow(block->dtype)) continue;
                widen_panel((real *)wide[i], block->dtype, piece[i], length, USUAL_PANEL);
                piece[i] = (const char *)wide[i];
            }
            add_piece(block, piece, s->top + run * s->a_stride + block->first, s->a_offset + k, bits, lines);
        }
}

static void store_sparse(const sparse_block *block, strip s, int64_t column, int panels) {
    s.columns = USUAL_PANEL;
    for (int64_t row = 0; row < block->rows; row++)
        for (int i = 0; i < panels; i++) {
            tile_sums tile;
            UNROLLED for (int j = 0; j < USUAL_VECTORS; j++) tile[0][j] = block->sums[row][i * USUAL_VECTORS + j];
            s.column = column + i * USUAL_PANEL, s.offset = (block->first + row) * s.c_stride + s.column;
            store_tile(1, USUAL_VECTORS, tile, &s, V_LANES);
        }
}

static __attribute__((noinline)) void run_sparse(const strip *s, const grt_product *p, pass at,
                                                 int64_t panels, int is_backwards) {
    const int dtype = p->b.dtype, is_lone = p->rows == 1;
    const char *b = (const char *)p->b.data + panel_bytes(dtype, pass_start(p, at), USUAL_PANEL);
    const int64_t apart = panel_bytes(dtype, p->runs * p->run_length, USUAL_PANEL);
    const int64_t most = parts_of(p->rows, parts_of(p->rows, SPARSE_ROWS));
    const int64_t last = (panels - 1) / SPARSE_PANELS * SPARSE_PANELS;
    sparse_block block;
    for (block.dtype = dtype, block.first = 0; block.first < p->rows; block.first += most) {
        block.rows = least(most, p->rows - block.first);
        is_lone ? find_terms(&block, s) : find_bits(&block, s);
        for (int64_t done = 0; done <= last; done += SPARSE_PANELS) {
            const int64_t panel = is_backwards ? last - done : done, column = panel * USUAL_PANEL;
            const int count = least(SPARSE_PANELS, panels - panel);
            if (must_stop(p, block.rows, SPARSE_VECTORS * V_LANES, at.runs * at.length)) return;
            EACH_PANEL block.panels[i] = b + (panel + least(i, count - 1)) * apart;
            vreal starts[SPARSE_VECTORS];
            EACH_SPARSE_SUM starts[j] = s->biases && j < count * USUAL_VECTORS ? v_load(s->biases + column + j * V_LANES) : v_zero();
            for (int64_t row = 0; row < block.rows; row++) EACH_SPARSE_SUM block.sums[row][j] = starts[j];
            is_lone ? add_terms(&block, (const real *)s->top[0] + s->a_offset) : add_pieces(&block, s);
            store_sparse(&block, *s, column, count);
        }
    }
}

/* Do as many of a pass's first columns as gain by it, and return their number.
 *
 * Ordinary tiles add a lone row's terms in another order. So that its result is still the same
 * however threads share the product, it takes every whole panel here. */
V_INLINE int64_t multiply_sparse(const strip *s, const grt_product *p, pass at, int is_backwards) {
    const int is_lone = p->all_rows == 1 && s->runs == 1;
    if (!p->b.is_finite || p->b.panel != USUAL_PANEL || (p->rows < FEWEST_SPARSE_ROWS && !is_lone)) return 0;
    const int64_t whole = p->columns / USUAL_PANEL, panels = is_lone ? whole : whole - whole % SPARSE_PANELS;
    if (!panels || !is_sparse(s, p->rows)) return 0;
    run_sparse(s, p, at, panels, is_backwards);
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
