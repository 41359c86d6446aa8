/* The floating-point mode of the calling thread. */
#ifndef GRT_FLOAT_MODE_H
#define GRT_FLOAT_MODE_H

#include <stdint.h>

/* GRT_STANDARD_MODE rounds to nearest and traps nothing. GRT_STATUS_BITS only record events. */
#if defined(__x86_64__)
#include <xmmintrin.h>
enum { GRT_STANDARD_MODE = 0x1F80, GRT_FLUSH_BITS = 0x8040, GRT_STATUS_BITS = 0x3F };
static inline uint64_t grt_float_mode(void) { return _mm_getcsr(); }
static inline void grt_set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
#elif defined(__aarch64__)
enum { GRT_STANDARD_MODE = 0, GRT_FLUSH_BITS = 1 << 24, GRT_STATUS_BITS = 0 };
static inline uint64_t grt_float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static inline void grt_set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" ::"r"(mode)); }
#else
enum { GRT_STANDARD_MODE = 0, GRT_FLUSH_BITS = 0, GRT_STATUS_BITS = 0 };
static inline uint64_t grt_float_mode(void) { return 0; }
static inline void grt_set_float_mode(uint64_t mode) { (void)mode; }
#endif

/* Compute alike on every thread, whatever the program has set; TensorFlow `flushes` subnormals.
 * Returns the mode to put back. */
static inline uint64_t grt_use_standard_mode(int flushes) {
    uint64_t mode = grt_float_mode();
    grt_set_float_mode((mode & GRT_STATUS_BITS) | GRT_STANDARD_MODE | (flushes ? GRT_FLUSH_BITS : 0));
    return mode;
}

#endif
