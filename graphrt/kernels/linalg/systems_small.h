/* Small systems side by side, one in each lane. `a` is [n, n] and `x` is [n, m], in vectors. */
#ifndef GRT_SYSTEMS_SMALL_H
#define GRT_SYSTEMS_SMALL_H

#include "systems_results.h"

V_INLINE void read_lanes(vreal *to, const void *const *from, int lanes, int count) {
    if (lanes > 1) return to_lanes(to, 1, from, lanes, count);
    for (int i = 0; i < count; i++) to[i] = v_set(((const real *)from[0])[i]);
}

V_INLINE void write_lanes(void *const *to, int lanes, const vreal *from, int count) {
    if (lanes > 1) return from_lanes(to, lanes, from, 1, count);
    for (int i = 0; i < count; i++) ((real *)to[0])[i] = from[i][0], KEEP(from);
}

V_INLINE vint is_positive(vreal x) { return (x > 0) & (x < (real)INFINITY); }

V_INLINE void swap_where(vint mask, vreal *restrict a, vreal *restrict b, int count) {
    for (int j = 0; j < count; j++) {
        const vreal first = a[j], second = b[j];
        a[j] = v_select(mask, second, first), b[j] = v_select(mask, first, second);
    }
}

V_INLINE void subtract_multiple(vreal *restrict row, vreal factor, const vreal *restrict other,
                                int count) {
    for (int j = 0; j < count; j++) row[j] = v_fma(-factor, other[j], row[j]);
}

static int cholesky_in_lanes(vreal *a, int n) {
    vint is_sound = v_set_int(-1);
    for (int k = 0; k < n; k++) {
        vreal *top = a + k * n;
        for (int i = k; i < n; i++) {
            vreal *row = a + i * n, rest = row[k];
            for (int j = 0; j < k; j++) rest = v_fma(-row[j], top[j], rest);
            if (i == k) is_sound &= is_positive(rest), top[k] = v_sqrt(rest);
            else row[k] = rest / top[k], top[i] = v_zero();
        }
    }
    return !v_any(~is_sound);
}

/* The rows of `x` are swapped with those of `a`. `is_odd` is whether the swaps were. */
V_INLINE int lu_in_lanes(vreal *a, int n, vreal *x, int m, vint *is_odd) {
    vint is_sound = v_set_int(-1);
    for (int k = 0; k < n; k++) {
        vreal *top = a + k * n, largest = v_abs(top[k]), place = v_set(k);
        for (int i = k + 1; i < n; i++) {
            const vreal size = v_abs(a[i * n + k]);
            place = v_select(size > largest, v_set(i), place), largest = v_max(size, largest);
        }
        is_sound &= is_positive(largest);
        for (int i = k + 1; i < n; i++) {
            const vint swaps = place == (real)i;
            if (!v_any(swaps)) continue;
            swap_where(swaps, top, a + i * n, n), swap_where(swaps, x + k * m, x + i * m, m);
            *is_odd ^= swaps;
        }
        for (int i = k + 1; i < n; i++) {
            vreal *row = a + i * n;
            subtract_multiple(row + k + 1, row[k] /= top[k], top + k + 1, n - k - 1);
        }
    }
    return !v_any(~is_sound);
}

V_INLINE void substitute_in_lanes(const vreal *a, int n, vreal *x, int m, int is_lower, int is_unit) {
    for (int done = 0; done < n; done++) {
        const int i = is_lower ? done : n - 1 - done, first = is_lower ? 0 : i + 1;
        for (int j = 0; j < m; j++) {
            vreal rest = x[i * m + j];
            for (int k = first; k < first + done; k++) rest = v_fma(-a[i * n + k], x[k * m + j], rest);
            x[i * m + j] = is_unit ? rest : rest / a[i * n + i];
        }
    }
}

V_INLINE void read_matrices(const grt_problem *p, const grt_systems *s, int count, vreal *a, int n) {
    read_lanes(a, s->matrix, count, n * n);
    for (int i = 0; i < (p->is_adjoint ? n : 0); i++)
        for (int j = 0; j < i; j++) swap_where(v_set_int(-1), a + i * n + j, a + j * n + i, 1);
}

/* An inverse, or a solution. */
V_INLINE int solve_in_lanes(const grt_problem *p, const grt_systems *s, int count, int operation,
                            vreal *restrict a, int n, vreal *restrict x, int m) {
    vint is_odd = {0};
    read_matrices(p, s, count, a, n);
    if (operation != GRT_INVERSE) read_lanes(x, s->rhs, count, n * m);
    for (int i = 0; i < (operation == GRT_INVERSE ? n : 0); i++)
        for (int j = 0; j < n; j++) x[i * n + j] = v_set(i == j);
    if (operation != GRT_TRIANGULAR_SOLVE) {
        if (!lu_in_lanes(a, n, x, m, &is_odd)) return 0;
        substitute_in_lanes(a, n, x, m, 1, 1);
    }
    substitute_in_lanes(a, n, x, m, operation == GRT_TRIANGULAR_SOLVE && p->is_lower, 0);
    write_lanes(s->result, count, x, n * m);
    return 1;
}

static int factor_in_lanes(const grt_problem *p, const grt_systems *s, int count, vreal *a, int n) {
    vreal *order = a + n * n;
    vint is_odd = {0};
    read_lanes(a, s->matrix, count, n * n);
    for (int i = 0; i < n; i++) order[i] = v_set(i);
    if (!(p->operation == GRT_CHOLESKY ? cholesky_in_lanes(a, n) : lu_in_lanes(a, n, order, 1, &is_odd)))
        return 0;
    if (p->operation <= GRT_LU) write_lanes(s->result, count, a, n * n);
    for (int lane = 0; lane < count && p->operation != GRT_CHOLESKY; lane++) {
        if (p->operation == GRT_LU) {
            for (int i = 0; i < n; i++) store_index(p, s->second[lane], i, order[i][lane]);
            continue;
        }
        determinant total = {1 + 2 * is_odd[lane], 0};
        for (int i = 0; i < n; i++) multiply_in(&total, a[i * n + i][lane]);
        store_determinant(p, total, s->result[lane], s->second[lane]);
    }
    return 1;
}

static int side_by_side(const grt_problem *p, const grt_systems *s, int count, void *scratch) {
    const int n = p->size;
    vreal *a = scratch;
    if (p->operation < GRT_INVERSE) return factor_in_lanes(p, s, count, a, n);
    /* The commonest inverses stay in registers. */
#define INVERT(n)                                                     \
    if (p->operation == GRT_INVERSE && p->size == n) {                \
        vreal a[n * n], x[n * n];                                     \
        return solve_in_lanes(p, s, count, GRT_INVERSE, a, n, x, n);  \
    }
    INVERT(2) INVERT(3)
    return solve_in_lanes(p, s, count, p->operation, a, n, a + n * n, p->columns);
}

#endif
