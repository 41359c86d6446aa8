/* The threads of one run. The leader runs the plan, and hands out each phase of a kernel as tasks.
 *
 * Every thread has a lane holding a run of tasks. It takes from the front of its own, then from
 * the back of the others, so the leader never waits for a thread that has not started.
 */
#ifndef GRT_TEAM_H
#define GRT_TEAM_H

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

#ifdef _OPENMP
#include <omp.h>
#define GRT_HAS_OPENMP 1
#else
#define GRT_HAS_OPENMP 0
#endif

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

enum { GRT_MAX_THREADS = 256, GRT_SPINS = 1 << 11, GRT_YIELDS = 1 << 12 };

typedef int (*grt_task_function)(void *job, int phase, int64_t index, int thread);

/* Padded to two cache lines, which some processors fetch as a pair. */
typedef struct {
    _Atomic uint64_t range; /* the next task in the high half, the end in the low half */
    grt_task_function function; /* with the job, beside `range` so that one miss brings them all */
    void *job;
    int phase;
    char padding[100];
} grt_lane;

typedef struct {
    _Atomic int64_t finished;
    _Atomic int declined;
    char padding[116];
    _Atomic int is_over;
    int size;
    grt_lane *lanes;
} grt_team;

static inline int grt_has_tasks(uint64_t range) { return range >> 32 < (uint32_t)range; }

/* Run tasks until none is left. Returns how many this thread ran. */
static inline int64_t grt_drain(grt_team *team, int thread) {
    int64_t count = 0;
    for (int turn = 0; turn < team->size; turn++) {
        grt_lane *lane = &team->lanes[(thread + turn) % team->size];
        uint64_t range = atomic_load_explicit(&lane->range, memory_order_acquire);
        while (grt_has_tasks(range)) {
            uint64_t rest = turn ? range - 1 : range + (UINT64_C(1) << 32);
            if (!atomic_compare_exchange_weak(&lane->range, &range, rest)) continue;
            /* The lane's job cannot change until this task is counted as finished. */
            int64_t index = turn ? (uint32_t)rest : (int64_t)(range >> 32);
            if (lane->function(lane->job, lane->phase, index, thread)) team->declined = 1;
            count++;
            range = rest;
        }
    }
    return count;
}

/* One turn of waiting: spin at first, then give way, then sleep through long serial stretches. */
static inline void grt_back_off(int64_t turns) {
    if (turns < GRT_SPINS) grt_pause();
    else if (turns < GRT_SPINS + GRT_YIELDS) sched_yield();
    else nanosleep(&(struct timespec){0, 50000}, NULL);
}

/* Run `count` (below 2^32) tasks on the team. Returns nonzero if any declined. */
static inline int grt_run_tasks(grt_team *team, grt_task_function function, void *job, int phase, int64_t count) {
    int64_t finished_before = atomic_load_explicit(&team->finished, memory_order_relaxed);
    for (int thread = team->size - 1; thread >= 0; thread--) {
        grt_lane *lane = &team->lanes[thread];
        uint64_t start = (count * thread + team->size - 1) / team->size;
        uint64_t stop = (count * (thread + 1) + team->size - 1) / team->size;
        lane->function = function, lane->job = job, lane->phase = phase;
        atomic_store_explicit(&lane->range, start << 32 | stop, memory_order_release);
    }
    int64_t awaited = finished_before + count - grt_drain(team, 0);
    for (int64_t turns = 0; atomic_load_explicit(&team->finished, memory_order_acquire) != awaited; turns++)
        grt_back_off(turns);
    if (!atomic_load_explicit(&team->declined, memory_order_relaxed)) return 0;
    team->declined = 0;
    return 1;
}

static inline void grt_follow(grt_team *team, int thread) {
    for (int64_t turns = 0; !atomic_load_explicit(&team->is_over, memory_order_acquire); turns++) {
        if (grt_has_tasks(atomic_load_explicit(&team->lanes[thread].range, memory_order_relaxed))) {
            atomic_fetch_add_explicit(&team->finished, grt_drain(team, thread), memory_order_release);
            turns = 0;
        }
        grt_back_off(turns);
    }
}

/* Call `lead(argument)` on this thread while the others follow. If OpenMP gives fewer threads
 * than asked for, their lanes are drained by the rest. */
static inline void grt_with_team(grt_team *team, void (*lead)(void *), void *argument) {
    team->is_over = 0;
#ifdef _OPENMP
#pragma omp parallel num_threads(team->size)
#endif
    {
#ifdef _OPENMP
        int thread = omp_get_thread_num();
#else
        int thread = 0;
#endif
        uint64_t mode = grt_flush_subnormals();
        if (thread) {
            grt_follow(team, thread);
        } else {
            lead(argument);
            atomic_store_explicit(&team->is_over, 1, memory_order_release);
        }
        grt_set_float_mode(mode);
    }
}

/* GNU OpenMP's pool does not survive a fork, and the child would wait for it for ever. */
static void grt_before_fork(void) {
#if defined(_OPENMP) && defined(__GNUC__) && !defined(__clang__)
    omp_pause_resource_all(omp_pause_soft);
#endif
}

static inline void grt_prepare_for_forks(void) { pthread_atfork(grt_before_fork, NULL, NULL); }

static inline int grt_openmp_threads(void) {
#ifdef _OPENMP
    return omp_get_max_threads();
#else
    return 1;
#endif
}

#endif
