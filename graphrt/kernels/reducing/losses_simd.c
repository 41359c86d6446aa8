/* See losses_simd.h. */
#include "losses_simd.h"

#include "simd/partial.h"
#include "simd/vecmath.h"

enum { BLOCK = 64 * V_LANES }; /* so many terms are summed in floats, and such sums in a double */

typedef struct {
    float greatest, log_sum;
} normalizer;

V_INLINE vfloat v_first(vfloat v, int64_t count, float others) {
    return count >= V_LANES ? v : v_select(v_lane_numbers() < (int32_t)count, v, v_set(others));
}

/* Write the softmax. Its logarithm is (logit - greatest) - log_sum. */
V_INLINE normalizer softmax(const float *logits, int64_t count, float *out) {
    vfloat top = v_set(-INFINITY);
    for (int64_t i = 0; i < count; i += V_LANES)
        top = v_max(v_first(v_load_up_to(logits + i, count - i), count - i, -INFINITY), top);
    UNROLLED for (int step = V_LANES / 2; step; step /= 2)
        top = v_max(top, v_swap_lanes(top, step));
    double total = 0;
    for (int64_t start = 0; start < count; start += BLOCK) {
        vfloat sum = v_zero();
        for (int64_t i = start; i < least(start + BLOCK, count); i += V_LANES) {
            const vfloat power = v_exp(v_load_up_to(logits + i, count - i) - top);
            v_store_up_to(out + i, power, count - i);
            sum += v_first(power, count - i, 0);
        }
        total += v_sum(sum);
    }
    for (int64_t i = 0; i < count; i += V_LANES)
        v_store_up_to(out + i, v_load_up_to(out + i, count - i) / (float)total, count - i);
    return (normalizer){top[0], logf(total)};
}

static float dense(const float *logits, const float *labels, int64_t count, float *grad) {
    const normalizer n = softmax(logits, count, grad);
    double loss = 0;
    for (int64_t start = 0; start < count; start += BLOCK) {
        vfloat sum = v_zero();
        for (int64_t i = start; i < least(start + BLOCK, count); i += V_LANES) {
            const vfloat label = v_load_up_to(labels + i, count - i);
            const vfloat surprise = n.log_sum - (v_load_up_to(logits + i, count - i) - n.greatest);
            sum += v_first(label * surprise, count - i, 0);
            v_store_up_to(grad + i, v_load_up_to(grad + i, count - i) - label, count - i);
        }
        loss += v_sum(sum);
    }
    return loss;
}

static float sparse(const float *logits, int64_t label, int64_t count, float *grad) {
    const normalizer n = softmax(logits, count, grad);
    grad[label] -= 1;
    return n.log_sum - (logits[label] - n.greatest);
}

static double sum_squares(const float *x, int64_t count) {
    double total = 0;
    for (int64_t start = 0; start < count; start += BLOCK) {
        vfloat sum = v_zero();
        for (int64_t i = start; i < least(start + BLOCK, count); i += V_LANES) {
            const vfloat value = v_load_up_to(x + i, count - i);
            sum += value * value;
        }
        total += v_sum(sum);
    }
    return total;
}

const grt_losses_table GRT_AT_LEVEL(grt_losses) = {dense, sparse, sum_squares};
