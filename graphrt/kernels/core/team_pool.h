/* The pool: shares out the cores among the runs that want them, and starts and ends its threads.
 *
 * It only sets each team's size. A thread whose lane falls out of use comes back by itself and takes
 * a vacant one, so nobody waits for a thread to move, and a team without followers still finishes.
 *
 * The threads are one long-lived OpenMP region that no leader is part of, so none meets an OpenMP
 * barrier, which on a busy machine costs a time slice. The region is opened by a new thread, so it
 * owes nothing to OpenMP's state in the caller, which a fork leaves broken.
 */
#ifndef GRT_TEAM_POOL_H
#define GRT_TEAM_POOL_H

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cores.h"
#include "float_mode.h"
#include "openmp.h"
#include "team.h"

#ifdef KMP_VERSION_MAJOR /* each of LLVM's threads has malloc reserve a heap, of eight stacks' size */
enum { GRT_SCARCE_SHARE = 16 };
#else
enum { GRT_SCARCE_SHARE = 2 };
#endif

/* A server's thread that has ended one run soon starts another, so its cores are kept this long. */
static const double GRT_RESERVE_SECONDS = 2e-3;
/* See grt_await_turn. A run that waits looks for no signals. */
static const double GRT_TURN_SECONDS = 0.02, GRT_LONGEST_WAIT_SECONDS = 0.2;
#ifndef GRT_SLEEP_MILLISECONDS
#define GRT_SLEEP_MILLISECONDS 5000 /* after which the threads end */
#endif

/* The threads of one OpenMP region. A region cannot grow, so a larger one takes its place. */
typedef struct {
    _Alignas(128) _Atomic int is_dismissed;
    int size;
    struct grt_pool *pool;
} grt_crew;

/* Threads inherit their affinity mask, so callers with different masks have different pools. */
typedef struct grt_pool {
    uint64_t mask;
    struct grt_pool *next;
    grt_team *teams; /* by rising capacity */
    grt_team *queue; /* those that await a turn, oldest first */
    grt_crew *crew;
    int leaders, followers, sleepers;
    int crowd; /* the most leaders that there were lately */
    double crowd_until;
    int64_t returns; /* of threads from teams */
    pthread_cond_t alarm, dismissal;
} grt_pool;

static pthread_mutex_t grt_pool_mutex = PTHREAD_MUTEX_INITIALIZER;
static grt_pool *grt_pools;

static void grt_lock_pool(void) { pthread_mutex_lock(&grt_pool_mutex); }
static void grt_unlock_pool(void) { pthread_mutex_unlock(&grt_pool_mutex); }

static void grt_resize(grt_team *team, int size) {
    if (size > team->size) team->lacks_followers = 1;
    if (size != team->size) team->size = size;
}

/* Each leader has a core, and an equal share of the others as far as it can use it. One that is
 * alone has all that it asked for. Idle teams keep their followers while there are cores to spare. */
static void grt_share_out(grt_pool *pool) {
    if (pool->crowd && grt_now() >= pool->crowd_until) pool->crowd = 0;
    int claims = pool->crowd > pool->leaders ? pool->crowd : pool->leaders, cores = 0;
    for (grt_team *team = pool->teams; team; team = team->next) {
        if (team->is_taken && team->cores > cores) cores = team->cores;
        if (team->is_taken && claims == 1 && team->capacity > cores) cores = team->capacity;
    }
    int spare = cores > claims ? cores - claims : 0;
    for (grt_team *team = pool->teams; team; team = team->next) {
        if (!team->is_taken) continue;
        grt_resize(team, grt_least(team->capacity, 1 + (spare + claims - 1) / claims));
        spare -= team->size - 1, claims--;
    }
    for (grt_team *team = pool->teams; team; team = team->next) {
        if (team->is_taken) continue;
        grt_resize(team, grt_least(team->size, 1 + spare));
        spare -= team->size - 1;
    }
}

static void grt_dismiss_crew(grt_pool *pool) {
    pool->crew->is_dismissed = 1;
    pool->crew = NULL;
    for (grt_team *team = pool->teams; team; team = team->next) team->lacks_followers = 1;
    pthread_cond_broadcast(&pool->alarm);
    pthread_cond_broadcast(&pool->dismissal);
}

