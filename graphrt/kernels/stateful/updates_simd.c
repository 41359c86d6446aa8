/* Each rule rounds as its reference in ops/stateful/training.py does. See updates_simd.h. */
#include "updates_simd.h"

#include "simd/partial.h"

/* Advances `x`, which is a variable and then its slots. */
typedef void rule(vfloat *x, vfloat grad, const float *settings, int option);

V_INLINE vfloat decayed(vfloat average, vfloat sample, float decay) {
    return average + (sample - average) * (1 - decay);
}

V_INLINE void descent(vfloat *x, vfloat grad, const float *settings, int option) {
    x[0] -= grad * settings[0];
}

V_INLINE void momentum(vfloat *x, vfloat grad, const float *settings, int is_nesterov) {
    const float rate = settings[0], kept = settings[1];
    x[1] = x[1] * kept + grad;
    x[0] -= is_nesterov ? grad * rate + x[1] * kept * rate : x[1] * rate;
}

V_INLINE void keras_momentum(vfloat *x, vfloat grad, const float *settings, int is_nesterov) {
    const float rate = settings[0], kept = settings[1];
    x[1] = x[1] * kept - grad * rate;
    x[0] += is_nesterov ? x[1] * kept - grad * rate : x[1];
}

V_INLINE void adam(vfloat *x, vfloat grad, const float *settings, int is_nesterov) {
    const float rate = settings[2] * __builtin_sqrtf(1 - settings[1]) / (1 - settings[0]);
    const float beta1 = settings[3], beta2 = settings[4], epsilon = settings[5];
    x[1] = decayed(x[1], grad, beta1), x[2] = decayed(x[2], grad * grad, beta2);
    const vfloat direction = is_nesterov ? grad * (1 - beta1) + beta1 * x[1] : x[1];
    x[0] -= direction * rate / (v_sqrt(x[2]) + epsilon);
}

V_INLINE void rms_prop(vfloat *x, vfloat grad, const float *settings, int option) {
    const float rate = settings[0], rho = settings[1], kept = settings[2], epsilon = settings[3];
    x[1] = decayed(x[1], grad * grad, rho);
    x[2] = x[2] * kept + grad * rate / v_sqrt(x[1] + epsilon);
    x[0] -= x[2];
}

V_INLINE void adagrad(vfloat *x, vfloat grad, const float *settings, int updates_slots) {
    const float rate = settings[0], epsilon = settings[1];
    if (updates_slots) x[1] += grad * grad;
    x[0] -= grad * rate / (v_sqrt(x[1]) + epsilon);
}

V_INLINE void step_vector(rule advance, int count, const grt_update *u, int64_t at, int64_t lanes) {
    vfloat x[GRT_MOST_VARIABLES];
    UNROLLED for (int i = 0; i < count; i++) x[i] = v_load_up_to(u->variables[i] + at, lanes);
    advance(x, v_load_up_to(u->grad + at, lanes), u->settings, u->option);
    UNROLLED for (int i = 0; i < count; i++) v_store_up_to(u->variables[i] + at, x[i], lanes);
}

V_INLINE void step_by(rule advance, int count, grt_update u, int64_t at, int64_t stop) {
    for (; at + V_LANES <= stop; at += V_LANES) step_vector(advance, count, &u, at, V_LANES);
    if (at < stop) step_vector(advance, count, &u, at, stop - at);
}

static void step(const grt_update *u, int64_t start, int64_t stop) {
    switch (u->rule) {
    case GRT_DESCENT: step_by(descent, 1, *u, start, stop); break;
    case GRT_MOMENTUM: step_by(momentum, 2, *u, start, stop); break;
    case GRT_KERAS_MOMENTUM: step_by(keras_momentum, 2, *u, start, stop); break;
    case GRT_ADAM: step_by(adam, 3, *u, start, stop); break;
    case GRT_RMS_PROP: step_by(rms_prop, 3, *u, start, stop); break;
    case GRT_ADAGRAD: step_by(adagrad, 2, *u, start, stop); break;
    }
}

const grt_updates_table GRT_AT_LEVEL(grt_updates) = {step};
