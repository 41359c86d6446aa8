/* Takes some blocks of queries through all the keys. See attention_simd.h.
 *
 * A block of keys that the masks push far down is put off to the end. It is skipped then if each
 * of its weights is sure to be 0 and its values are finite, so the answer is the same: a query that
 * is masked from every key, say, still sees them all. */
#include "attention_simd.h"

#include <float.h>

#include "attention_masks.h"

#define VANISHES (V_UNDERFLOWS - 40) /* a score so far below the peak has no weight */

typedef struct {
    block *blocks;
    vreal *queries, *sums, *scores, *spare;
    real *keys, *values;
    ceiling *ceilings; /* for each block of keys and of queries */
    int64_t count, bytes;
    int is_few;
} workspace;

/* An odd number of vectors keeps a column out of one cache set. */
V_INLINE int64_t pitch_for(int64_t columns) { return (parts_of(columns, V_LANES) | 1) * V_LANES; }

static workspace workspace_in(char *scratch, const grt_attention *p, int64_t rows) {
    workspace w = {.is_few = p->heads * p->queries * 2 <= V_LANES};
    const int64_t padded = whole_vectors(rows);
    w.count = w.is_few ? rows : parts_of(rows, BLOCK_ROWS);
#define TAKE(name, count) \
    w.name = (void *)((uintptr_t)scratch + w.bytes), w.bytes += parts_of((count) * sizeof *w.name, 64) * 64
    TAKE(blocks, w.count);
    TAKE(queries, w.is_few ? rows * parts_of(p->depth, V_LANES) : padded / V_LANES * p->depth);
    TAKE(sums, w.is_few ? rows * parts_of(p->width, V_LANES) : padded / V_LANES * (p->width + SHORT));
    TAKE(scores, (BLOCK_KEYS + SHORT) * TILE_VECTORS);
    TAKE(spare, BLOCK_KEYS * TILE_VECTORS);
    TAKE(keys, (BLOCK_KEYS + SHORT) * pitch_for(p->depth));
    TAKE(values, BLOCK_KEYS * pitch_for(p->width) + SHORT);
    TAKE(ceilings, parts_of(p->keys, BLOCK_KEYS) * w.count);
    return w;
}

static int64_t scratch_bytes(const grt_attention *p, int64_t rows) {
    return workspace_in(NULL, p, rows).bytes;
}

/* The greatest size, which is not finite if any is not. */
static real largest_size(const real *x, int64_t rows, int64_t pitch, int64_t columns) {
    vreal peak = v_zero(), flaws = v_zero();
    for (int64_t i = 0; i < rows; i++, x += pitch) {
        vreal row = v_zero(), flaw = v_zero();
        for (int64_t j = 0; j < columns; j += V_LANES) {
            const vreal size = v_abs(v_load(x + j));
            row = v_max(size, row), flaw += size - size;
        }
        peak = v_max(row, peak), flaws += flaw;
    }
    return v_largest(peak) + v_sum(flaws);
}

V_INLINE void scale(vreal *x, int64_t count, int64_t pitch, vreal factor) {
    for (int64_t i = 0; i < count; i++) x[i * pitch] *= factor;
}

static void begin_block(const grt_attention *p, block *b, char *const *data, int64_t first) {
    const int64_t queries = p->queries;
    for (int i = -2; i < p->step_count; i++) {
        const int tensor = i == -2 ? GRT_RESULT : i == -1 ? GRT_QUERIES : p->steps[i].tensor;
        if (i >= 0 && !tensor) continue;
        const int64_t size = i < 0 ? grt_itemsize(p->dtype) : mask_itemsize(p->steps + i);
        const grt_strides strides = p->strides[tensor];
        const char *head = data[tensor] + first / queries * strides.head * size;
        for (int64_t row = 0, query = first % queries; row < b->rows; row++) {
            b->starts[tensor][row] = head + query * strides.row * size;
            if (++query == queries) head += strides.head * size, query = 0;
        }
    }
    const void *const *rows = b->starts[GRT_QUERIES];
    const int64_t count = b->vectors ? b->vectors * p->depth : parts_of(p->depth, V_LANES);
    b->queries[count - 1] = v_zero();
    if (!b->vectors) widen_row((real *)b->queries, p->dtype, rows[0], p->depth);
    for (int j = 0; j < b->vectors; j++)
        V_WITH_STORED(p->dtype, rows_to_lanes(stored, b->queries + j, b->vectors, rows + j * V_LANES,
                                              least(b->rows - j * V_LANES, V_LANES), p->depth))
    if (p->scale != 1) scale(b->queries, count, 1, v_set(p->scale));
    for (int j = 0; j < TILE_VECTORS; j++)
        b->peak[j] = v_set(-V_BY_DTYPE(FLT_MAX, DBL_MAX)), b->total[j] = v_zero();
}