/* Only while no team has a follower. */
static void grt_free_idle_teams(grt_pool *pool) {
    for (grt_team **link = &pool->teams, *team; (team = *link);) {
        if (team->is_taken) link = &team->next;
        else *link = team->next, free(team);
    }
}

/* A team that has called for followers, and its vacant lane. `*thread` is tried first, since this
 * core's cache may still hold that lane's part of the weights. */
static grt_team *grt_find_vacancy(grt_pool *pool, int *thread) {
    for (grt_team *team = pool->teams; team; team = team->next) {
        const char *vacant = team->is_calling ? memchr(team->has_follower + 1, 0, team->size - 1) : NULL;
        if (!vacant) continue;
        if (*thread >= team->size || team->has_follower[*thread]) *thread = vacant - team->has_follower;
        return team;
    }
    return NULL;
}

static struct timespec grt_time_in(double seconds) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    const int64_t nanoseconds = time.tv_nsec + (int64_t)(1e9 * seconds);
    return (struct timespec){time.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

/* Returns whether the time ran out. */
static int grt_sleep(grt_pool *pool) {
    const struct timespec until = grt_time_in(1e-3 * GRT_SLEEP_MILLISECONDS);
    pool->sleepers++;
    const int status = pthread_cond_timedwait(&pool->alarm, &grt_pool_mutex, &until);
    pool->sleepers--;
    return status == ETIMEDOUT;
}

/* The life of a thread. The last to come back from a team ends the crew, if it sleeps undisturbed. */
static void grt_serve(grt_crew *crew, int thread) {
    grt_pool *pool = crew->pool;
    grt_lock_pool();
    int64_t returned_as = crew->is_dismissed ? 0 : ++pool->returns;
    for (int has_slept_out = 0; !crew->is_dismissed;) {
        grt_team *team = grt_find_vacancy(pool, &thread);
        if (team) {
            team->has_follower[thread] = 1, pool->followers++;
            grt_unlock_pool();
            const int was_idle = grt_follow(team, thread, &crew->is_dismissed);
            grt_lock_pool();
            team->has_follower[thread] = 0, pool->followers--;
            if (was_idle) team->is_calling = 0;
            team->lacks_followers = 1;
            if (!crew->is_dismissed) returned_as = ++pool->returns;
            has_slept_out = 0;
        } else if (has_slept_out && returned_as == pool->returns && !pool->followers) {
            grt_dismiss_crew(pool);
            grt_free_idle_teams(pool);
        } else {
            has_slept_out = grt_sleep(pool);
        }
    }
    grt_unlock_pool();
}

static void grt_await_dismissal(grt_crew *crew) {
    grt_lock_pool();
    while (!crew->is_dismissed) pthread_cond_wait(&crew->pool->dismissal, &grt_pool_mutex);
    grt_unlock_pool();
}

static void *grt_pass_gate(void *gate) {
    pthread_mutex_lock(gate);
    pthread_mutex_unlock(gate);
    return NULL;
}

/* OpenMP ends the process if it cannot start a thread, so first see how many can be. A process
 * that is short of threads or address space gives only a share of what it has left. */
static int grt_startable_threads(int wanted) {
    pthread_t threads[GRT_MAX_THREADS];
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    int count = 0;
    pthread_mutex_lock(&gate);
    while (count < wanted && pthread_create(&threads[count], NULL, grt_pass_gate, &gate) == 0) count++;
    pthread_mutex_unlock(&gate);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    return count == wanted ? count : count / GRT_SCARCE_SHARE;
}

/* If there are fewer followers than lanes, the others drain those too. */
static void *grt_host_crew(void *argument) {
    grt_crew *crew = argument;
    /* With OMP_PROC_BIND this thread shares the leader's core, so it sleeps instead of following. */
    const int first = omp_get_proc_bind() ? 0 : 1;
    __attribute__((unused)) const int members = 1 + grt_startable_threads(crew->size - first);
    omp_set_dynamic(0); /* or the load at this moment would size the crew for life */
#ifdef _OPENMP
#pragma omp parallel num_threads(members)
#endif
    {
        const int thread = first + omp_get_thread_num();
        const uint64_t mode = grt_use_standard_mode(1);
        if (thread == 0) grt_await_dismissal(crew);
        else grt_serve(crew, thread);
        grt_set_float_mode(mode); /* LLVM's OpenMP keeps the thread for others */
    }
    free(crew);
    return NULL;
}

static void grt_start_crew(grt_pool *pool, int size) {
    grt_crew *crew = aligned_alloc(128, sizeof(grt_crew));
    if (!crew) return;
    *crew = (grt_crew){.size = size, .pool = pool};
    sigset_t all, before; /* signals stay with the program's own threads */
    pthread_t host;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    uint64_t mode = grt_use_standard_mode(0); /* new threads inherit it */
    int has_failed = pthread_create(&host, NULL, grt_host_crew, crew);
    grt_set_float_mode(mode);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (has_failed) {
        free(crew);
        return;
    }
    pthread_detach(host);
    if (pool->crew) grt_dismiss_crew(pool);
    pool->crew = crew;
}

/* Wake or start threads for the team's vacant lanes. */
static __attribute__((noinline)) void grt_call_followers(grt_team *team) {
    grt_pool *pool = team->pool;
    int vacant = 0, wanted = 0;
    grt_lock_pool();
    team->is_calling = 1;
    for (int thread = 1; thread < team->size; thread++) vacant += !team->has_follower[thread];
    for (grt_team *each = pool->teams; each; each = each->next) wanted += each->is_calling ? each->size - 1 : 0;
    wanted = grt_least(wanted, GRT_MAX_THREADS - 1);
    if (vacant && wanted > (pool->crew ? pool->crew->size : 0)) grt_start_crew(pool, wanted);
    team->lacks_followers = 0;
    const int sleepers = pool->sleepers;
    grt_unlock_pool();
    if (sleepers && vacant >= sleepers) pthread_cond_broadcast(&pool->alarm);
    else while (sleepers && vacant--) pthread_cond_signal(&pool->alarm);
}

/* The cores of runs that have ended come free with time, so a team that is short asks again. */
static __attribute__((noinline)) void grt_review(grt_team *team) {
    const double now = grt_now();
    if (now < team->review_at) return;
    team->review_at = now + GRT_RESERVE_SECONDS / 2;
    grt_lock_pool();
    grt_share_out(team->pool);
    grt_unlock_pool();
}

static inline int grt_may_have_followers(grt_team *team) {
    if (grt_size_of(team) < team->capacity) grt_review(team);
    return grt_size_of(team) > 1;
}

/* As grt_lead, with the threads that are free at the moment. */
static inline int grt_run_tasks(grt_team *team, grt_task_function function, void *job, int phase,
                                int64_t count, grt_watch *watch) {
    if (grt_may_have_followers(team) && team->lacks_followers) grt_call_followers(team);
    return grt_lead(team, function, job, phase, count, watch);
}

static grt_pool *grt_pool_for(uint64_t mask) {
    grt_pool *pool = grt_pools;
    while (pool && pool->mask != mask) pool = pool->next;
    if (pool || !(pool = malloc(sizeof(grt_pool)))) return pool;
    *pool = (grt_pool){.mask = mask, .next = grt_pools};
    pthread_cond_init(&pool->alarm, NULL);
    pthread_cond_init(&pool->dismissal, NULL);
    return grt_pools = pool;
}

/* A follower may linger from the team's last run, so its capacity must be the same for all. */
static grt_team *grt_idle_team(grt_pool *pool, int capacity) {
    grt_team **link = &pool->teams;
    for (; *link && (*link)->capacity <= capacity; link = &(*link)->next)
        if ((*link)->capacity == capacity && !(*link)->is_taken) return *link;
    const size_t bytes = sizeof(grt_team) + capacity * sizeof(grt_lane);
    grt_team *team = aligned_alloc(128, bytes);
    if (!team) return NULL;
    memset(team, 0, bytes);
    team->capacity = capacity, team->pool = pool, team->next = *link;
    team->size = 1;
    pthread_cond_init(&team->turn, NULL);
    return *link = team;
}

/* A team of up to `most` threads, counting the caller; or NULL if that is one.
 * A default is all that the process may use, and shrinks with the limits now in force. */
static grt_team *grt_take_team(int most, int is_default) {
    const grt_cores found = grt_find_recent_cores();
    const int cores = is_default ? grt_least(most, found.count) : found.count;
    if (is_default) most = grt_least(cores, grt_openmp_limit(found.count));
    if (most < 2) return NULL;
    grt_lock_pool();
    grt_pool *pool = grt_pool_for(found.mask);
    grt_team *team = pool ? grt_idle_team(pool, most) : NULL;
    if (team) {
        team->is_taken = 1, team->cores = cores, pool->leaders++;
        if (!pool->crew) team->lacks_followers = 1; /* it may have failed to start */
        grt_share_out(pool);
    }
    grt_unlock_pool();
    return team;
}

static void grt_begin_turn(grt_team *team, double now) {
    grt_team **link = &team->pool->queue;
    while (*link != team) link = &(*link)->next_in_queue;
    *link = team->next_in_queue;
    team->is_queued = 0, team->turn_ends = now + GRT_TURN_SECONDS;
    pthread_cond_signal(&team->turn);
}

/* Two for each core, so that none is idle while the next run's thread wakes. */
static void grt_give_turns(grt_pool *pool, double now) {
    int turns = 0;
    for (grt_team *team = pool->teams; team; team = team->next) turns += team->turn_ends > now;
    while (pool->queue && turns++ < 2 * pool->queue->cores) grt_begin_turn(pool->queue, now);
}

/* More runs than cores evict each other's caches, and the system and the GIL serve some of them
 * far later than others. So they take turns, in order. A run goes on when its turn is over, but
 * holds up no other. Nobody watches for that, so each waits only until those ahead must have ended. */
static void grt_await_turn(grt_team *team, double deadline) {
    grt_pool *pool = team->pool;
    const double now = grt_now();
    int ahead = 0;
    grt_lock_pool();
    grt_team **link = &pool->queue;
    while (*link) link = &(*link)->next_in_queue, ahead++;
    *link = team, team->next_in_queue = NULL, team->is_queued = 1;
    grt_give_turns(pool, now);
    if (team->is_queued) {
        double seconds = GRT_TURN_SECONDS * (1 + ahead / (2 * team->cores));
        if (seconds > GRT_LONGEST_WAIT_SECONDS) seconds = GRT_LONGEST_WAIT_SECONDS;
        if (seconds > deadline - now) seconds = deadline > now ? deadline - now : 0;
        const struct timespec until = grt_time_in(seconds);
        while (team->is_queued && !pthread_cond_timedwait(&team->turn, &grt_pool_mutex, &until)) continue;
        if (team->is_queued) grt_begin_turn(team, grt_now());
    }
    grt_unlock_pool();
}

static void grt_return_team(grt_team *team) {
    grt_pool *pool = team->pool;
    grt_lock_pool();
    if (pool->leaders > 1 && pool->leaders >= pool->crowd)
        pool->crowd = pool->leaders, pool->crowd_until = grt_now() + GRT_RESERVE_SECONDS;
    team->is_taken = 0, team->turn_ends = 0, pool->leaders--;
    if (pool->queue) grt_give_turns(pool, grt_now());
    grt_unlock_pool();
}

/* Followers may have left while the tasks were held. */
static void grt_resume_tasks(void) {
    grt_restore_tasks();
    for (grt_team *team = grt_left_team; team; team = team->outer) grt_call_followers(team);
}

/* The child of a fork has none of the threads, so it starts pools of its own. A run that forked
 * goes on with its old team, alone. */
static void grt_forget_pools(void) {
    for (grt_pool *pool = grt_pools; pool; pool = pool->next) {
        for (grt_team *team = pool->teams; team; team = team->next) team->size = 1;
        pool->teams = pool->queue = NULL, pool->sleepers = 0;
    }
    grt_pools = NULL;
    grt_unlock_pool();
}

/* Before a fork these run last to first, and after it first to last. */
static inline void grt_prepare_for_forks(void) {
    pthread_atfork(grt_lock_pool, grt_unlock_pool, grt_forget_pools);
    pthread_atfork(grt_hold_tasks, grt_resume_tasks, grt_restore_tasks);
}

#endif
