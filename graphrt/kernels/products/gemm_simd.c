/* The loops that take a block of a product through the tiles. See gemm_simd.h.
 *
 * Narrow operands are widened into scratch a pass at a time, unless each element is used too
 * seldom to repay that. A narrow result is summed in scratch. */
#include "gemm_simd.h"

#include "gemm_batches.h"
#include "gemm_dots.h"
#include "gemm_epilogues.h"
#include "gemm_packing.h"
#include "gemm_sparse.h"
#include "gemm_streams.h"
#include "gemm_tiles.h"

enum {
    PACKING_COLUMNS = 768 / sizeof(real),
    LONGEST_STREAM = 1 << 14, /* of depth: one running sum over more would round too much */
    FEW = 4, /* up to so many rows or columns do not repay packing */
    FEWEST_WIDENING_ROWS = 13, /* that repay widening a narrow panel once for all of them */
};

V_INLINE int64_t whole_lines(int64_t bytes) { return parts_of(bytes, CACHE_LINE) * CACHE_LINE; }

/* The spare vector keeps the rows of a tile out of one cache set. */
V_INLINE int64_t widened_stride(int64_t depth) { return whole_vectors(depth) + V_LANES; }

/* Scratch holds, in order: narrow sums, the widened rows of `a` with their pointers, and panels. */
static int64_t scratch_for(int64_t rows, int64_t columns, int64_t depth, const grt_matrix *b) {
    const int64_t packing = b->panel ? 0 : PACKING_DEPTH * PACKING_COLUMNS * sizeof(real);
    if (!is_narrow(b->dtype)) return packing;
    depth = least(depth, b->panel ? PACKED_DEPTH : PACKING_DEPTH);
    if (is_scaled(b->dtype)) return depth * b->panel * sizeof(real); /* `a` and `c` are not narrow */
    return whole_lines(rows * columns * sizeof(real)) +
           whole_lines(rows * (widened_stride(depth) * sizeof(real) + sizeof(void *))) +
           packing + depth * b->panel * sizeof(real);
}

/* One run of each row. Up to a vector after each is overwritten. */
V_INLINE void widen_runs(int dtype, real *to, int64_t stride, const void *const *from,
                         int64_t offset, int64_t rows, int64_t length) {
    const int64_t rest = length & (V_LANES - 1), whole = length - rest;
    for (int64_t row = 0; row < rows; row++, to += stride) {
        const void *run = grt_element(dtype, from[row], offset);
        for (int64_t k = 0; k < whole; k += V_LANES)
            v_store(to + k, v_load_at(dtype, run, k, V_LANES));
        if (rest) v_store(to + whole, v_load_at(dtype, run, whole, rest));
    }
}

/* Make `s` read one pass of a narrow `a` from scratch, as one run. Returns the scratch after it. */
static real *widen_left(strip *s, const grt_product *p, pass at) {
    const int64_t stride = widened_stride(at.runs * at.length);
    real *wide = (real *)p->scratch;
    const void **rows = (const void **)(wide + p->rows * stride);
    for (int64_t row = 0; row < p->rows; row++) rows[row] = wide + row * stride;
    for (int64_t run = 0; run < at.runs; run++)
        V_WITH_STORED(p->a_dtype, widen_runs(stored, wide + run * at.length, stride,
                                             s->top + run * p->rows, s->a_offset, p->rows, at.length))
    s->top = rows, s->a_offset = 0, s->runs = 1, s->run_length = at.runs * at.length;
    return (real *)(p->scratch + whole_lines((char *)(rows + p->rows) - p->scratch));
}

/* Set what the strips of a pass have in common. Passes after the first add to what is in `c`.
 * Returns the scratch for panels. */
