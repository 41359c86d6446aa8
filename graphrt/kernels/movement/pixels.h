/* Rearranges pixels of a few channels, each a constant `size` bytes. */
#ifndef GRT_PIXELS_H
#define GRT_PIXELS_H

#include "simd/vec.h"

/* Planes become pixels of `n` channels, and the reverse. The compiler makes shuffles of both. */
V_INLINE void interleave(const char *restrict source, char *restrict target, int64_t count,
                         int64_t plane, int n, int64_t size) {
    for (int64_t i = 0; i < count; i++)
        for (int k = 0; k < n; k++)
            memcpy(target + (i * n + k) * size, source + k * plane + i * size, size);
}

V_INLINE void deinterleave(const char *restrict source, char *restrict target, int64_t count,
                           int64_t plane, int n, int64_t size) {
#pragma GCC ivdep
    for (int64_t i = 0; i < count; i++)
        for (int k = 0; k < n; k++)
            memcpy(target + k * plane + i * size, source + (i * n + k) * size, size);
}

/* Pixels of three channels, as when RGB becomes BGR. `source` is at the first one's last. */
V_INLINE void flip_channels(const char *restrict source, char *restrict target, int64_t count,
                            int64_t size) {
    for (int64_t i = 0; i < count; i++)
        for (int k = 0; k < 3; k++)
            memcpy(target + (i * 3 + k) * size, source + (i * 3 - k) * size, size);
}

#endif
