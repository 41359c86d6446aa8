#include "boxes_simd.h"

#include "simd/rows.h"

enum { GROUPS_A_CHECK = 4 }; /* looking at the lanes costs more than a comparison */

V_INLINE vfloat common_length(float start, float stop, const float *starts, const float *stops) {
    return v_max(v_min(v_set(stop), v_load(stops)) - v_max(v_set(start), v_load(starts)), v_zero());
}

#define EACH_VECTOR for (int i = 0; i < GRT_BOX_GROUP; i += V_LANES)

/* Intersection over union; NaN where neither has an area. */
V_INLINE vfloat overlap(grt_box box, const grt_box_group *group, int i) {
    const vfloat common = common_length(box.top, box.bottom, group->top + i, group->bottom + i) *
                          common_length(box.left, box.right, group->left + i, group->right + i);
    return common / (box.area + v_load(group->area + i) - common);
}

static int overlaps(grt_box box, const grt_box_group *groups, int64_t count, float threshold) {
    for (int64_t done = 0; done < count;) {
        vfloat most = v_zero();
        for (int n = 0; n < GROUPS_A_CHECK && done < count; n++, groups++, done += GRT_BOX_GROUP)
            EACH_VECTOR most = v_max(overlap(box, groups, i), most);
        if (v_any(most > threshold)) return 1;
    }
    return 0;
}

static void lower(grt_box box, grt_box_group *groups, int64_t count, float scale) {
    for (; count--; groups++) EACH_VECTOR {
        const vfloat share = v_max(overlap(box, groups, i), v_zero());
        v_store(groups->lowered + i, v_load(groups->lowered + i) * v_exp(scale * share * share));
    }
}

/* Lowering raises a negative score, but in TensorFlow that does not move its box forward. */
V_INLINE vfloat priority(const grt_box_group *group, int i, float floor) {
    const vfloat lowered = v_load(group->lowered + i);
    return v_select(lowered > floor, v_min(lowered, v_load(group->score + i)), v_set(-INFINITY));
}

static int64_t find_best(const grt_box_group *groups, int64_t count, float floor, float *best) {
    vfloat peaks = v_set(-INFINITY);
    for (int64_t g = 0; g < count; g++) EACH_VECTOR peaks = v_max(priority(groups + g, i, floor), peaks);
    const float peak = *best = v_largest(peaks);
    int64_t place = -1, least = INT64_MAX;
    for (int64_t g = 0; g < count && peak > -INFINITY; g++) EACH_VECTOR {
        const vint is_best = priority(groups + g, i, floor) == peak;
        if (!v_any(is_best)) continue;
        for (int lane = 0; lane < V_LANES; lane++)
            if (is_best[lane] && groups[g].index[i + lane] < least)
                least = groups[g].index[i + lane], place = g * GRT_BOX_GROUP + i + lane;
    }
    return place;
}

const grt_box_table GRT_AT_LEVEL(grt_boxes) = {overlaps, lower, find_best};
