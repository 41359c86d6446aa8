/* The magnitude of a complex number. */
#ifndef GRT_HYPOT_H
#define GRT_HYPOT_H

#include "vec.h"

/* Between these, squares neither overflow nor lose digits. */
#define HYPOT_LARGE V_BY_DTYPE(0x1p60f, 0x1p500)
#define HYPOT_SMALL V_BY_DTYPE(0x1p-48f, 0x1p-480)

V_INLINE vreal v_plain_hypot(vreal a, vreal b) { return v_sqrt(v_fma(a, a, b * b)); }

/* sqrt(a * a + b * b), with no overflow or underflow on the way. An infinity prevails over NaN. */
V_INLINE vreal v_hypot(vreal a, vreal b) {
    const real far = V_BY_DTYPE(0x1p90f, 0x1p600), infinity = __builtin_inf();
    const vreal most = v_max(v_abs(a), v_abs(b));
    const vint is_large = ~(most < HYPOT_LARGE), is_small = (most < HYPOT_SMALL) & (most > 0);
    if (__builtin_expect(!v_any(is_large | is_small), 1)) return v_plain_hypot(a, b);
    const vreal scale =
        v_select(is_large, v_set(1 / far), v_select(is_small, v_set(far), v_set(1)));
    const vreal found = v_plain_hypot(a * scale, b * scale) / scale;
    return v_select((v_abs(a) == infinity) | (v_abs(b) == infinity), v_set(infinity), found);
}

/* For a loop that takes plain magnitudes, and only at its end asks whether it should have.
 * `least` starts at 1, and follows the numbers that are not 0: one step below that is a NaN. */
V_INLINE vreal v_follow_least(vreal least, vreal a, vreal b) {
    return v_min((vreal)((vuint)v_max(v_abs(a), v_abs(b)) - 1), least);
}

V_INLINE int v_were_plain(vreal least, vreal sum_of_magnitudes) {
    return !v_any((least < HYPOT_SMALL) | ~(sum_of_magnitudes < HYPOT_LARGE));
}

#endif
