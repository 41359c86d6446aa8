// Lets a C++ compiler build a CUDA kernel that has no barrier, to be run one thread at a time.

#define __global__
#define __device__

static struct { unsigned x; } blockIdx, blockDim, threadIdx;

#define UNARY(name) \
    static inline float name(float a) { return __builtin_##name##f(a); } \
    static inline double name(double a) { return __builtin_##name(a); }
#define BINARY(name) \
    static inline float name(float a, float b) { return __builtin_##name##f(a, b); } \
    static inline double name(double a, double b) { return __builtin_##name(a, b); }

UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(erf) UNARY(erfc) UNARY(sqrt) UNARY(fabs)
UNARY(floor) UNARY(ceil) UNARY(rint) UNARY(trunc) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin)
UNARY(acos) UNARY(atan) UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
BINARY(pow) BINARY(atan2) BINARY(fmod)

static inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
static inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }

static inline unsigned short half_bits(float x) {
    return __builtin_bit_cast(unsigned short, _Float16(x));
}

static inline float half_value(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
