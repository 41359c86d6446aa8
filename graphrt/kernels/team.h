/* Thread teams. The calling thread leads: it runs the plan, and hands out each phase of a kernel
 * as tasks. The followers are one long-lived OpenMP region that the leader is not part of, so it
 * never meets an OpenMP barrier, which on a busy machine costs a time slice.
 *
 * Every thread has a lane holding a run of tasks. It takes from the front of its own, then from
 * the back of the others, so the leader never waits for a thread that has not started.
 */
#ifndef GRT_TEAM_H
#define GRT_TEAM_H

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "processor.h"

#ifdef _OPENMP
#include <omp.h>
#define GRT_HAS_OPENMP 1
#else
#define GRT_HAS_OPENMP 0
#define omp_get_thread_num() 0
#define omp_get_max_threads() 1
#define omp_get_num_procs() 1
#endif

/* The leader spins for longer: on a busy machine, giving way costs the run a whole time slice. */
enum { GRT_MAX_THREADS = 256, GRT_SPINS = 1 << 9, GRT_LEADER_SPINS = 1 << 14 };
static const double GRT_IDLE_SECONDS = 2e-3; /* after which a follower sleeps */

typedef int (*grt_task_function)(void *job, int phase, int64_t index, int thread);

/* Each has two cache lines to itself, since some processors fetch them in pairs. */
typedef struct {
    _Alignas(128) _Atomic uint64_t range; /* the next task in the high half, the end in the low */
    grt_task_function function;           /* beside `range`, so that one miss brings them all */
    void *job;
    int phase;
} grt_lane;

typedef struct grt_team {
    _Alignas(128) _Atomic int64_t finished;
    _Atomic int declined;
    _Alignas(128) _Atomic int has_sleepers;
    int size;
    _Alignas(128) int is_taken;
    struct grt_team *next;
    pthread_mutex_t mutex;
    pthread_cond_t alarm;
    grt_lane lanes[];
} grt_team;

static inline int grt_has_tasks(uint64_t range) { return range >> 32 < (uint32_t)range; }

/* Run the tasks left in one lane. Returns how many this thread ran. */
static inline int64_t grt_drain(grt_team *team, grt_lane *lane, int thread) {
    const int is_own = lane == &team->lanes[thread];
    int64_t count = 0;
    uint64_t range = atomic_load_explicit(&lane->range, memory_order_acquire);
    while (grt_has_tasks(range)) {
        uint64_t rest = is_own ? range + (UINT64_C(1) << 32) : range - 1;
        if (!atomic_compare_exchange_weak(&lane->range, &range, rest)) continue;
        /* The lane's job cannot change until this task is counted as finished. */
        int64_t index = is_own ? (int64_t)(range >> 32) : (uint32_t)rest;
        if (lane->function(lane->job, lane->phase, index, thread)) team->declined = 1;
        count++;
        range = rest;
    }
    return count;
}

/* A follower that falls asleep just after this misses one phase, which the others then run. */
static inline void grt_wake(grt_team *team) {
    if (!atomic_load_explicit(&team->has_sleepers, memory_order_relaxed)) return;
    pthread_mutex_lock(&team->mutex);
    team->has_sleepers = 0;
    pthread_mutex_unlock(&team->mutex);
    pthread_cond_broadcast(&team->alarm);
}

/* Run `count` (below 2^31) tasks on the team. Returns nonzero if any declined. */
static inline int grt_run_tasks(grt_team *team, grt_task_function function, void *job, int phase,
                                int64_t count) {
    int64_t awaited = count + atomic_load_explicit(&team->finished, memory_order_relaxed);
    for (int thread = team->size - 1; thread >= 0; thread--) {
        grt_lane *lane = &team->lanes[thread];
        uint64_t start = (count * thread + team->size - 1) / team->size;
        uint64_t stop = (count * (thread + 1) + team->size - 1) / team->size;
        lane->function = function, lane->job = job, lane->phase = phase;
        atomic_store_explicit(&lane->range, start << 32 | stop, memory_order_release);
    }
    grt_wake(team);
    for (int turn = 0; turn < team->size; turn++) awaited -= grt_drain(team, &team->lanes[turn], 0);
    for (int64_t turn = 0; atomic_load_explicit(&team->finished, memory_order_acquire) != awaited; turn++) {
        if (turn < GRT_LEADER_SPINS) grt_pause();
        else sched_yield();
    }
    if (!atomic_load_explicit(&team->declined, memory_order_relaxed)) return 0;
    team->declined = 0;
    return 1;
}

