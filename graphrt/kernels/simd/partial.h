/* Loops that end in part of a vector, and other small tools of the product kernels. */
#ifndef GRT_PARTIAL_H
#define GRT_PARTIAL_H

#include "finish.h"
#include "vec.h"

#define UNROLLED _Pragma("GCC unroll 16")

/* sum + a * b, in the register that `sum` is in. Given the choice, the compiler shuffles a tile's
 * sums around, interleaves the steps of an unrolled loop, and runs out of registers. */
V_INLINE vfloat v_accumulate(vfloat sum, vfloat a, vfloat b) {
#if defined(V_AVX2) || defined(V_AVX512)
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return v_fma(a, b, sum);
#endif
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

/* The early steps of `finish`, for up to `count` sums at `offset` in the output, from `column` on. */
V_INLINE vfloat v_finish_early(vfloat sum, const grt_finish *finish, int64_t offset, int64_t column,
                               int64_t count) {
    if (finish->bias) sum += v_load_up_to(finish->bias + column, count);
    if (finish->before) sum += v_load_up_to(finish->before + offset, count);
    return v_min(v_set(finish->high), v_max(v_set(finish->low), sum));
}

#endif