static int end_block(const grt_attention *p, block *b) {
    void *const *rows = (void *const *)b->starts[GRT_RESULT];
    const int pitch = b->vectors ? b->vectors : 1;
    const int64_t count = b->vectors ? p->width : parts_of(p->width, V_LANES);
    for (int j = 0; j < pitch; j++) {
        vreal total = b->vectors ? b->total[j] : v_set(v_sum(b->total[0]));
        if (p->zeroes) {
            if (v_any((total > 0) & (b->peak[j] + VANISHES <= (real)p->least_peak))) return 0;
            total = v_select(total == 0, v_set(1), total);
        }
        scale(b->sums + j, count, pitch, 1 / total);
    }
    if (!b->vectors) narrow_row(p->dtype, rows[0], (real *)b->sums, p->width);
    for (int j = 0; j < b->vectors; j++)
        V_WITH_STORED(p->dtype, lanes_to_rows(stored, rows + j * V_LANES,
                                              least(b->rows - j * V_LANES, V_LANES), b->sums + j,
                                              pitch, p->width))
    return 1;
}

/* Each row is filled up to a whole vector with zeros. */
V_INLINE void copy_rows(int dtype, real *to, int64_t pitch, const void *from, grt_strides strides,
                        int64_t rows, int64_t columns) {
    const int64_t rest = columns & (V_LANES - 1), whole = columns - rest;
    for (int64_t i = 0; i < rows; i++, to += pitch, from = grt_element(dtype, from, strides.row)) {
        if (strides.column > 1) {
            if (rest) v_store(to + whole, v_zero());
            for (int64_t j = 0; j < columns; j++) to[j] = load_one(dtype, from, j * strides.column);
            continue;
        }
        for (int64_t j = 0; j < whole; j += V_LANES) v_store(to + j, v_load_at(dtype, from, j, V_LANES));
        if (rest) v_store(to + whole, v_load_at(dtype, from, whole, rest));
    }
}

/* A block of the keys or of the values, where it lies if `may_stay`, or else copied to `to`. */
static const real *fetch_rows(const grt_attention *p, char *const *data, int tensor, const memory *m,
                              int64_t columns, int may_stay, real *to, int64_t *pitch) {
    const grt_strides strides = p->strides[tensor];
    const void *from = grt_element(p->dtype, data[tensor], m->first * strides.row);
    if (may_stay && !is_narrow(p->dtype) && strides.column <= 1) return *pitch = strides.row, from;
    *pitch = pitch_for(columns);
    if (is_narrow(p->dtype) || strides.column <= 1 || strides.row != 1) {
        V_WITH_STORED(p->dtype, copy_rows(stored, to, *pitch, from, strides, m->count, columns))
        return to;
    }
    for (int64_t j = 0; j < columns; j += V_LANES) { /* it is stored transposed */
        const void *starts[V_LANES];
        const int lanes = least(columns - j, V_LANES);
        for (int lane = 0; lane < lanes; lane++)
            starts[lane] = (const real *)from + (j + lane) * strides.column;
        to_lanes((vreal *)(to + j), *pitch / V_LANES, starts, lanes, m->count);
    }
    return to;
}

static void fetch(const grt_attention *p, char *const *data, const workspace *w, memory *m) {
    if (m->keys) return;
    m->keys = fetch_rows(p, data, GRT_KEYS, m, p->depth, w->is_few, w->keys, &m->key_pitch);
    m->values = fetch_rows(p, data, GRT_VALUES, m, p->width, w->is_few, w->values, &m->value_pitch);
}

/* No product of a fetched key and a query is larger. It is not finite if some value is not. */
static real product_bound(const grt_attention *p, const memory *m, real query_size) {
    const real keys = largest_size(m->keys, m->count, m->key_pitch, p->depth);
    const real values = largest_size(m->values, m->count, m->value_pitch, p->width);
    return isfinite(values) ? p->depth * query_size * keys : NAN;
}

static int is_weightless(const grt_attention *p, const block *b, ceiling top, real product) {
    if (!(product < (p->dtype == GRT_FLOAT16 && top.has_product ? 6e4 : 1e30))) return 0;
    const vreal level = v_set(top.level + (top.has_product ? product * 1.05 : 0));
    for (int j = 0; j < b->vectors; j++)
        if (v_any(~(level - b->peak[j] < VANISHES))) return 0;
    return 1;
}

