/* The cores that a thread may use. */
#ifndef GRT_CORES_H
#define GRT_CORES_H

#include <sched.h>
#include <stdint.h>
#include <time.h>

#include "openmp.h"

static const double GRT_RECOUNT_SECONDS = 0.005;
#ifdef CLOCK_MONOTONIC_COARSE
#define GRT_COARSE_CLOCK CLOCK_MONOTONIC_COARSE
#else
#define GRT_COARSE_CLOCK CLOCK_MONOTONIC
#endif

typedef struct {
    int count;
    uint64_t mask; /* a hash of it */
} grt_cores;

/* The cores that this thread's team could use. OMP_PROC_BIND ties the thread itself to one. */
static grt_cores grt_find_cores(void) {
#ifdef CPU_COUNT
    cpu_set_t set;
    if (!omp_get_proc_bind() && sched_getaffinity(0, sizeof set, &set) == 0) {
        grt_cores cores = {CPU_COUNT(&set), 0};
        for (int core = 0, left = cores.count; left; core++)
            if (CPU_ISSET(core, &set)) cores.mask = cores.mask * 1000003 + core + 1, left--;
        return cores;
    }
#endif
    return (grt_cores){omp_get_num_procs(), 0};
}

/* The same, for runs, which cannot each afford a system call. */
static grt_cores grt_find_recent_cores(void) {
    static _Thread_local grt_cores cores;
    static _Thread_local double recount_at;
    struct timespec clock;
    clock_gettime(GRT_COARSE_CLOCK, &clock);
    const double now = clock.tv_sec + 1e-9 * clock.tv_nsec;
    if (now >= recount_at) cores = grt_find_cores(), recount_at = now + GRT_RECOUNT_SECONDS;
    return cores;
}

static inline int grt_count_cores(void) { return grt_find_cores().count; }
static inline int grt_recent_cores(void) { return grt_find_recent_cores().count; }

#endif
