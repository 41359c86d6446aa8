/* The loops that elementwise programs call, named "<operation>_<dtype>".
 *
 * The dtype is that of the first operand, or for "select" of the choices. functions_simd.c has
 * the transcendental ones. See grt_primitive for the contract.
 */
#include <math.h>

#include "elementwise_simd.h"
#include "float8.h"
#include "simd/vec.h"

typedef float float32;
typedef double float64;
typedef int8_t int8;
typedef int16_t int16;
typedef int32_t int32;
typedef int64_t int64;
typedef uint8_t uint8, truth, float8_e5m2, float8_e4m3fn;
typedef uint16_t uint16;
typedef uint32_t uint32;
typedef uint64_t uint64;
typedef struct { float real, imag; } complex64;
typedef struct { double real, imag; } complex128;

#define PARAMETERS void *out, const void *p, const void *q, const void *r, int count

/* Each formula sees the operands as `a`, `b` and `c`. Unused ones are never loaded. */
#define a (((const A *)p)[i])
#define b (((const B *)q)[i])
#define c (((const B *)r)[i])

/* The compiler vectorizes these where it can. */
#define DEFINE_LOOP(name, Out, First, Other, is_undefined, formula)                     \
    static int name(PARAMETERS) {                                                       \
        typedef First A;                                                                \
        typedef Other B __attribute__((unused));                                        \
        int undefined = 0;                                                              \
        for (int i = 0; i < count; i++) undefined |= is_undefined;                      \
        if (undefined) return 1;                                                        \
        _Pragma("GCC ivdep") for (int i = 0; i < count; i++) ((Out *)out)[i] = formula; \
        return 0;                                                                       \
    }

