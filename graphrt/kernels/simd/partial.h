/* Loops that end in part of a vector, and other small tools of the product kernels. */
#ifndef GRT_PARTIAL_H
#define GRT_PARTIAL_H

#include "epilogue.h"
#include "vec.h"

#define UNROLLED _Pragma("GCC unroll 16")

/* Hide from the compiler how a counter or pointer came about, or what memory holds. It would
 * otherwise work out every address of an unrolled loop ahead, in more registers than there are. */
#define KEEP(x) ({ __asm__("" : "+r"(x)); })
#define FORGET_MEMORY() __asm__ volatile("" ::: "memory")

/* For a function that holds a tile in registers. By default GCC allocates them loop by loop, and
 * then moves and spills the sums between loops. */
#if defined(__clang__)
#define TILE_FUNCTION static __attribute__((noinline))
#else
#define TILE_FUNCTION static __attribute__((noinline, optimize("ira-region=one")))
#endif

/* sum + a * b, in place and in order. Given the choice, the compiler interleaves the steps of an
 * unrolled loop, and runs out of registers. */
V_INLINE vfloat v_accumulate(vfloat sum, vfloat a, vfloat b) {
#if defined(V_AVX2) || defined(V_AVX512)
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#else
    sum = v_fma(a, b, sum);
#if defined(V_NEON)
    __asm__ volatile("" : "+w"(sum));
#elif defined(__x86_64__) && !defined(GRT_WIDE)
    __asm__ volatile("" : "+x"(sum));
#endif
#endif
    return sum;
}

V_INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
V_INLINE int64_t parts_of(int64_t count, int64_t size) { return (count + size - 1) / size; }
V_INLINE int64_t whole_vectors(int64_t count) { return parts_of(count, V_LANES) * V_LANES; }

/* The first `count` lanes, or a whole vector if there are that many. */
V_INLINE vfloat v_load_up_to(const float *p, int64_t count) {
    return count >= V_LANES ? v_load(p) : v_load_first(p, count);
}

V_INLINE void v_store_up_to(float *p, vfloat v, int64_t count) {
    if (count >= V_LANES) v_store(p, v);
    else v_store_first(p, v, count);
}

V_INLINE vfloat v_slope(vfloat x, vfloat slopes) { return v_select(x < 0, x * slopes, x); }

/* The early steps of `epilogue`, for up to `count` sums at `offset` in the output, in `column`. */
V_INLINE vfloat v_epilogue_early(vfloat sum, const grt_epilogue *epilogue, int64_t offset, int64_t column,
                               int64_t count) {
    if (epilogue->bias) sum += v_load_up_to(epilogue->bias + column, count);
    if (epilogue->before) sum += v_load_up_to(epilogue->before + offset, count);
    return v_min(v_set(epilogue->high), v_max(v_set(epilogue->low), sum));
}

#endif
