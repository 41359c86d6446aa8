/* Large systems, a panel of columns at a time. See systems_simd.h.
 *
 * A panel is copied out, brought up to date with all the panels before it, and then factored. So
 * one thread writes each, and several work at once, each a little behind the last. */
#include "systems_simd.h"

#include <sched.h>
#include <stdatomic.h>

#include "core/processor.h"
#include "systems_panels.h"
#include "systems_small.h"

enum { FAILED = -1, SPINS = 1 << 10 };

/* Rows of an LU factorization stay where they were in the matrix, since others are reading them. */
typedef struct {
    _Atomic int64_t *progress; /* the columns that are factored, or FAILED */
    int64_t *swaps;            /* the row that each changed places with, in turn */
    int64_t *order;            /* where each row is, once all are factored */
    real *lu;
    int64_t pitch;
} factors;

V_INLINE int has_lu(const grt_problem *p) {
    return p->operation != GRT_CHOLESKY && p->operation != GRT_TRIANGULAR_SOLVE;
}

/* An odd number of cache lines keeps the rows out of one cache set. */
V_INLINE int64_t lu_pitch(int64_t n) { return (parts_of(n * sizeof(real), 64) | 1) * 64 / sizeof(real); }
V_INLINE int64_t list_bytes(int64_t n) { return parts_of(n * sizeof(int64_t), 64) * 64; }

static int64_t factor_bytes(const grt_problem *p) {
    const int64_t n = p->size;
    return 128 + (has_lu(p) ? 2 * list_bytes(n) + n * lu_pitch(n) * sizeof(real) : 0);
}

static int64_t scratch_bytes(const grt_problem *p) {
    return list_bytes(p->size) + p->size * GRT_PANEL_BYTES;
}

static factors factors_in(char *memory, const grt_problem *p) {
    const int64_t list = has_lu(p) ? list_bytes(p->size) : 0;
    char *lists = memory + 128;
    return (factors){(void *)memory, (int64_t *)lists, (int64_t *)(lists + list),
                     (real *)(lists + 2 * list), lu_pitch(p->size)};
}

static void begin(void *memory) { atomic_init((_Atomic int64_t *)memory, 0); }

/* Wait until more than `done` columns are factored. Returns how many are, or FAILED. */
static int64_t await_progress(const factors *f, int64_t done) {
    for (int64_t turn = 0;; turn++) {
        const int64_t ready = atomic_load_explicit(f->progress, memory_order_acquire);
        if (ready != done) return ready;
        if (turn < SPINS) grt_pause();
        else sched_yield();
    }
}

static panel panel_in(char *scratch, int64_t n, int64_t columns) {
    const int64_t vectors = parts_of(columns, V_LANES);
    return (panel){(vreal *)(scratch + list_bytes(n)), vectors, vectors, (real **)scratch, 1, 0};
}

V_INLINE void read_row(vreal *to, const real *from, int64_t columns) {
    for (int64_t j = 0; j < columns; j += V_LANES) *to++ = v_load_up_to(from + j, columns - j);
}

V_INLINE void write_row(real *to, const vreal *from, int64_t columns) {
    for (int64_t j = 0; j < columns; j += V_LANES) v_store_up_to(to + j, *from++, columns - j);
}

/* Copy `length` of each of `count` rows, `n` apart, into the panel's columns; or else back. */
static void turn_rows(const panel *p, const real *matrix, int64_t n, int64_t count, int64_t length,
                      int is_back) {
    for (int64_t j = 0; j < count; j += V_LANES) {
        const int lanes = least(count - j, V_LANES);
        const void *rows[V_LANES];
        for (int lane = 0; lane < lanes; lane++) rows[lane] = matrix + (j + lane) * n;
        if (is_back) from_lanes((void **)rows, lanes, p->x + j / V_LANES, p->pitch, length);
        else to_lanes(p->x + j / V_LANES, p->pitch, rows, lanes, length);
    }
}

/* ---- Cholesky: the panel holds rows of the result, as its columns ---- */

static int factor_corner(vreal *x, int64_t pitch, int64_t size) {
    for (int64_t k = 0; k < size; k++) {
        vreal *top = x + k * pitch;
        const real *elements = (real *)top, square = elements[k];
        if (!(square > 0 && square < INFINITY)) return 0;
        const real root = V_BY_DTYPE(sqrtf, sqrt)(square);
        for (int64_t j = 0; j < pitch; j++) {
            const vint column = v_lane_numbers() + (lane_int)(j * V_LANES - k);
            top[j] = v_select(column > 0, top[j] / root, v_select(column == 0, v_set(root), v_zero()));
        }
        for (int64_t i = k + 1, j; j = i / V_LANES, i < size; i++)
            subtract_multiple(x + i * pitch + j, v_set(elements[i]), top + j, pitch - j);
    }
    return 1;
}

