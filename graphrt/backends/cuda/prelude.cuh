// Begins every generated kernel. It needs no header, so NVRTC alone can compile it.

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

#ifdef __CUDA_ARCH__
__device__ inline u16 half_bits(float x) {
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}
__device__ inline float half_value(u16 bits) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}
#endif

// Only for storage: it is computed on as a float.
struct f16 {
    u16 bits;
    f16() = default;
    __device__ f16(float x) : bits(half_bits(x)) {}
    __device__ operator float() const { return half_value(bits); }
};

__device__ inline float infinity() { return __int_as_float(0x7f800000); }

// Unlike fmax and fmin, these keep NaN.
template <class T> __device__ inline T larger(T a, T b) { return a > b || a != a ? a : b; }
template <class T> __device__ inline T smaller(T a, T b) { return a < b || a != a ? a : b; }

// Integer division flags a zero divisor, and the least number over -1 wraps around.
template <class T> __device__ inline bool is_minus_one(T b) { return T(-1) < 1 && b == T(-1); }

template <class T> __device__ inline T quotient(T a, T b, bool& failed) {
    failed |= b == 0;
    return b == 0 ? T(0) : is_minus_one(b) ? T(0 - u64(a)) : T(a / b);
}

template <class T> __device__ inline T rest(T a, T b, bool& failed) {
    failed |= b == 0;
    return b == 0 || is_minus_one(b) ? T(0) : T(a % b);
}

template <class T> __device__ inline bool rounded_up(T rest, T b) {
    return rest != 0 && (rest < T(0)) != (b < T(0));
}

template <class T> __device__ inline T with_sign_of(T rest, T b) {
    return rounded_up(rest, b) ? T(rest + b) : rest;
}

template <class T> __device__ inline T power(T a, T b, bool& failed) {
    failed |= b < T(0);
    u64 result = 1, square = u64(a);
    for (; b > 0; b >>= 1, square *= square) {
        if (b & 1) result *= square;
    }
    return T(result);
}

template <class T> __device__ inline int shift_count(T b) {
    return int(smaller(larger(b, T(0)), T(8 * sizeof(T) - 1)));
}

// A GPU would saturate. These give the least number where it does not fit, as x86 does.
template <class T> __device__ inline i32 whole32(T a) {
    return a >= T(-2147483648.0) && a < T(2147483648.0) ? i32(a) : i32(0x80000000u);
}

template <class T> __device__ inline i64 whole64(T a) {
    const T limit = T(9223372036854775808.0);
    return a >= -limit && a < limit ? i64(a) : i64(0x8000000000000000ull);
}

template <class T> __device__ inline T sigmoid(T a) {
    const T decay = exp(-fabs(a));  // never overflows
    return (a < 0 ? decay : T(1)) / (1 + decay);
}
