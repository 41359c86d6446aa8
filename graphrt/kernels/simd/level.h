/* Each source here is compiled once for each level, and exports one table of functions:
 *
 *   in x.h   GRT_DECLARE_TABLE(grt_x_table, grt_x)     gives grt_x_for(level)
 *   in x.c   const grt_x_table GRT_AT_LEVEL(grt_x) = {...};
 */
#ifndef GRT_LEVEL_H
#define GRT_LEVEL_H

#define GRT_JOIN_(name, level) name##_##level
#define GRT_JOIN(name, level) GRT_JOIN_(name, level)
#define GRT_AT_LEVEL(name) GRT_JOIN(name, GRT_LEVEL)

#if defined(__x86_64__)

#define GRT_DECLARE_TABLE(type, name)                                                   \
    extern const type name##_baseline, name##_avx2, name##_avx512;                      \
    static inline const type *name##_for(int level) {                                   \
        return level == 2 ? &name##_avx512 : level == 1 ? &name##_avx2 : &name##_baseline; \
    }

static inline int grt_best_level(void) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
    return 1 + (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"));
}

#else /* the baseline is the only level: NEON on Arm */

#define GRT_DECLARE_TABLE(type, name)  \
    extern const type name##_baseline; \
    static inline const type *name##_for(int level) { (void)level; return &name##_baseline; }

static inline int grt_best_level(void) { return 0; }

#endif
#endif
