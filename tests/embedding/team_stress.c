/* Several leaders borrow teams of several sizes, which keep ending under them. */
#define _GNU_SOURCE
#define GRT_SLEEP_MILLISECONDS 1

#include <assert.h>
#include <dirent.h>

#include "core/team_pool.h"

enum { LEADERS = 3, ROUNDS = 60, PHASES = 5, MOST_TASKS = 23 };

/* Each task reads what another left in the phase before. The last one of phase 3 declines. */
static int run_task(void *job, int phase, int64_t index, int thread) {
    int(*cells)[MOST_TASKS] = job, count = cells[PHASES][0];
    assert(thread < cells[PHASES][1]);
    cells[phase][index] += 1 + (phase ? cells[phase - 1][(index + 1) % count] : 0);
    return phase == 3 && index == count - 1;
}

static void *lead(void *seed) {
    for (int round = 0; round < ROUNDS; round++) {
        int size = 2 + rand_r(seed) % 3, count = 1 + rand_r(seed) % MOST_TASKS;
        int cells[PHASES + 1][MOST_TASKS] = {[PHASES] = {count, size}};
        grt_team *team;
        while (!(team = grt_take_team(size, 0))) usleep(100);
        for (int phase = 0; phase < PHASES; phase++) {
            assert(grt_run_tasks(team, run_task, cells, phase, count, NULL) == (phase == 3));
            if (rand_r(seed) % 8 == 0) usleep(rand_r(seed) % 4000);
        }
        grt_return_team(team);
        for (int i = 0; i < count; i++) assert(cells[PHASES - 1][i] == PHASES);
        usleep(rand_r(seed) % 5000);
    }
    return NULL;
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
    int is_empty = grt_pool.teams == NULL && grt_pool.busy_threads == 0;
    grt_unlock_pool();
#if defined(__clang__) || defined(__SANITIZE_THREAD__) /* these keep threads of their own */
    return is_empty;
#endif
    return is_empty && count_threads() == 1;
}

int main(void) {
    pthread_t leaders[LEADERS];
    unsigned seeds[LEADERS] = {1, 2, 3};
    for (int i = 0; i < LEADERS; i++) pthread_create(&leaders[i], NULL, lead, &seeds[i]);
    for (int i = 0; i < LEADERS; i++) pthread_join(leaders[i], NULL);
    for (int turn = 0; turn < 2000 && !has_all_ended(); turn++) usleep(10000);
    assert(has_all_ended());
}
