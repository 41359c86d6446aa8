/* In a build with AddressSanitizer, marks the parts of our own allocations that nothing may touch.
 * In any other build, all of this compiles to nothing. */
#ifndef GRT_FENCES_H
#define GRT_FENCES_H

#include <stdint.h>
#include <string.h>

#ifdef GRT_SANITIZE
#include <sanitizer/asan_interface.h>
#define GRT_HAS_FENCES 1

static inline void grt_fence(void *start, int64_t size) { __asan_poison_memory_region(start, size); }

/* The filling keeps an element that no kernel writes from holding the last run's right answer. */
static inline void grt_unfence(void *start, int64_t size) {
    __asan_unpoison_memory_region(start, size);
    memset(start, 0x7b, size);
}
#else
#define GRT_HAS_FENCES 0

static inline void grt_fence(void *start, int64_t size) {}
static inline void grt_unfence(void *start, int64_t size) {}
#endif

#define GRT_FENCE_BYTES (64 * GRT_HAS_FENCES)

#endif