V_INLINE real *begin_pass(strip *s, const grt_product *p, pass at) {
    const grt_epilogue *e = &p->epilogue;
    const int64_t start = pass_start(p, at);
    const int is_last = start + at.runs * at.length == p->runs * p->run_length;
    s->top = p->a + at.run * p->rows, s->a_stride = p->rows, s->a_offset = p->a_offset + at.offset;
    s->runs = at.runs, s->run_length = at.length, s->all_rows = p->all_rows;
    s->c = p->c, s->c_stride = p->c_stride, s->columns = 0;
    s->biases = start ? NULL : e->bias, s->before = start ? p->c : e->before;
    s->low = is_last ? e->low : -INFINITY, s->high = is_last ? e->high : INFINITY;
    s->slopes = s->after = NULL;
    if (is_last && !e->activation) s->slopes = e->slopes, s->after = e->after;
    return is_narrow(p->a_dtype) ? widen_left(s, p, at) : (real *)p->scratch;
}

/* Move to the top of the panel at `column`, whose elements the tiles will read as `dtype`.
 * Returns whether its width is a new one. */
V_INLINE int begin_strip(strip *s, tiling *t, const grt_product *p, int dtype, int64_t column,
                         int64_t panel) {
    const int64_t columns = least(panel, p->columns - column), is_new = columns != s->columns;
    if (is_new) *t = tiling_of(dtype, p->rows, columns);
    s->a = s->top, s->offset = s->column = column, s->columns = columns;
    return is_new;
}

/* Each strip fetches the next one's panel, spread evenly over its own steps. */
static void pass_packed(const grt_product *p, pass at) {
    const int64_t depth = p->runs * p->run_length, panel = p->b.panel;
    const int64_t start = pass_start(p, at), count = at.runs * at.length;
    const int64_t dtype = p->b.dtype, size = grt_operand_bytes(dtype);
    const int is_worth_widening = size < V_REAL_BYTES && p->rows >= FEWEST_WIDENING_ROWS;
    const int64_t column_bytes = panel_bytes(dtype, depth, 1), skipped = panel_bytes(dtype, start, 1);
    const char *b = p->b.data;
    const char *following = start + count < depth ? b + panel_bytes(dtype, start + count, panel) : p->next_b;
    strip s;
    tiling t = {0};
    /* A recurrent layer reads the same weights on every iteration. Taking the panels in the other order
     * each time starts with those that are still in the nearest cache. */
    static _Thread_local int was_backwards;
    const int is_backwards = p->rows == 1 && count == depth && (was_backwards ^= 1);
    const int64_t last = (parts_of(p->columns, panel) - 1) * panel;
    real *wide = begin_pass(&s, p, at);
    const int64_t first = multiply_sparse(&s, p, at, is_backwards);
    for (int64_t done = first; done <= last; done += panel) {
        const int64_t column = is_backwards ? first + last - done : done;
        if (must_stop(p, p->rows, panel, count)) return;
        const int widens = is_worth_widening || (is_scaled(dtype) && column + panel > p->columns);
        if (begin_strip(&s, &t, p, widens ? V_DTYPE : dtype, column, panel))
            s.ahead_step = least(parts_of(STEPS / FETCHES * panel * size, t.count), 2 * CACHE_LINE);
        s.b = b + column * column_bytes + skipped * t.vectors * V_LANES;
        const char *next = column + panel < p->columns ? s.b + panel * column_bytes : following;
        s.ahead = next ? next : s.b;
        if (widens) widen_panel(wide, dtype, s.b, count, t.vectors * V_LANES), s.b = (char *)wide;
        run_strip(&s, &t);
    }
}

static void pass_unpacked(const grt_product *p, pass at) {
    const int64_t depth = at.runs * at.length, panel = panel_for(p->all_columns);
    strip s;
    tiling t = {0};
    const grt_matrix packed = {begin_pass(&s, p, at), V_DTYPE, panel, {0}, depth};
    s.ahead = packed.data, s.ahead_step = 0;
    for (int64_t column = 0; column < p->columns; column += panel) {
        if (must_stop(p, p->rows, panel, depth)) return;
        if (column % PACKING_COLUMNS == 0) {
            const grt_matrix b = matrix_from(p->b, pass_start(p, at), column);
            pack(&packed, &b, depth, least(PACKING_COLUMNS, p->columns - column));
        }
        begin_strip(&s, &t, p, V_DTYPE, column, panel);
        s.b = matrix_from(packed, 0, column % PACKING_COLUMNS).data;
        run_strip(&s, &t);
    }
}

