/* What follows from the pivots of an LU factorization. */
#ifndef GRT_SYSTEMS_RESULTS_H
#define GRT_SYSTEMS_RESULTS_H

#include <math.h>

#include "simd/lanes.h"
#include "systems_simd.h"

/* fraction * 2^exponent, so that no part of a product leaves the range. */
typedef struct {
    double fraction;
    int exponent;
} determinant;

V_INLINE void multiply_in(determinant *total, double pivot) {
    double product = total->fraction * pivot;
    if (!(fabs(product) > 0x1p-900 && fabs(product) < 0x1p900)) {
        int mine, other;
        product = frexp(total->fraction, &mine) * frexp(pivot, &other);
        total->exponent += mine + other;
    }
    total->fraction = product;
}

static void store_determinant(const grt_problem *p, determinant total, real *result, real *second) {
    if (p->operation == GRT_DETERMINANT) {
        *result = total.exponent ? ldexp(total.fraction, total.exponent) : total.fraction;
    } else {
        *result = copysign(1, total.fraction);
        *second = log(fabs(total.fraction)) + total.exponent * M_LN2;
    }
}

V_INLINE void store_index(const grt_problem *p, void *order, int64_t place, int64_t row) {
    if (p->index_bytes == 4) ((int32_t *)order)[place] = row;
    else ((int64_t *)order)[place] = row;
}

#endif