static void take_keys(const grt_attention *p, const workspace *w, block *b, const memory *m,
                      const survey *found) {
    apply_steps(p, b, m, found, w->scores, score(p, b, m, w->scores), w->spare);
    mix(p, b, m, w->scores, p->share);
}

V_INLINE memory keys_from(const grt_attention *p, int64_t key) {
    return (memory){.first = key, .count = least(p->keys - key, BLOCK_KEYS)};
}

V_INLINE int must_stop(const grt_attention *p, grt_watch *watch) {
    return grt_must_stop(watch, BLOCK_KEYS * (p->depth + p->width));
}

/* Returns whether it put any off. */
static int take_likely_keys(const grt_attention *p, char *const *data, const workspace *w,
                            grt_watch *watch) {
    ceiling *top = w->ceilings;
    int has_put_off = 0;
    for (int64_t key = 0; key < p->keys; key += BLOCK_KEYS) {
        memory m = keys_from(p, key);
        for (block *b = w->blocks; b < w->blocks + w->count; b++, top++) {
            if (must_stop(p, watch)) return 0;
            const survey found = survey_masks(p, b, &m);
            if (!w->is_few && (*top = ceiling_of(p, &found)).level < VANISHES) has_put_off = 1;
            else fetch(p, data, w, &m), take_keys(p, w, b, &m, &found);
        }
    }
    return has_put_off;
}

static void take_other_keys(const grt_attention *p, char *const *data, const workspace *w,
                            real query_size, grt_watch *watch) {
    const ceiling *top = w->ceilings;
    for (int64_t key = 0; key < p->keys; key += BLOCK_KEYS) {
        memory m = keys_from(p, key);
        real product = 0;
        for (block *b = w->blocks; b < w->blocks + w->count; b++, top++) {
            if (must_stop(p, watch)) return;
            if (!(top->level < VANISHES)) continue;
            if (!m.keys) fetch(p, data, w, &m), product = product_bound(p, &m, query_size);
            if (is_weightless(p, b, *top, product)) continue;
            const survey found = survey_masks(p, b, &m);
            take_keys(p, w, b, &m, &found);
        }
    }
}

static void attend(const grt_attention *p, char *const *data, int64_t first, int64_t rows,
                   char *scratch, grt_watch *watch) {
    const workspace w = workspace_in(scratch, p, rows);
    vreal *queries = w.queries, *sums = w.sums;
    for (block *b = w.blocks; b < w.blocks + w.count; first += b->rows, rows -= b->rows, b++) {
        b->rows = w.is_few ? 1 : least(rows, BLOCK_ROWS);
        b->vectors = w.is_few ? 0 : parts_of(b->rows, V_LANES);
        b->queries = queries, b->sums = sums;
        queries += w.is_few ? parts_of(p->depth, V_LANES) : b->vectors * p->depth;
        sums += w.is_few ? parts_of(p->width, V_LANES) : b->vectors * (p->width + SHORT);
        begin_block(p, b, data, first);
    }
    memset(w.sums, 0, (sums - w.sums) * sizeof(vreal));
    if (take_likely_keys(p, data, &w, watch)) {
        const real size = largest_size((real *)w.queries, queries - w.queries, V_LANES, V_LANES);
        take_other_keys(p, data, &w, size, watch);
    }
}

/* Add the sums of the same queries over other keys. */
static void merge(const grt_attention *p, block *b, const block *other) {
    const int pitch = b->vectors ? b->vectors : 1;
    const int64_t count = b->vectors ? p->width : parts_of(p->width, V_LANES);
    for (int j = 0; j < pitch; j++) {
        const vreal peak = v_max(b->peak[j], other->peak[j]);
        const vreal mine = v_exp(b->peak[j] - peak), theirs = v_exp(other->peak[j] - peak);
        b->peak[j] = peak, b->total[j] = b->total[j] * mine + other->total[j] * theirs;
        for (int64_t i = j; i < count * pitch; i += pitch)
            b->sums[i] = b->sums[i] * mine + other->sums[i] * theirs;
    }
}

static int conclude(const grt_attention *p, int64_t rows, char *scratch, int64_t count, int64_t stride) {
    const workspace w = workspace_in(scratch, p, rows);
    for (block *b = w.blocks; b < w.blocks + w.count; b++) {
        for (int64_t i = 1; i < count; i++) merge(p, b, (const block *)((char *)b + i * stride));
        if (!end_block(p, b)) return 0;
    }
    return 1;
}

const grt_attention_table GRT_AT_LEVEL(grt_attention) = {
    V_LANES, BLOCK_ROWS, scratch_bytes, attend, conclude,
};