static int cholesky_panel(const grt_problem *problem, const grt_systems *s, const factors *f,
                          panel *p, int64_t start, int64_t stop) {
    const int64_t n = problem->size;
    real *result = s->result[0];
    panel corner = *p;
    corner.step = p->pitch * V_LANES;
    turn_rows(p, (const real *)s->matrix[0] + start * n, n, stop - start, stop, 0);
    for (int64_t i = 0; i < stop; i++) p->rows[i] = i < start ? result + i * n : (real *)p->x + i - start;
    for (int64_t i = start; i < stop; i++) memset(result + i * n + stop, 0, (n - stop) * sizeof(real));
    for (int64_t done = 0, ready; done < start; done = ready) {
        if ((ready = await_progress(f, done)) == FAILED) return 0;
        eliminate(p, 0, ready, done, ready);
        eliminate(&corner, done, ready, start, stop);
    }
    if (!factor_corner(p->x + start * p->pitch, p->pitch, stop - start)) return 0;
    turn_rows(p, result + start * n, n, stop - start, stop, 1);
    return 1;
}

/* ---- LU ---- */

V_INLINE void swap_rows(const panel *p, int64_t a, int64_t b) {
    if (a == b) return;
    real *row = p->rows[a];
    p->rows[a] = p->rows[b], p->rows[b] = row;
    swap_where(v_set_int(-1), p->x + a * p->pitch, p->x + b * p->pitch, p->vectors);
}

/* Factor the columns from `start` to `stop`, which are the panel's vector `x`. */
static int factor_vector(const panel *p, vreal *x, int64_t *swaps, int64_t n, int64_t start,
                         int64_t stop) {
    const int64_t pitch = p->pitch;
    vreal largest = v_zero();
    vint place = v_set_int(start);
#define NOTE(row, i) \
    place = (vint)v_select(v_abs(row) > largest, (vreal)v_set_int(i), (vreal)place), \
    largest = v_max(v_abs(row), largest)
    for (int64_t i = start; i < n; i++) NOTE(x[i * pitch], i);
    for (int64_t k = start; k < stop; k++) {
        const lane_int lane = k - start;
        swap_rows(p, k, swaps[k] = place[lane]);
        const vreal top = x[k * pitch];
        const real pivot = x[k * pitch][lane];
        if (!(pivot != 0 && fabs(pivot) < INFINITY)) return 0;
        const vint is_right = v_lane_numbers() > lane, is_here = v_lane_numbers() == lane;
        largest = v_zero(), place = v_set_int(k + 1);
        for (int64_t i = k + 1; i < n; i++) {
            /* Divided, so that equal rows cancel exactly. */
            const vreal old = x[i * pitch], factor = v_set(x[i * pitch][lane] / pivot);
            const vreal row = v_fma(-factor, top, old);
            x[i * pitch] = v_select(is_right, row, v_select(is_here, factor, old));
            NOTE(row, i);
        }
    }
    return 1;
}

static int lu_panel(const grt_problem *problem, const grt_systems *s, const factors *f, panel *p,
                    int64_t start, int64_t stop) {
    const int64_t n = problem->size;
    const real *matrix = s->matrix[0];
    p->is_unit = 1;
    if (problem->is_adjoint) turn_rows(p, matrix + start * n, n, stop - start, n, 0);
    else
        for (int64_t i = 0; i < n; i++)
            read_row(p->x + i * p->pitch, matrix + i * n + start, stop - start);
    for (int64_t i = 0; i < n; i++) p->rows[i] = f->lu + i * f->pitch;
    for (int64_t done = 0, ready; done < start; done = ready) {
        if ((ready = await_progress(f, done)) == FAILED) return 0;
        for (int64_t k = done; k < ready; k++) swap_rows(p, k, f->swaps[k]);
        eliminate(p, done, ready, done, n);
    }
    panel rest = *p;
    for (int64_t k = start; k < stop; k += V_LANES) {
        if (!factor_vector(p, rest.x, f->swaps, n, k, least(k + V_LANES, stop))) return 0;
        for (int64_t i = 0; i < n; i++) v_store(p->rows[i] + k, rest.x[i * p->pitch]);
        rest.x++;
        if (--rest.vectors) eliminate(&rest, k, k + V_LANES, k, n);
    }
    for (int64_t i = 0; i < n && stop == n; i++) f->order[i] = (p->rows[i] - f->lu) / f->pitch;
    return 1;
}