#define MAP(name, T, formula) LOOP(name##_##T, T, T, T, 0, formula)
#define TEST(name, T, formula) LOOP(name##_##T, truth, T, T, 0, formula)
#define PARTIAL(name, T, is_undefined, formula) LOOP(name##_##T, T, T, T, is_undefined, formula)
#define CAST(From, To) LOOP(to_##To##_##From, To, From, From, 0, (To)a)
/* C leaves NaN and floats out of range undefined. They give the least integer, as x86 does. */
#define TRUNCATE(From, f, To, least) \
    LOOP(to_##To##_##From, To, From, From, 0, fabs##f(a) < -(From)(least) ? (To)a : least)

#define ARITHMETIC(T)                       \
    MAP(add, T, a + b)                      \
    MAP(sub, T, a - b)                      \
    MAP(mul, T, a * b)                      \
    MAP(max, T, (b > a) | (b != b) ? b : a) \
    MAP(min, T, (b < a) | (b != b) ? b : a) \
    MAP(at_least, T, b > a ? b : a)         \
    MAP(at_most, T, b < a ? b : a)          \
    MAP(neg, T, -a)                         \
    MAP(square, T, a * a)                   \
    MAP(relu, T, a <= 0 ? 0 : a)            \
    MAP(relu6, T, a <= 0 ? 0 : a > 6 ? 6 : a)

#define ANY_TYPE(T)            \
    MAP(copy, T, a)            \
    TEST(equal, T, a == b)     \
    TEST(not_equal, T, a != b) \
    LOOP(select_##T, T, truth, T, 0, choose_##T(a, b, c))

#define NUMBER(T)               \
    ANY_TYPE(T)                 \
    ARITHMETIC(T)               \
    TEST(less, T, a < b)        \
    TEST(less_equal, T, a <= b) \
    MAP(sign, T, a > 0 ? 1 : a < 0 ? -1 : a == 0 ? 0 : a)

#define FLOATING(T, f)                              \
    NUMBER(T)                                       \
    MAP(abs, T, fabs##f(a))                         \
    MAP(div, T, a / b)                              \
    MAP(sqrt, T, sqrt##f(a))                        \
    MAP(leaky_relu, T, choose_##T(a > 0, a, a * b)) \
    MAP(floor, T, floor##f(a))                      \
    MAP(ceil, T, ceil##f(a))                        \
    MAP(trunc, T, trunc##f(a))                      \
    MAP(round, T, rint##f(a))

#define INTEGER(T, Unsigned)                                \
    NUMBER(T)                                               \
    MAP(abs, T, a < 0 ? -a : a)                             \
    MAP(and, T, a & b)                                      \
    MAP(or, T, a | b)                                       \
    MAP(xor, T, a ^ b)                                      \
    MAP(left_shift, T, (T)((Unsigned)a << shift_##T(b)))    \
    MAP(right_shift, T, a >> shift_##T(b))                  \
    PARTIAL(pow, T, b < 0, whole_power(a, b))               \
    PARTIAL(div, T, b == 0, quotient_##T(a, b))             \
    PARTIAL(mod, T, b == 0, a - quotient_##T(a, b) * b)     \
    PARTIAL(floor_div, T, b == 0, floor_quotient_##T(a, b)) \
    PARTIAL(floor_mod, T, b == 0, a - floor_quotient_##T(a, b) * b)

/* Where the sign makes no difference, the loop of the signed dtype S serves. */
#define UNSIGNED(T, S)                                                                            \
    MAP(max, T, b > a ? b : a) MAP(min, T, b < a ? b : a) MAP(relu6, T, a > 6 ? 6 : a)            \
    TEST(less, T, a < b) TEST(less_equal, T, a <= b) MAP(sign, T, a != 0)                         \
    MAP(left_shift, T, a << shift_##T(b)) MAP(right_shift, T, a >> shift_##T(b))                  \
    PARTIAL(div, T, b == 0, quotient_##T(a, b)) PARTIAL(mod, T, b == 0, a - quotient_##T(a, b) * b) \
    MAP(pow, T, whole_power(a, b))                                                                \
    SAME(at_least_##T, max_##T) SAME(at_most_##T, min_##T) SAME(floor_div_##T, div_##T)           \
    SAME(floor_mod_##T, mod_##T) SAME(relu_##T, copy_##S) SAME(abs_##T, copy_##S)                 \
    AS(copy, T, S) AS(equal, T, S) AS(not_equal, T, S) AS(select, T, S) AS(add, T, S)             \
    AS(sub, T, S) AS(mul, T, S) AS(neg, T, S) AS(square, T, S) AS(and, T, S) AS(or, T, S)         \
    AS(xor, T, S)
#define AS(name, T, S) SAME(name##_##T, name##_##S)

/* Other casts of the narrow integers go by way of int32, and those of uint32 by way of int64. */
#define NARROW(T) CAST(T, int32) CAST(int32, T)
#define BYTE(T)                \
    NARROW(T) CAST(T, float32) \
    LOOP(to_##T##_float32, T, float32, float32, 0, (int32)(fabsf(a) < 0x1p31f ? a : 0))
#define UNSIGNED_64(Float)                           \
    CAST(uint64, Float)                              \
    LOOP(to_uint64_##Float, uint64, Float, Float, 0, \
         a >= 0x1p64f ? 0 : a >= 0 ? (uint64)a : a > -0x1p63f ? (uint64)(int64)a : 1ull << 63)

#define FLOAT8(T, is_e5m2)                                           \
    MAP(copy, T, a)                                                  \
    LOOP(to_float32_##T, float32, T, T, 0, widen_float8(a, is_e5m2)) \
    LOOP(to_##T##_float32, T, float32, float32, 0, narrow_to_float8(a, is_e5m2))

#define COMPLEX(T, Part)                   \
    MAP(copy, T, a)                        \
    LOOP(real_##T, Part, T, T, 0, a.real) \
    LOOP(imag_##T, Part, T, T, 0, a.imag) \
    LOOP(complex_##Part, T, Part, Part, 0, ((T){a, b}))

#define PRIMITIVES                                                                \
    FLOATING(float32, f) FLOATING(float64, )                                      \
    INTEGER(int32, uint32) INTEGER(int64, uint64)                                 \
    ANY_TYPE(truth) MAP(and, truth, a & b) MAP(or, truth, a | b)                  \
    COMPLEX(complex64, float32) COMPLEX(complex128, float64)                      \
    CAST(float32, float64) CAST(float64, float32)                                 \
    TRUNCATE(float32, f, int32, INT32_MIN) TRUNCATE(float32, f, int64, INT64_MIN) \
    TRUNCATE(float64, , int32, INT32_MIN) TRUNCATE(float64, , int64, INT64_MIN)   \
    CAST(int32, float32) CAST(int32, float64) CAST(int32, int64)                  \
    CAST(int64, float32) CAST(int64, float64) CAST(int64, int32)                  \
    FLOAT8(float8_e5m2, 1) FLOAT8(float8_e4m3fn, 0)                               \
    INTEGER(int8, uint8) INTEGER(int16, uint16) UNSIGNED(uint8, int8)             \
    UNSIGNED(uint16, int16) UNSIGNED(uint32, int32) UNSIGNED(uint64, int64)       \
    BYTE(int8) BYTE(uint8) NARROW(int16) NARROW(uint16)                           \
    CAST(uint32, int64) CAST(int64, uint32) CAST(uint64, int64) CAST(int64, uint64) \
    CAST(uint64, int32) CAST(int32, uint64) UNSIGNED_64(float32) UNSIGNED_64(float64)

/* A function, so that both choices are loaded and the loop has no branch. */
#define DEFINE_CHOOSE(T) V_INLINE T choose_##T(truth is, T yes, T no) { return is ? yes : no; }
DEFINE_CHOOSE(float32) DEFINE_CHOOSE(float64) DEFINE_CHOOSE(truth)

/* Doubles divide int32 exactly, and a vector at a time. The least integer over -1 wraps around. */
V_INLINE int32 quotient_int32(int32 x, int32 y) {
    double quotient = (double)x / y;
    return (int32)(quotient > INT32_MAX ? INT32_MIN : quotient);
}
V_INLINE int64 quotient_int64(int64 x, int64 y) { return y == -1 ? -x : x / y; }
V_INLINE uint32 quotient_uint32(uint32 x, uint32 y) { return x / y; }
V_INLINE uint64 quotient_uint64(uint64 x, uint64 y) { return x / y; }

#define DEFINE_INTEGER_HELPERS(T, most_shift)                    \
    DEFINE_CHOOSE(T)                                             \
    V_INLINE T floor_quotient_##T(T x, T y) {                    \
        T quotient = quotient_##T(x, y);                         \
        return quotient - ((quotient * y != x) & ((x ^ y) < 0)); \
    }                                                            \
    V_INLINE T shift_##T(T y) { return y < 0 ? 0 : y > most_shift ? most_shift : y; }
#define DEFINE_NARROW_HELPERS(T, most_shift)                            \
    V_INLINE T quotient_##T(T x, T y) { return (int32)((float)x / y); } \
    DEFINE_INTEGER_HELPERS(T, most_shift)
DEFINE_NARROW_HELPERS(int8, 7) DEFINE_NARROW_HELPERS(int16, 15)
DEFINE_NARROW_HELPERS(uint8, 7) DEFINE_NARROW_HELPERS(uint16, 15)
DEFINE_INTEGER_HELPERS(int32, 31) DEFINE_INTEGER_HELPERS(int64, 63)
DEFINE_INTEGER_HELPERS(uint32, 31) DEFINE_INTEGER_HELPERS(uint64, 63)

V_INLINE int64 whole_power(int64 base, uint64 exponent) {
    int64 power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) power *= base;
    return power;
}

#define LOOP DEFINE_LOOP
#define SAME(name, loop)
PRIMITIVES
#undef LOOP
#undef SAME

#define LOOP(name, ...) {#name, name},
#define SAME(name, loop) {#name, loop},
static const grt_named_primitive all[] = {PRIMITIVES{NULL, NULL}};

const grt_primitive_table GRT_AT_LEVEL(grt_primitives) = {all};
