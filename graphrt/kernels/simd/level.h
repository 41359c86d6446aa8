/* Each *_simd.c is compiled once for each level, and exports one table of functions:
 *
 *   in x.h   GRT_DECLARE_TABLE(grt_x_table, grt_x)     gives grt_x_for(level)
 *   in x.c   const grt_x_table GRT_AT_LEVEL(grt_x) = {...};
 *
 * One that is listed as `# simd: x.c (float32 float64)` is compiled for each computed dtype too:
 *
 *   in x.h   GRT_DECLARE_TABLES(grt_x_table, grt_x)    gives grt_x_for(level, stored dtype)
 */
#ifndef GRT_LEVEL_H
#define GRT_LEVEL_H

#include "dtypes.h"

#define GRT_JOIN_(name, level) name##_##level
#define GRT_JOIN(name, level) GRT_JOIN_(name, level)
#define GRT_AT_LEVEL(name) GRT_JOIN(GRT_JOIN(name, GRT_COMPUTED), GRT_LEVEL)

#if defined(__x86_64__)

#include <cpuid.h>

#define GRT_DECLARE_LEVELS(type, name) extern const type name##_baseline, name##_avx2, name##_avx512;
#define GRT_TABLE_AT(name, level) \
    (level == 2 ? &name##_avx512 : level == 1 ? &name##_avx2 : &name##_baseline)

static inline int grt_best_level(void) {
    unsigned eax, ebx, ecx, edx; /* Clang's builtin does not know of F16C before version 19 */
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx & bit_F16C)) return 0;
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
    return 1 + (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"));
}

#else /* the baseline is the only level: NEON on Arm */

#define GRT_DECLARE_LEVELS(type, name) extern const type name##_baseline;
#define GRT_TABLE_AT(name, level) ((void)level, &name##_baseline)

static inline int grt_best_level(void) { return 0; }

#endif

#define GRT_DECLARE_TABLE(type, name)        \
    GRT_DECLARE_LEVELS(type, name##_float32) \
    static inline const type *name##_for(int level) { return GRT_TABLE_AT(name##_float32, level); }

#define GRT_DECLARE_TABLES(type, name)                                       \
    GRT_DECLARE_LEVELS(type, name##_float32)                                 \
    GRT_DECLARE_LEVELS(type, name##_float64)                                 \
    static inline const type *name##_for(int level, int stored) {            \
        return stored == GRT_FLOAT64 ? GRT_TABLE_AT(name##_float64, level)   \
                                     : GRT_TABLE_AT(name##_float32, level);  \
    }

#endif
