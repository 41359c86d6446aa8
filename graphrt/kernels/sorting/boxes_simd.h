/* The overlaps of non-maximum suppression, against many boxes at once. */
#ifndef GRT_BOXES_H
#define GRT_BOXES_H

#include <stdint.h>

#include "simd/level.h"

enum { GRT_BOX_GROUP = 16 };

typedef struct {
    float top, left, bottom, right, area;
} grt_box;

/* Boxes side by side. Unused places hold zeros, which overlap nothing. */
typedef struct {
    float top[GRT_BOX_GROUP], left[GRT_BOX_GROUP], bottom[GRT_BOX_GROUP], right[GRT_BOX_GROUP];
    float area[GRT_BOX_GROUP];
    float score[GRT_BOX_GROUP], lowered[GRT_BOX_GROUP]; /* only where suppression is soft */
    int32_t index[GRT_BOX_GROUP];
} grt_box_group;

typedef struct {
    /* Whether the intersection over union of `box` and any of the first `count` boxes is above
     * `threshold`, which is not negative. */
    int (*overlaps)(grt_box box, const grt_box_group *groups, int64_t count, float threshold);
    /* Multiplies each lowered score in `count` groups by exp(scale * overlap with `box` ^ 2). */
    void (*lower)(grt_box box, grt_box_group *groups, int64_t count, float scale);
    /* The place of the box that is best by the lesser of its two scores, which `best` gets; of equals,
     * that with the least index. -1 if no lowered score is above `floor`. */
    int64_t (*find_best)(const grt_box_group *groups, int64_t count, float floor, float *best);
} grt_box_table;

GRT_DECLARE_TABLE(grt_box_table, grt_boxes)

#endif
