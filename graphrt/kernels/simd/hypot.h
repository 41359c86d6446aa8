/* The magnitude of a complex number. */
#ifndef GRT_HYPOT_H
#define GRT_HYPOT_H

#include "vec.h"

/* sqrt(a * a + b * b), with no overflow or underflow on the way. An infinity prevails over NaN. */
V_INLINE vreal v_hypot(vreal a, vreal b) {
    const real large = V_BY_DTYPE(0x1p60f, 0x1p500), small = V_BY_DTYPE(0x1p-48f, 0x1p-480);
    const real far = V_BY_DTYPE(0x1p90f, 0x1p600), infinity = __builtin_inf();
    const vreal most = v_max(v_abs(a), v_abs(b));
    const vint is_large = ~(most < large), is_small = (most < small) & (most > 0);
    if (__builtin_expect(!v_any(is_large | is_small), 1)) return v_sqrt(v_fma(a, a, b * b));
    const vreal scale = v_select(is_large, v_set(1 / far), v_select(is_small, v_set(far), v_set(1)));
    const vreal x = a * scale, y = b * scale, found = v_sqrt(v_fma(x, x, y * y)) / scale;
    return v_select((v_abs(a) == infinity) | (v_abs(b) == infinity), v_set(infinity), found);
}

#endif
