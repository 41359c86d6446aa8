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

// An index that others are divided by. In 32 bits, a product and a shift do that for any dividend
// from 0 to 2^31, with the factor that device.py works out.
template <class I> struct Divisor {
    I value;
    __device__ operator I() const { return value; }
};

template <> struct alignas(8) Divisor<i32> {
    i32 value;
    u32 factor;
    __device__ operator i32() const { return value; }
};

__device__ inline i32 operator/(i32 a, Divisor<i32> b) {
    return (__umulhi(a, b.factor) + u32(a)) >> (32 - __clz(b.value - 1));
}

__device__ inline i32 operator%(i32 a, Divisor<i32> b) { return a - a / b * b.value; }

// The neighbouring elements that one thread takes, which move in one instruction.
template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
    T lanes[N];
    __device__ T& operator[](int lane) { return lanes[lane]; }
    __device__ const T& operator[](int lane) const { return lanes[lane]; }
};

template <int N, class T> __device__ inline Pack<T, N> load(const T* from) {
    return *reinterpret_cast<const Pack<T, N>*>(from);
}

template <int N, class T> __device__ inline void store(T* to, const Pack<T, N>& pack) {
    *reinterpret_cast<Pack<T, N>*>(to) = pack;
}

#define UNROLLED _Pragma("unroll")
#define EACH_LANE UNROLLED for (int lane = 0; lane < LANES; ++lane)

template <class T> struct Found {
    T value;
    i64 place;
};

template <class T> __device__ inline T exchanged(T value, int distance) {
    return T(__shfl_xor_sync(~0u, +value, distance));
}

template <class T> __device__ inline Found<T> exchanged(Found<T> found, int distance) {
    return {exchanged(found.value, distance), exchanged(found.place, distance)};
}

// Joins the values of ALONG threads, which lie ACROSS apart, in a fixed order, and gives each of
// them the result. All of a block's threads must call it. Both are powers of 2, and ACROSS <= 32.
template <int ACROSS, int ALONG, class T, class Join>
__device__ inline T joined(T value, Join join) {
    constexpr int SPAN = ACROSS * ALONG;
    UNROLLED for (int distance = ACROSS; distance < SPAN && distance < 32; distance *= 2) {
        value = join(value, exchanged(value, distance));
    }
    if constexpr (SPAN > 32) {
        __shared__ T of_warps[32 * ACROSS];
        const int lane = threadIdx.x % 32, first = threadIdx.x / SPAN * (SPAN / 32);
        if (lane < ACROSS) of_warps[threadIdx.x / 32 * ACROSS + lane] = value;
        __syncthreads();
        value = of_warps[first * ACROSS + lane % ACROSS];
        UNROLLED for (int warp = 1; warp < SPAN / 32; ++warp) {
            value = join(value, of_warps[(first + warp) * ACROSS + lane % ACROSS]);
        }
        __syncthreads();
    }
    return value;
}
