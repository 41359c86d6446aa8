/* The floating-point mode, spin and cache hints, and the clock. */
#ifndef GRT_PROCESSOR_H
#define GRT_PROCESSOR_H

#include <stdint.h>
#include <time.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
#define GRT_FLUSH_BITS 0x8040
static inline uint64_t grt_float_mode(void) { return _mm_getcsr(); }
static inline void grt_set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
static inline void grt_pause(void) { _mm_pause(); }
#elif defined(__aarch64__)
#define GRT_FLUSH_BITS (1 << 24)
static inline uint64_t grt_float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static inline void grt_set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" ::"r"(mode)); }
static inline void grt_pause(void) { __asm__ volatile("yield"); }
#else
#define GRT_FLUSH_BITS 0
static inline uint64_t grt_float_mode(void) { return 0; }
static inline void grt_set_float_mode(uint64_t mode) { (void)mode; }
static inline void grt_pause(void) {}
#endif

/* Fetch memory that is about to be written. Stores leave in order, so without this each would
 * wait in turn for its line, if another core holds it. */
static inline void grt_prefetch_to_write(void *start, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += 64) {
#if defined(__x86_64__)
        __asm__ volatile("prefetchw %0" ::"m"(((char *)start)[at]));
#else
        __builtin_prefetch((char *)start + at, 1);
#endif
    }
}

static inline void grt_prefetch(const void *start, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += 64) __builtin_prefetch((const char *)start + at);
}

/* Flush subnormals on this thread, as TensorFlow does. Returns the mode to put back. */
static inline uint64_t grt_flush_subnormals(void) {
    uint64_t mode = grt_float_mode();
    grt_set_float_mode(mode | GRT_FLUSH_BITS);
    return mode;
}

static inline double grt_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#endif
