/* Leaders share a pool whose threads keep moving between their teams, and ending under them. */
#define _GNU_SOURCE
#define GRT_SLEEP_MILLISECONDS 1

#include <assert.h>
#include <dirent.h>

#include "core/team_pool.h"

#ifndef ROUNDS
#define ROUNDS 60
#endif
enum { LEADERS = 5, PHASES = 5, MOST_TASKS = 43, MOST_THREADS = 9, CORES = 12 };

typedef struct {
    int count, threads, cells[PHASES][MOST_TASKS];
    _Atomic int is_in_task[MOST_THREADS];
} job;

static _Atomic int followers_tasks;

/* Each task reads what another left in the phase before. The last one of phase 3 declines. */
static int run_task(void *argument, int phase, int64_t index, int thread) {
    job *job = argument;
    assert(thread < job->threads && !job->is_in_task[thread]++);
    job->cells[phase][index] += 1 + (phase ? job->cells[phase - 1][(index + 1) % job->count] : 0);
    if (index % 7 == phase) usleep(1);
    followers_tasks += thread > 0;
    job->is_in_task[thread]--;
    return phase == 3 && index == job->count - 1;
}

/* A team on a machine with `cores`, whatever this one has. */
static grt_team *take_team(int most, int cores) {
    grt_team *team = grt_take_team(most, 0);
    grt_lock_pool();
    team->cores = cores;
    grt_share_out(team->pool);
    grt_unlock_pool();
    return team;
}

static void *lead(void *seed) {
    for (int round = 0; round < ROUNDS; round++) {
        job job = {1 + rand_r(seed) % MOST_TASKS, 2 + rand_r(seed) % (MOST_THREADS - 1)};
        grt_team *team = take_team(job.threads, 2 + rand_r(seed) % CORES);
        if (round % 4) grt_await_turn(team, grt_now() + 1e-3 * (rand_r(seed) % 8));
        for (int phase = 0; phase < PHASES; phase++) {
            assert(grt_run_tasks(team, run_task, &job, phase, job.count, NULL) == (phase == 3));
            if (rand_r(seed) % 8 == 0) usleep(rand_r(seed) % 4000);
        }
        grt_return_team(team);
        for (int i = 0; i < job.count; i++) assert(job.cells[PHASES - 1][i] == PHASES);
        usleep(rand_r(seed) % (round % 20 ? 3000 : 30000));
    }
    return NULL;
}

static void check_shares(void) {
    grt_team *first = take_team(20, CORES);
    assert(first->size == 20);
    grt_team *small = take_team(2, CORES), *second = take_team(CORES, CORES), *more[CORES];
    assert(small->size == 2 && second->size == 5 && first->size == 5);
    for (int i = 0; i < CORES; i++) more[i] = take_team(4, CORES);
    assert(small->size == 1 && second->size == 1 && first->size == 1);
    for (int i = 0; i < CORES; i++) grt_return_team(more[i]);
    grt_return_team(small), grt_return_team(first);
    usleep(2e6 * GRT_RESERVE_SECONDS);
    grt_review(second);
    assert(second->size == CORES);
    grt_return_team(second);
}

/* Runs that never end must not hold up another for good. */
static void check_turns(void) {
    grt_team *teams[5];
    for (int i = 0; i < 5; i++) grt_await_turn(teams[i] = take_team(2, 2), 1e300);
    assert(teams[4]->turn_ends > teams[0]->turn_ends + GRT_TURN_SECONDS / 2);
    for (int i = 0; i < 5; i++) grt_return_team(teams[i]);
}

static int count_threads(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *entry; (entry = readdir(tasks));) count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

static int has_all_ended(void) {
    grt_lock_pool();
    int is_empty = !grt_pools->crew && !grt_pools->queue && !grt_pools->leaders && !grt_pools->followers;
    grt_unlock_pool();
#if defined(__clang__) || defined(__SANITIZE_THREAD__) /* these keep threads of their own */
    return is_empty;
#endif
    return is_empty && count_threads() == 1;
}

int main(void) {
    pthread_t leaders[LEADERS];
    unsigned seeds[LEADERS] = {1, 2, 3, 4, 5};
    check_shares(), check_turns();
    for (int i = 0; i < LEADERS; i++) pthread_create(&leaders[i], NULL, lead, &seeds[i]);
    for (int i = 0; i < LEADERS; i++) pthread_join(leaders[i], NULL);
    for (int turn = 0; turn < 2000 && !has_all_ended(); turn++) usleep(10000);
    assert(has_all_ended() && followers_tasks);
}
