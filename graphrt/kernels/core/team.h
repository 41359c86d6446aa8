/* A team of threads. The calling thread leads: it runs the plan, and hands out each phase of a
 * kernel as tasks. team_pool.h lends it followers, which may come and go at any moment.
 *
 * Every thread has a lane holding a run of tasks. It takes from the front of its own, then from
 * the back of the others, so the leader never waits for a thread that has not started.
 */
#ifndef GRT_TEAM_H
#define GRT_TEAM_H

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "openmp.h"
#include "processor.h"
#include "watch.h"

/* The leader spins for longer: on a busy machine, giving way costs the run a whole time slice. */
enum { GRT_SPINS = 1 << 9, GRT_LEADER_SPINS = 1 << 14 };
static const double GRT_IDLE_SECONDS = 2e-3; /* after which a follower goes back to the pool */
/* If each follower looked into every lane, a phase would cost the square of their number in cache
 * misses. It gives up after this many empty ones, and tries the rest only if the phase goes on. */
enum { GRT_NEIGHBOURS = 3, GRT_SPINS_BEFORE_SEARCH = 1 << 6 };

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
    _Alignas(128) _Atomic int size; /* the lanes in use, which the pool changes */
    _Atomic int lacks_followers;
    int capacity;
    _Alignas(128) _Atomic int has_tasks_left;
    _Alignas(128) int64_t awaited; /* `finished`, once followers have run all that the leader has not */
    struct grt_team *outer;        /* see grt_step_out */
    double review_at;
    /* The rest is the pool's, under its mutex. */
    _Alignas(128) struct grt_pool *pool;
    struct grt_team *next, *next_in_queue;
    int is_taken, is_calling, is_queued, cores;
    double turn_ends; /* 0 if it has no turn */
    pthread_cond_t turn;
    char has_follower[GRT_MAX_THREADS]; /* for each lane; never two, which would share scratch */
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

static inline int grt_size_of(grt_team *team) { return atomic_load_explicit(&team->size, memory_order_relaxed); }

/* Run `count` (below 2^31) tasks on the team. Returns nonzero if any declined.
 * The leader keeps its `watch`, if it has one, while it waits for the others. */
static inline int grt_lead(grt_team *team, grt_task_function function, void *job, int phase,
                           int64_t count, grt_watch *watch) {
    const int size = grt_size_of(team), is_large = size > GRT_NEIGHBOURS + 1;
    team->awaited += count;
    uint64_t stop = count;
    for (int thread = size - 1; thread >= 0; thread--) {
        grt_lane *lane = &team->lanes[thread];
        const uint64_t start = (count * thread + size - 1) / size;
        lane->function = function, lane->job = job, lane->phase = phase;
        atomic_store_explicit(&lane->range, start << 32 | stop, memory_order_release);
        stop = start;
    }
    if (is_large) atomic_store_explicit(&team->has_tasks_left, 1, memory_order_relaxed);
    for (int turn = 0; turn < size; turn++) grt_drain(team, &team->lanes[turn], 0);
    if (is_large) atomic_store_explicit(&team->has_tasks_left, 0, memory_order_relaxed);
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
        for (grt_lane *lane = team->lanes; lane < team->lanes + team->capacity; lane++) {
            lane->held = atomic_exchange(&lane->range, 0);
            awaited -= (uint32_t)lane->held - (lane->held >> 32);
        }
        while (team->finished != awaited) sched_yield();
    }
}

static inline void grt_restore_tasks(void) {
    for (grt_team *team = grt_left_team; team; team = team->outer)
        for (grt_lane *lane = team->lanes; lane < team->lanes + team->capacity; lane++)
            lane->range = lane->held;
}

/* Drain this thread's lane and those after it, until `patience` in a row are empty. */
static inline void grt_help(grt_team *team, int thread, int size, int patience) {
    for (int turn = 0, empty = 0; turn < size && empty < patience; turn++) {
        const int64_t count = grt_drain(team, &team->lanes[(thread + turn) % size], thread);
        /* Each lane's count goes out before the next lane is read, which is a cache miss. */
        if (count) atomic_fetch_add_explicit(&team->finished, count, memory_order_release);
        empty = count ? 0 : empty + 1;
    }
}

/* Run tasks for as long as they come and the lane is in use. Between them, spin at first, and then
 * give way to other threads. Returns whether it was for lack of tasks that this one left. */
static int grt_follow(grt_team *team, int thread, _Atomic int *is_dismissed) {
    double bedtime = 0;
    for (int64_t turn = 0;; turn++) {
        const int size = grt_size_of(team);
        if (thread >= size || atomic_load_explicit(is_dismissed, memory_order_relaxed)) return 0;
        if (grt_has_tasks(atomic_load_explicit(&team->lanes[thread].range, memory_order_relaxed)))
            grt_help(team, thread, size, GRT_NEIGHBOURS), turn = 0;
        else if (turn == GRT_SPINS_BEFORE_SEARCH && team->has_tasks_left) grt_help(team, thread, size, size);
        else if (turn < GRT_SPINS) grt_pause();
        else if (turn == GRT_SPINS) bedtime = grt_now() + GRT_IDLE_SECONDS;
        else if (grt_now() < bedtime) sched_yield();
        else return 1;
    }
}

#endif
