/* The overlap test of non-maximum suppression, against many boxes at once. */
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
    int32_t index[GRT_BOX_GROUP];
} grt_box_group;

typedef struct {
    /* Whether the intersection over union of `box` and any of the first `count` boxes is above
     * `threshold`, which is not negative. */
    int (*overlaps)(grt_box box, const grt_box_group *groups, int64_t count, float threshold);
} grt_box_table;

GRT_DECLARE_TABLE(grt_box_table, grt_boxes)

#endif
