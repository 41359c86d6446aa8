/* The steps between a block's scores and its softmax, and what masks tell of the scores beforehand. */
#ifndef GRT_ATTENTION_MASKS_H
#define GRT_ATTENTION_MASKS_H

#include "attention_blocks.h"

/* For each step, its one operand over a block; or NaN if it may have several. */
typedef struct {
    real operands[GRT_MOST_STEPS];
} survey;

/* No score is above `level`, plus the size of its product if `has_product`. NaN if nothing is known. */
typedef struct {
    real level;
    int has_product;
} ceiling;

V_INLINE int selects(const grt_score_step *step) { return step->operation >= GRT_STEP_KEEP; }

V_INLINE int64_t mask_itemsize(const grt_score_step *step) {
    return selects(step) ? 1 : grt_itemsize(step->dtype);
}

V_INLINE const void *mask_at(const grt_attention *p, const grt_score_step *step, const block *b,
                             int row, int64_t key) {
    const int64_t index = key * p->strides[step->tensor].column;
    return (const char *)b->starts[step->tensor][row] + index * mask_itemsize(step);
}

static void read_mask(real *restrict to, const grt_score_step *step, const void *from, int64_t count) {
    if (!selects(step)) return widen_row(to, step->dtype, from, count);
    for (int64_t i = 0; i < count; i++) to[i] = ((const uint8_t *)from)[i];
}

/* With no branch for each row, so that their cache misses overlap. */
static int rows_differ(const void *const *rows, int count, int64_t offset, int64_t bytes) {
    const char *first = (const char *)rows[0] + offset;
    const int64_t whole = bytes & -V_BYTES;
    vint changes = {0};
    for (int i = 1; i < count; i++) {
        const char *row = (const char *)rows[i] + offset;
        if (row == first) continue;
        if (whole < bytes && memcmp(first + whole, row + whole, bytes - whole)) return 1;
        for (int64_t at = 0; at < whole; at += V_BYTES) {
            vint mine, other;
            memcpy(&mine, row + at, V_BYTES), memcpy(&other, first + at, V_BYTES);
            changes |= mine ^ other;
        }
    }
    return v_any(changes != 0);
}

static real one_operand(const grt_attention *p, const grt_score_step *step, const block *b,
                        const memory *m) {
    const int64_t size = mask_itemsize(step), column = p->strides[step->tensor].column * size;
    const int64_t offset = m->first * column, bytes = size + (m->count - 1) * column;
    const char *first = mask_at(p, step, b, 0, m->first);
    real operand;
    if (memcmp(first, first + size, bytes - size)) return NAN;
    if (rows_differ(b->starts[step->tensor], b->rows, offset, bytes)) return NAN;
    read_mask(&operand, step, first, 1);
    return operand;
}

static survey survey_masks(const grt_attention *p, const block *b, const memory *m) {
    survey found = {0};
    for (int i = 0; i < p->step_count; i++) {
        const grt_score_step *step = p->steps + i;
        found.operands[i] = !step->tensor ? step->value : b->vectors ? one_operand(p, step, b, m) : NAN;
    }
    return found;
}

static ceiling ceiling_of(const grt_attention *p, const survey *found) {
    real middle = 0, slack = 0; /* for rounding */
    int has_product = 1;
    for (int i = 0; i < p->step_count; i++) {
        const real operand = found->operands[i], fill = p->steps[i].value;
        const int operation = p->steps[i].operation;
        if (operation == GRT_STEP_ADD) middle += operand;
        else if (operation == GRT_STEP_SUBTRACT) middle -= operand;
        else if (operation == GRT_STEP_MULTIPLY) middle = fabs(operand) <= 1 ? middle * operand : NAN;
        else if (operand != operand) middle = !has_product && middle == fill ? fill : NAN;
        else if ((operand != 0) == (operation == GRT_STEP_DROP)) middle = fill, slack = has_product = 0;
        if (isfinite(middle)) slack += fabs(middle) / 128;
    }
    return (ceiling){middle + slack, has_product};
}

/* Lay out a step's mask as the scores are. */
static void spread_mask(const grt_attention *p, const grt_score_step *step, const block *b,
                        const memory *m, vreal *to) {
    real wide[V_LANES][BLOCK_KEYS];
    const void *rows[V_LANES];
    const grt_strides *strides = p->strides + step->tensor;
    const void *const *starts = b->starts[step->tensor];
    const int is_shared = !strides->row && starts[0] == starts[b->rows - 1];
    const int count = strides->column ? m->count : 1;
    for (int first = 0; first < (is_shared ? 1 : b->rows); first += V_LANES) {
        const int lanes = is_shared ? 1 : least(b->rows - first, V_LANES);
        for (int lane = 0; lane < lanes; lane++) {
            real *row = b->vectors ? wide[lane] : (real *)to;
            read_mask(row, step, mask_at(p, step, b, first + lane, m->first), count);
            for (int key = count; key < m->count; key++) row[key] = row[0];
            rows[lane] = row;
        }
        if (b->vectors && !is_shared) to_lanes(to + first / V_LANES, b->vectors, rows, lanes, m->count);
    }
    for (int key = 0; key < (is_shared ? m->count : 0); key++)
        for (int j = 0; j < b->vectors; j++) to[key * b->vectors + j] = v_set(wide[0][key]);
}

static void round_scores(int dtype, vreal *scores, int count) {
    if (is_narrow(dtype))
        V_WITH_STORED(dtype, for (int i = 0; i < count; i++) scores[i] = v_round_as(stored, scores[i]))
}

/* Each result is rounded to its dtype, as by the separate ops. `spare` is as large as `scores`. */
static void apply_steps(const grt_attention *p, const block *b, const memory *m, const survey *found,
                        vreal *scores, int count, vreal *spare) {
    round_scores(p->dtype, scores, count);
    for (int at = 0; at < p->step_count; at++) {
        const grt_score_step *step = p->steps + at;
        const real operand = found->operands[at];
        const int varies = step->tensor && operand != operand;
        const int is_idle = selects(step) ? !varies && (operand != 0) == (step->operation == GRT_STEP_KEEP)
                                          : operand == (step->operation == GRT_STEP_MULTIPLY);
        const vreal fill = v_set(step->value), *mask = spare;
        if (varies) spread_mask(p, step, b, m, spare);
        else spare[0] = v_set(operand);
#define EACH_SCORE(formula) \
    for (vreal *s = scores; s < scores + count; s++, mask += varies) { *s = formula; }
        switch (is_idle ? -1 : step->operation) {
        case GRT_STEP_ADD: EACH_SCORE(*s + *mask) break;
        case GRT_STEP_SUBTRACT: EACH_SCORE(*s - *mask) break;
        case GRT_STEP_MULTIPLY: EACH_SCORE(*s * *mask) break;
        case GRT_STEP_KEEP: EACH_SCORE(v_select(*mask != 0, *s, fill)) break;
        case GRT_STEP_DROP: EACH_SCORE(v_select(*mask != 0, fill, *s)) break;
        }
        round_scores(step->dtype, scores, count);
    }
}

#endif
