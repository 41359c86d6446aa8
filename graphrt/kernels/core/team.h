/* A team of threads. The calling thread leads: it runs the plan, and hands out each phase of a
 * kernel as tasks. team_pool.h starts and ends the followers.
 *
 * Every thread has a lane holding a run of tasks. It takes from the front of its own, then from
 * the back of the others, so the leader never waits for a thread that has not started.
 */
#ifndef GRT_TEAM_H
#define GRT_TEAM_H

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "processor.h"
#include "watch.h"

/* The leader spins for longer: on a busy machine, giving way costs the run a whole time slice. */
enum { GRT_SPINS = 1 << 9, GRT_LEADER_SPINS = 1 << 14 };
static const double GRT_IDLE_SECONDS = 2e-3; /* after which a follower sleeps */
#ifndef GRT_SLEEP_MILLISECONDS
#define GRT_SLEEP_MILLISECONDS 5000 /* after which it leaves */
#endif

typedef int (*grt_task_function)(void *job, int phase, int64_t index, int thread);

/* Each has two cache lines to itself, since some processors fetch them in pairs. */
typedef struct {
    _Alignas(128) _Atomic uint64_t range; /* the next task in the high half, the end in the low */
    grt_task_function function;           /* beside `range`, so that one miss brings them all */
    void *job;
    int phase;
    uint64_t held; /* `range`, during a fork */
} grt_lane;

typedef struct grt_team {
    _Alignas(128) _Atomic int64_t finished;
    _Atomic int declined;
    _Alignas(128) _Atomic int has_sleepers;
    int size;
    _Alignas(128) int64_t awaited; /* `finished`, once followers have run all that the leader has not */
    struct grt_team *outer;        /* see grt_step_out */
    _Alignas(128) int is_taken; /* this and `next` belong to the pool */
    struct grt_team *next;
    pthread_mutex_t mutex;
    pthread_cond_t alarm, dismissal;
    int is_dismissed;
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
        if (thread == 0) team->awaited--;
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

/* Run `count` (below 2^31) tasks on the team. Returns nonzero if any declined.
 * The leader keeps its `watch`, if it has one, while it waits for the others. */
static inline int grt_run_tasks(grt_team *team, grt_task_function function, void *job, int phase,
                                int64_t count, grt_watch *watch) {
    team->awaited += count;
    for (int thread = team->size - 1; thread >= 0; thread--) {
        grt_lane *lane = &team->lanes[thread];
        uint64_t start = (count * thread + team->size - 1) / team->size;
        uint64_t stop = (count * (thread + 1) + team->size - 1) / team->size;
        lane->function = function, lane->job = job, lane->phase = phase;
        atomic_store_explicit(&lane->range, start << 32 | stop, memory_order_release);
    }
    grt_wake(team);
    for (int turn = 0; turn < team->size; turn++) grt_drain(team, &team->lanes[turn], 0);
    const int64_t awaited = team->awaited;
    for (int64_t turn = 0; atomic_load_explicit(&team->finished, memory_order_acquire) != awaited; turn++) {
        if (turn < GRT_LEADER_SPINS) grt_pause();
        else grt_must_stop(watch, GRT_WATCH_CYCLES), sched_yield();
    }
    if (!atomic_load_explicit(&team->declined, memory_order_relaxed)) return 0;
    team->declined = 0;
    return 1;
}

/* A leader steps out of a phase to run signal handlers. If one forks, no follower may be within a
 * task, since the child has none of them and must be able to finish the phase alone. */
static _Thread_local grt_team *grt_left_team;

static inline void grt_step_out(grt_team *team) { team->outer = grt_left_team, grt_left_team = team; }
static inline void grt_step_in(grt_team *team) { grt_left_team = team->outer; }

static inline void grt_hold_tasks(void) {
    for (grt_team *team = grt_left_team; team; team = team->outer) {
        int64_t awaited = team->awaited;
        for (grt_lane *lane = team->lanes; lane < team->lanes + team->size; lane++) {
            lane->held = atomic_exchange(&lane->range, 0);
            awaited -= (uint32_t)lane->held - (lane->held >> 32);
        }
        while (team->finished != awaited) sched_yield();
    }
}

static inline void grt_restore_tasks(void) {
    for (grt_team *team = grt_left_team; team; team = team->outer)
        for (grt_lane *lane = team->lanes; lane < team->lanes + team->size; lane++)
            lane->range = lane->held;
}

static inline void grt_resume_tasks(void) {
    grt_restore_tasks();
    for (grt_team *team = grt_left_team; team; team = team->outer) grt_wake(team);
}

static inline void grt_hold_tasks_for_forks(void) {
    pthread_atfork(grt_hold_tasks, grt_resume_tasks, grt_restore_tasks);
}

/* Returns whether the leader woke this thread. */
static int grt_sleep(grt_team *team) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    int64_t nanoseconds = until.tv_nsec + GRT_SLEEP_MILLISECONDS * INT64_C(1000000);
    until.tv_sec += nanoseconds / 1000000000, until.tv_nsec = nanoseconds % 1000000000;
    pthread_mutex_lock(&team->mutex);
    team->has_sleepers = 1;
    int is_woken = !team->is_dismissed && pthread_cond_timedwait(&team->alarm, &team->mutex, &until) == 0 &&
                   !team->is_dismissed;
    pthread_mutex_unlock(&team->mutex);
    return is_woken;
}

static void grt_await_dismissal(grt_team *team) {
    pthread_mutex_lock(&team->mutex);
    while (!team->is_dismissed) pthread_cond_wait(&team->dismissal, &team->mutex);
    pthread_mutex_unlock(&team->mutex);
}

/* Spin at first, then give way to other threads, then sleep. Returns 0 if no task came. */
static int grt_wait_for_tasks(grt_team *team, grt_lane *lane) {
    double bedtime = 0;
    for (int64_t turn = 0; !grt_has_tasks(atomic_load_explicit(&lane->range, memory_order_relaxed)); turn++) {
        if (turn < GRT_SPINS) grt_pause();
        else if (turn == GRT_SPINS) bedtime = grt_now() + GRT_IDLE_SECONDS;
        else if (grt_now() < bedtime) sched_yield();
        else if (grt_sleep(team)) turn = 0;
        else return 0;
    }
    return 1;
}

/* Run tasks for as long as they come. */
static void grt_follow(grt_team *team, int thread) {
    while (grt_wait_for_tasks(team, &team->lanes[thread])) {
        /* Each lane's count goes out before the next lane is read, which is a cache miss. */
        for (int turn = 0; turn < team->size; turn++) {
            int64_t count = grt_drain(team, &team->lanes[(thread + turn) % team->size], thread);
            if (count) atomic_fetch_add_explicit(&team->finished, count, memory_order_release);
        }
    }
}

#endif
