/* Starts teams, lends them to runs, and ends those that go unused.
 *
 * A team's followers are one long-lived OpenMP region that the leader is not part of, so it never
 * meets an OpenMP barrier, which on a busy machine costs a time slice. The region is opened by a
 * new thread, so it owes nothing to OpenMP's state in the caller, which a fork leaves broken.
 */
#ifndef GRT_TEAM_POOL_H
#define GRT_TEAM_POOL_H

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "float_mode.h"
#include "openmp.h"
#include "team.h"

#ifdef KMP_VERSION_MAJOR /* each of LLVM's threads has malloc reserve a heap, of eight stacks' size */
enum { GRT_SCARCE_SHARE = 16 };
#else
enum { GRT_SCARCE_SHARE = 2 };
#endif
static const double GRT_RECOUNT_SECONDS = 0.005;
#ifdef CLOCK_MONOTONIC_COARSE
#define GRT_COARSE_CLOCK CLOCK_MONOTONIC_COARSE
#else
#define GRT_COARSE_CLOCK CLOCK_MONOTONIC
#endif

static struct {
    pthread_mutex_t mutex;
    grt_team *teams;
    int busy_threads;
} grt_pool = {PTHREAD_MUTEX_INITIALIZER, NULL, 0};

/* The cores that this thread's team could use. OMP_PROC_BIND ties the thread itself to one. */
static int grt_count_cores(void) {
#ifdef CPU_COUNT
    cpu_set_t cores;
    if (!omp_get_proc_bind() && sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
#endif
    return omp_get_num_procs();
}

/* The same, for runs, which cannot each afford a system call. */
static int grt_recent_cores(void) {
    static _Thread_local int cores;
    static _Thread_local double recount_at;
    struct timespec clock;
    clock_gettime(GRT_COARSE_CLOCK, &clock);
    const double now = clock.tv_sec + 1e-9 * clock.tv_nsec;
    if (now >= recount_at) cores = grt_count_cores(), recount_at = now + GRT_RECOUNT_SECONDS;
    return cores;
}

/* Take the team out of the pool and wake its followers to leave, unless a run has it. */
static int grt_dismiss(grt_team *team) {
    pthread_mutex_lock(&grt_pool.mutex);
    int is_unused = !team->is_taken;
    for (grt_team **link = &grt_pool.teams; is_unused && *link; link = &(*link)->next) {
        if (*link != team) continue;
        *link = team->next;
        break;
    }
    pthread_mutex_unlock(&grt_pool.mutex);
    if (!is_unused) return 0;
    pthread_mutex_lock(&team->mutex);
    team->is_dismissed = 1;
    pthread_cond_broadcast(&team->alarm);
    pthread_cond_broadcast(&team->dismissal);
    pthread_mutex_unlock(&team->mutex);
    return 1;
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
static void *grt_host_followers(void *argument) {
    grt_team *team = argument;
    /* With OMP_PROC_BIND this thread shares the leader's core, so it sleeps instead of following. */
    const int first = omp_get_proc_bind() ? 0 : 1;
    __attribute__((unused)) const int members = 1 + grt_startable_threads(team->size - first - 1);
    omp_set_dynamic(0); /* or the load at this moment would size the team for life */
#ifdef _OPENMP
#pragma omp parallel num_threads(members)
#endif
    {
        const int thread = first + omp_get_thread_num();
        const uint64_t mode = grt_use_standard_mode(1);
        if (thread == 0) grt_await_dismissal(team);
        else do grt_follow(team, thread);
        while (!grt_dismiss(team));
        grt_set_float_mode(mode); /* LLVM's OpenMP keeps the thread for others */
    }
    free(team);
    return NULL;
}

static grt_team *grt_new_team(int size) {
    size_t bytes = sizeof(grt_team) + size * sizeof(grt_lane);
    grt_team *team = aligned_alloc(128, bytes);
    if (!team) return NULL;
    memset(team, 0, bytes);
    team->size = size;
    pthread_mutex_init(&team->mutex, NULL);
    pthread_cond_init(&team->alarm, NULL);
    pthread_cond_init(&team->dismissal, NULL);
    sigset_t all, before; /* signals stay with the program's own threads */
    pthread_t host;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    uint64_t mode = grt_use_standard_mode(0); /* new threads inherit it */
    int has_failed = pthread_create(&host, NULL, grt_host_followers, team);
    grt_set_float_mode(mode);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (has_failed) {
        free(team);
        return NULL;
    }
    pthread_detach(host);
    team->next = grt_pool.teams;
    return grt_pool.teams = team;
}

/* A team of `size` threads, counting the caller; or NULL if other runs have the cores.
 * A default size is all that the process may use, and shrinks with the limits now in force. */
static grt_team *grt_take_team(int size, int is_default) {
    const int cores = is_default ? grt_least(size, grt_recent_cores()) : grt_recent_cores();
    if (is_default) size = grt_least(cores, grt_openmp_limit(grt_recent_cores()));
    if (size < 2) return NULL;
    grt_team *team = NULL;
    pthread_mutex_lock(&grt_pool.mutex);
    if (grt_pool.busy_threads == 0 || grt_pool.busy_threads + size <= cores) {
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
    if (team->is_taken) grt_pool.busy_threads -= team->size;
    team->is_taken = 0;
    pthread_mutex_unlock(&grt_pool.mutex);
}

static void grt_lock_pool(void) { pthread_mutex_lock(&grt_pool.mutex); }
static void grt_unlock_pool(void) { pthread_mutex_unlock(&grt_pool.mutex); }

/* The child of a fork has none of the followers, so it starts teams of its own. A run that forked
 * goes on with its old team, alone. */
static void grt_forget_teams(void) {
    for (grt_team *team = grt_pool.teams; team; team = team->next) team->has_sleepers = team->is_taken = 0;
    grt_pool.teams = NULL;
    grt_pool.busy_threads = 0;
    grt_unlock_pool();
}

static inline void grt_prepare_for_forks(void) {
    pthread_atfork(grt_lock_pool, grt_unlock_pool, grt_forget_teams);
}

#endif
