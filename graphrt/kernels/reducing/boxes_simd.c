#include "boxes_simd.h"

#include "simd/vec.h"

enum { GROUPS_A_CHECK = 4 }; /* looking at the lanes costs more than a comparison */

V_INLINE vfloat common_length(float start, float stop, const float *starts, const float *stops) {
    return v_max(v_min(v_set(stop), v_load(stops)) - v_max(v_set(start), v_load(starts)), v_zero());
}

static int overlaps(grt_box box, const grt_box_group *groups, int64_t count, float threshold) {
    for (int64_t done = 0; done < count;) {
        vfloat most = v_zero();
        for (int n = 0; n < GROUPS_A_CHECK && done < count; n++, groups++, done += GRT_BOX_GROUP) {
            for (int i = 0; i < GRT_BOX_GROUP; i += V_LANES) {
                vfloat common =
                    common_length(box.top, box.bottom, groups->top + i, groups->bottom + i) *
                    common_length(box.left, box.right, groups->left + i, groups->right + i);
                most = v_max(common / (box.area + v_load(groups->area + i) - common), most);
            }
        }
        if (v_sum(v_select(most > threshold, v_set(1), v_zero())) > 0) return 1;
    }
    return 0;
}

const grt_box_table GRT_AT_LEVEL(grt_boxes) = {overlaps};