/* Spin at first, then give way to other threads, then sleep. */
static void grt_wait_for_tasks(grt_team *team, grt_lane *lane) {
    double bedtime = 0;
    for (int64_t turn = 0; !grt_has_tasks(atomic_load_explicit(&lane->range, memory_order_relaxed)); turn++) {
        if (turn < GRT_SPINS) {
            grt_pause();
        } else if (turn == GRT_SPINS) {
            bedtime = grt_now() + GRT_IDLE_SECONDS;
        } else if (grt_now() < bedtime) {
            sched_yield();
        } else {
            pthread_mutex_lock(&team->mutex);
            team->has_sleepers = 1;
            pthread_cond_wait(&team->alarm, &team->mutex);
            pthread_mutex_unlock(&team->mutex);
            turn = 0;
        }
    }
}

/* If OpenMP gives fewer threads than asked for, the others drain their lanes. */
static void *grt_host_followers(void *argument) {
    grt_team *team = argument;
#ifdef _OPENMP
#pragma omp parallel num_threads(team->size - 1)
#endif
    {
        int thread = omp_get_thread_num() + 1;
        grt_flush_subnormals();
        for (;;) {
            grt_wait_for_tasks(team, &team->lanes[thread]);
            /* Each lane's count goes out before the next lane is read, which is a cache miss. */
            for (int turn = 0; turn < team->size; turn++) {
                int64_t count = grt_drain(team, &team->lanes[(thread + turn) % team->size], thread);
                if (count) atomic_fetch_add_explicit(&team->finished, count, memory_order_release);
            }
        }
    }
    return NULL;
}

static struct {
    pthread_mutex_t mutex;
    grt_team *teams;
    int busy_threads;
} grt_pool = {PTHREAD_MUTEX_INITIALIZER, NULL, 0};

static grt_team *grt_new_team(int size) {
    size_t bytes = sizeof(grt_team) + size * sizeof(grt_lane);
    grt_team *team = aligned_alloc(128, bytes);
    if (!team) return NULL;
    memset(team, 0, bytes);
    team->size = size;
    pthread_mutex_init(&team->mutex, NULL);
    pthread_cond_init(&team->alarm, NULL);
    sigset_t all, before; /* signals stay with the program's own threads */
    pthread_t host;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&host, NULL, grt_host_followers, team) == 0) pthread_detach(host);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    team->next = grt_pool.teams;
    return grt_pool.teams = team;
}

/* A team of `size` threads, counting the caller; or NULL if other runs have the cores. */
static grt_team *grt_take_team(int size) {
    grt_team *team = NULL;
    pthread_mutex_lock(&grt_pool.mutex);
    if (grt_pool.busy_threads == 0 || grt_pool.busy_threads + size <= omp_get_num_procs()) {
        team = grt_pool.teams;
        while (team && (team->is_taken || team->size != size)) team = team->next;
        if (!team) team = grt_new_team(size);
        if (team) team->is_taken = 1, grt_pool.busy_threads += size;
    }
    pthread_mutex_unlock(&grt_pool.mutex);
    return team;
}

static void grt_return_team(grt_team *team) {
    pthread_mutex_lock(&grt_pool.mutex);
    team->is_taken = 0;
    grt_pool.busy_threads -= team->size;
    pthread_mutex_unlock(&grt_pool.mutex);
}

/* The child of a fork has none of the followers, so it starts teams of its own. */
static void grt_forget_teams(void) {
    pthread_mutex_init(&grt_pool.mutex, NULL);
    grt_pool.teams = NULL;
    grt_pool.busy_threads = 0;
}

static inline void grt_prepare_for_forks(void) { pthread_atfork(NULL, NULL, grt_forget_teams); }

#endif
