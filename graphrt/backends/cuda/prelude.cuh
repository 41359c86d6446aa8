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

// These two are only for storage: they are computed on as floats.
struct f16 {
    u16 bits;
    f16() = default;
    __device__ f16(float x) : bits(half_bits(x)) {}
    __device__ operator float() const { return half_value(bits); }
};

struct bf16 {
    u16 bits;
    bf16() = default;
    __device__ bf16(float x) {
        const u32 wide = __float_as_uint(x);  // rounded to the nearest even, unless it is NaN
        bits = u16((x != x ? wide | 0x400000 : wide + 0x7fff + (wide >> 16 & 1)) >> 16);
    }
    __device__ operator float() const { return __uint_as_float(u32(bits) << 16); }
};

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
    return b < 1 ? 0 : b < T(8 * sizeof(T)) ? int(b) : int(8 * sizeof(T) - 1);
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

// The other activations of an Epilogue.
template <class T> __device__ inline T swish(T a) { return a * sigmoid(a); }

template <class T> __device__ inline T gelu(T a) {
    return T(0.5) * a * erfc(a * T(-0.7071067811865476));
}

template <class T> __device__ inline T gelu_tanh(T a) {
    return a * sigmoid(T(1.5957691216057308) * (a + T(0.044715) * a * a * a));
}
