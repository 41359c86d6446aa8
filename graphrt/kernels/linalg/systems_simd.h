/* Factorizations of square matrices, and what is solved with them. All matrices are row-major. */
#ifndef GRT_SYSTEMS_H
#define GRT_SYSTEMS_H

#include <stdint.h>

#include "simd/level.h"

enum {
    GRT_CHOLESKY, GRT_LU, GRT_DETERMINANT, GRT_LOG_DETERMINANT,
    GRT_INVERSE, GRT_SOLVE, GRT_TRIANGULAR_SOLVE,
};
enum { GRT_MOST_LANES = 16, GRT_PANEL_BYTES = 256 };

/* What the systems of a batch have in common. */
typedef struct {
    int operation;
    int is_adjoint;
    int is_lower;    /* of a triangular matrix, once it is adjoined */
    int index_bytes; /* of an LU's order of rows */
    int64_t size;    /* at least 1 */
    int64_t columns; /* of the solution, or 0 */
} grt_problem;

/* The tensors of up to a vector of systems. `second` is the order of rows, or the logarithm. */
typedef struct {
    const void *matrix[GRT_MOST_LANES], *rhs[GRT_MOST_LANES];
    void *result[GRT_MOST_LANES], *second[GRT_MOST_LANES];
} grt_systems;

/* Those that return an int give 0 if a pivot is not finite, is zero, or (Cholesky) is negative. */
typedef struct {
    int lanes;
    /* Everything, for `count` systems. Scratch has a vector for each element of a matrix, of a
     * solution, and of one more column. */
    int (*side_by_side)(const grt_problem *, const grt_systems *, int count, void *scratch);

    /* The rest take the first system, in steps that share `factors` and may run on any thread. */
    int64_t (*factor_bytes)(const grt_problem *);
    int64_t (*scratch_bytes)(const grt_problem *);
    void (*begin)(void *factors);
    /* A panel of columns. It waits for those before it, which must have been started. */
    int (*factor)(const grt_problem *, const grt_systems *, void *factors, int64_t panel, void *scratch);
    /* A panel of the solution, once all are factored. */
    void (*solve)(const grt_problem *, const grt_systems *, void *factors, int64_t panel, void *scratch);
    /* As many rows as a panel has columns, once all are solved. */
    void (*finish)(const grt_problem *, const grt_systems *, void *factors, int64_t panel, void *scratch);
} grt_systems_table;

GRT_DECLARE_TABLES(grt_systems_table, grt_systems)

#endif
