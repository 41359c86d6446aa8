/* Spin and cache hints, and the clock. */
#ifndef GRT_PROCESSOR_H
#define GRT_PROCESSOR_H

#include <stdint.h>
#include <time.h>

static inline void grt_pause(void) {
#if defined(__x86_64__)
    __asm__ volatile("pause");
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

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

static inline double grt_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#endif
