/* Copies of bytes between strided layouts. All strides and offsets are in bytes, and may be zero
 * or negative on the side that is read. Source and target never overlap. */
#ifndef GRT_COPY_H
#define GRT_COPY_H

#include <stdint.h>

#include "simd/level.h"

enum { GRT_COPY_AXES = 16 };

typedef struct {
    int64_t count, source_step, target_step;
} grt_axis;

/* For each position on the axes, `unit` bytes move. */
typedef struct {
    int64_t unit;
    int rank;
    grt_axis axes[GRT_COPY_AXES];
} grt_copy;

/* Merges axes that continue one another or the unit, and drops those of size 1. */
static inline void grt_copy_simplify(grt_copy *copy) {
    int rank = 0;
    for (int i = 0; i < copy->rank; i++) {
        grt_axis axis = copy->axes[i];
        if (axis.count == 1) continue;
        if (rank && copy->axes[rank - 1].source_step == axis.count * axis.source_step &&
            copy->axes[rank - 1].target_step == axis.count * axis.target_step)
            axis.count *= copy->axes[--rank].count;
        copy->axes[rank++] = axis;
    }
    if (rank && copy->axes[rank - 1].source_step == copy->unit &&
        copy->axes[rank - 1].target_step == copy->unit)
        copy->unit *= copy->axes[--rank].count;
    copy->rank = rank;
}

typedef struct {
    /* Part `part` of `parts` of a simplified copy that is not empty. */
    void (*copy)(const grt_copy *copy, const char *source, char *target, int64_t part,
                 int64_t parts);
    /* For each row, the `unit` bytes at each of `count` offsets, written one after another. */
    void (*gather)(const char *source, char *target, int64_t unit, const int64_t *offsets,
                   int64_t count, grt_axis rows);
} grt_copy_table;

GRT_DECLARE_TABLE(grt_copy_table, grt_copying)

#endif
