/* Lets a timeout, a signal or a cancellation stop a long kernel.
 *
 * Each thread of a run has a watch, to which it reports the work that it is about to do. Every so
 * often the leader's watch then looks for a reason to stop, and the others see what it found.
 */
#ifndef GRT_WATCH_H
#define GRT_WATCH_H

#include <stdint.h>

enum { GRT_WATCH_CYCLES = 1 << 21 }; /* between looks */

typedef struct grt_watch {
    _Alignas(128) int64_t fuel;
    struct grt_watch *leader;
    /* The rest is the leader's alone. */
    int (*look)(void *run); /* nonzero to stop */
    void *run;
    _Atomic int is_stopped;
} grt_watch;

static __attribute__((cold, noinline, unused)) int grt_look(grt_watch *watch) {
    if (watch->look && !watch->is_stopped && watch->look(watch->run)) watch->is_stopped = 1;
    const int is_stopped = watch->leader->is_stopped;
    watch->fuel = is_stopped ? -1 : GRT_WATCH_CYCLES;
    return is_stopped;
}

/* Whether to give up rather than do about `cycles` of work. Once true, it stays so. NULL never is. */
static inline int grt_must_stop(grt_watch *watch, int64_t cycles) {
    return watch && (watch->fuel -= cycles) < 0 && grt_look(watch);
}

#endif
