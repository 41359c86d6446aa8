// Lets a C++ compiler build a CUDA kernel, to be run one block at a time.
//
// If the kernel waits, each of a block's threads is a coroutine, which runs from one barrier or
// shuffle to the next. Warps run ahead of each other as far as barriers let them, the first or the
// last one first in turn, so that a missing barrier gives a wrong answer.

#include <ucontext.h>

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(...)

static struct { unsigned x; } blockIdx, blockDim, threadIdx;

enum Wait { ENDED, AT_SHUFFLE, AT_BARRIER };
static ucontext_t scheduler, contexts[1024];
static Wait waits[1024];
static char stacks[1024][1 << 16];

static inline void wait_at(Wait place) {
    waits[threadIdx.x] = place;
    swapcontext(&contexts[threadIdx.x], &scheduler);
}

static inline void __syncthreads() { wait_at(AT_BARRIER); }

template <class T> static inline T __shfl_xor_sync(unsigned, T value, int distance) {
    static T offered[1024];
    offered[threadIdx.x] = value;
    wait_at(AT_SHUFFLE);
    value = offered[threadIdx.x ^ distance];
    wait_at(AT_SHUFFLE);
    return value;
}

// False if threads that should wait together do not.
static inline bool run_together(void (*thread)()) {
    for (unsigned number = 0; number < blockDim.x; ++number) {
        getcontext(&contexts[number]);
        contexts[number].uc_stack = {stacks[number], 0, sizeof stacks[number]};
        contexts[number].uc_link = &scheduler;
        makecontext(&contexts[number], thread, 0);
    }
    for (unsigned round = blockIdx.x;; ++round) {
        for (unsigned turn = 0; turn < blockDim.x; turn += 32) {
            const unsigned first = round % 2 ? blockDim.x - 32 - turn : turn;
            do {
                for (threadIdx.x = first; threadIdx.x < first + 32; ++threadIdx.x) {
                    waits[threadIdx.x] = ENDED;
                    swapcontext(&scheduler, &contexts[threadIdx.x]);
                    if (waits[threadIdx.x] != waits[first]) return false;
                }
            } while (waits[first] == AT_SHUFFLE);
        }
        for (unsigned first = 0; first < blockDim.x; first += 32) {
            if (waits[first] != waits[0]) return false;
        }
        if (waits[0] == ENDED) return true;
    }
}

static inline bool run_in_turn(void (*thread)()) {
    for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) thread();
    return true;
}

static inline unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }
static inline int __clz(int a) { return a ? __builtin_clz(a) : 32; }
static inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
static inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }

#define UNARY(name) \
    static inline float name(float a) { return __builtin_##name##f(a); } \
    static inline double name(double a) { return __builtin_##name(a); }
#define BINARY(name) \
    static inline float name(float a, float b) { return __builtin_##name##f(a, b); } \
    static inline double name(double a, double b) { return __builtin_##name(a, b); }

UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(erf) UNARY(erfc) UNARY(sqrt) UNARY(fabs)
UNARY(floor) UNARY(ceil) UNARY(rint) UNARY(trunc) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin)
UNARY(acos) UNARY(atan) UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
BINARY(hypot) BINARY(pow) BINARY(atan2) BINARY(fmod)

static inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
static inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }

static inline unsigned short half_bits(float x) {
    return __builtin_bit_cast(unsigned short, _Float16(x));
}

static inline float half_value(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