/* Try the ways that read `b` where it lies. Returns whether one suited. */
static int multiply_in_place(const grt_product *p) {
    const int has_long_columns = p->b.depth_stride == 1 && p->run_length >= V_LANES;
    const int has_long_rows = p->b.column_stride == 1 && p->all_columns >= FEW * V_LANES;
    if (p->a_dtype != p->b.dtype) return 0;
    if (has_long_columns && (p->all_rows <= 2 * FEW || p->all_columns <= FEW)) {
        each_pass(pass_dots, p, PACKED_DEPTH * V_LANES);
    } else if (has_long_rows && p->all_rows <= FEW && p->run_length &&
               p->run_length <= LONGEST_STREAM) {
        V_WITH_STORED(p->b.dtype, multiply_streams(stored, p))
    } else {
        return 0;
    }
    grt_epilogue rest = p->epilogue;
    rest.before = NULL;
    apply_epilogue(&rest, p->c, p->c_stride, p->c, p->rows, p->columns);
    return 1;
}

/* The tiles take two steps of depth as one, and so read each pair in `a` as one element too. */
static void multiply_pairs(grt_product p) {
    p.run_length /= 2, p.a_offset /= 2, p.a_dtype = V_DTYPE;
    each_pass(pass_packed, &p, PACKED_DEPTH);
}

/* For a `c` that is not narrow. */
static void multiply_wide(const grt_product *p) {
    /* The tiles of a single row are too brief to hide a miss each. */
    if (p->rows == 1) grt_prefetch_to_write(p->c, least(p->columns, PACKED_DEPTH) * sizeof(real));
    if (p->b.dtype == GRT_BFLOAT16_PAIRS) multiply_pairs(*p);
    else if (p->b.panel) each_pass(pass_packed, p, PACKED_DEPTH);
    else if (multiply_in_place(p)) return;
    else each_pass(pass_unpacked, p, PACKING_DEPTH);
    if (p->epilogue.activation) apply_late_steps(&p->epilogue, p->c, p->c_stride, p->rows, p->columns);
}

static void multiply_term(const grt_product *p, int is_first, int is_last) {
    const int narrows = is_narrow(p->epilogue.dtype);
    if (is_first && is_last && !narrows) return multiply_wide(p);
    grt_product term = *p;
    if (narrows) {
        term.c = p->scratch, term.c_stride = p->columns;
        term.scratch += whole_lines(p->rows * p->columns * sizeof(real));
    }
    if (narrows || !is_last) term.epilogue = grt_no_epilogue(V_DTYPE);
    term.epilogue.before = !is_first ? term.c : narrows ? NULL : p->epilogue.before;
    multiply_wide(&term);
    if (narrows && is_last)
        apply_epilogue(&p->epilogue, p->c, p->c_stride, term.c, p->rows, p->columns);
}

static void multiply(const grt_product *p) { multiply_term(p, 1, 1); }

static void add(void *total, const void *values, int64_t count) {
    real *restrict to = total;
    const real *restrict from = values;
    for (int64_t i = 0; i < count; i++) to[i] += from[i];
}

static int takes_pairs(void) { return v_has(V_BFLOAT16_DOTS); }

const grt_gemm_table GRT_AT_LEVEL(grt_gemm) = {
    V_LANES, panel_for, scratch_for, pack, gather, add, multiply, multiply_term, apply_epilogue,
    apply_late_steps, multiply_batch, are_finite, fits, pack_scaled, takes_pairs,
};