static int factor(const grt_problem *problem, const grt_systems *s, void *memory, int64_t index,
                  void *scratch) {
    const int64_t start = index * PANEL, stop = least(start + PANEL, problem->size);
    const factors f = factors_in(memory, problem);
    panel p = panel_in(scratch, problem->size, stop - start);
    const int is_sound = (has_lu(problem) ? lu_panel : cholesky_panel)(problem, s, &f, &p, start, stop);
    atomic_store_explicit(f.progress, is_sound ? stop : FAILED, memory_order_release);
    return is_sound;
}

/* ---- Solutions ---- */

/* Backward substitution is forward substitution with the rows and columns in the other order. */
static void substitute_back(panel p, int64_t n) {
    for (int64_t i = 0; 2 * i < n; i++) {
        real *upper = p.rows[i], *lower = p.rows[n - 1 - i];
        p.rows[i] = lower + (n - 1) * p.step, p.rows[n - 1 - i] = upper + (n - 1) * p.step;
    }
    p.x += (n - 1) * p.pitch, p.pitch = -p.pitch, p.step = -p.step, p.is_unit = 0;
    eliminate(&p, 0, n, 0, n);
}

/* An inverse's columns are left in the pivots' order, in which each starts with zeros to skip. */
static void solve(const grt_problem *problem, const grt_systems *s, void *memory, int64_t index,
                  void *scratch) {
    const int64_t n = problem->size, m = problem->columns;
    const int64_t start = index * PANEL, columns = least(PANEL, m - start);
    const int inverts = problem->operation == GRT_INVERSE, is_factored = has_lu(problem);
    const factors f = factors_in(memory, problem);
    panel p = panel_in(scratch, n, columns);
    p.is_unit = is_factored;
    if (!is_factored && problem->is_adjoint) p.step = n;
    if (inverts) memset(p.x, 0, n * p.pitch * sizeof(vreal));
    for (int64_t i = 0; i < n; i++) {
        const int64_t row = is_factored ? f.order[i] : i;
        p.rows[i] = is_factored ? f.lu + row * f.pitch : (real *)s->matrix[0] + i * (n / p.step);
        if (!inverts) read_row(p.x + i * p.pitch, (const real *)s->rhs[0] + row * m + start, columns);
    }
    for (int64_t j = 0; j < columns && inverts; j++) ((real *)(p.x + (start + j) * p.pitch))[j] = 1;
    if (is_factored || problem->is_lower) eliminate(&p, inverts ? start : 0, n, 0, n);
    if (is_factored || !problem->is_lower) substitute_back(p, n);
    for (int64_t i = 0; i < n; i++)
        write_row((real *)s->result[0] + i * m + start, p.x + i * p.pitch, columns);
}

static void finish(const grt_problem *p, const grt_systems *s, void *memory, int64_t index,
                   void *scratch) {
    const int64_t n = p->size, start = index * PANEL, stop = least(start + PANEL, n);
    const factors f = factors_in(memory, p);
    real *result = s->result[0], *row = scratch;
    if (p->operation == GRT_LU) {
        for (int64_t i = start; i < stop; i++) {
            memcpy(result + i * n, f.lu + f.order[i] * f.pitch, n * sizeof(real));
            store_index(p, s->second[0], i, f.order[i]);
        }
    } else if (p->operation == GRT_INVERSE) {
        for (int64_t i = start; i < stop; i++) {
            memcpy(row, result + i * n, n * sizeof(real));
            for (int64_t j = 0; j < n; j++) result[i * n + f.order[j]] = row[j];
        }
    } else if (index == 0) {
        determinant total = {1, 0};
        for (int64_t i = 0; i < n; i++)
            multiply_in(&total, (f.swaps[i] == i ? 1 : -1) * f.lu[f.order[i] * f.pitch + i]);
        store_determinant(p, total, result, s->second[0]);
    }
}

const grt_systems_table GRT_AT_LEVEL(grt_systems) = {
    V_LANES, side_by_side, factor_bytes, scratch_bytes, begin, factor, solve, finish,
};
