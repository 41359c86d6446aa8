/* Loops that end in part of a vector, and other small tools of the product kernels. */
#ifndef GRT_PARTIAL_H
#define GRT_PARTIAL_H

#include "epilogue.h"
#include "stored.h"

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
V_INLINE vreal v_accumulate(vreal sum, vreal a, vreal b) {
#if defined(V_AVX2) || defined(V_AVX512)
    __asm__ volatile("vfmadd231p" V_BY_DTYPE("s", "d") " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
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
V_INLINE vreal v_load_up_to(const real *p, int64_t count) { return v_load_as(V_DTYPE, p, count); }
V_INLINE void v_store_up_to(real *p, vreal v, int64_t count) { v_store_as(V_DTYPE, p, v, count); }

/* The same, from element `index` of a stored array on. */
V_INLINE vreal v_load_at(int dtype, const void *data, int64_t index, int64_t count) {
    return v_load_as(dtype, grt_element(dtype, data, index), count);
}

V_INLINE vreal v_slope(vreal x, vreal slopes) { return v_select(x < 0, x * slopes, x); }

/* The early steps of `epilogue`, for up to `count` sums at `offset` in the output, in `column`.
 * `dtype` is the epilogue's, as a constant. */
V_INLINE vreal v_epilogue_early(int dtype, vreal sum, const grt_epilogue *epilogue, int64_t offset,
                                int64_t column, int64_t count) {
    if (epilogue->bias)
        sum = v_round_as(dtype, sum) + v_load_at(V_DTYPE, epilogue->bias, column, count);
    if (epilogue->before)
        sum = v_round_as(dtype, sum) + v_load_at(dtype, epilogue->before, offset, count);
    return v_min(v_set(epilogue->high), v_max(v_set(epilogue->low), sum));
}

#endif
