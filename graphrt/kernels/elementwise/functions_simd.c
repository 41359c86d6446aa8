/* The primitives that are vector functions of the computed dtype; see primitives_simd.c. */
#include "elementwise_simd.h"
#include "simd/hypot.h"
#include "simd/stored.h"
#include "vecmath_rare.h"

#define FUNCTIONS                                                                   \
    UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(sigmoid) UNARY(softplus)  \
    UNARY(erf) UNARY(erfc) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) \
    UNARY(atan) UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh)       \
    UNARY(atanh) BINARY(pow) BINARY(atan2) BINARY(mod) BINARY(floor_mod) BINARY(hypot)
#define UNARY(name) FUNCTION(name, v_##name(READ(a)))
#define BINARY(name) FUNCTION(name, v_##name(READ(a), READ(b)))
#define READ(operand) v_load_as(V_DTYPE, (const real *)operand + i, count - i)

#define FUNCTION(name, formula)                                                                 \
    static int name##_loop(void *out, const void *a, const void *b, const void *c, int count) { \
        for (int i = 0; i < count; i += V_LANES)                                                \
            v_store_as(V_DTYPE, (real *)out + i, formula, count - i);                           \
        return 0;                                                                               \
    }
FUNCTIONS
#undef FUNCTION

#define FUNCTION(name, formula) {#name V_BY_DTYPE("_float32", "_float64"), name##_loop},
static const grt_named_primitive all[] = {FUNCTIONS{NULL, NULL}};

const grt_primitive_table GRT_AT_LEVEL(grt_functions) = {all};
