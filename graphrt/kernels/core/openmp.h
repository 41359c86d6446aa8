/* How many threads OpenMP's settings allow, with stand-ins for a build without it.
 *
 * libgomp's default count is the size of the affinity mask as it loads, and it reports that just
 * as it does a limit that was asked for. A limit holds, but the default must follow a wider mask.
 */
#ifndef GRT_OPENMP_H
#define GRT_OPENMP_H

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef _OPENMP
#include <omp.h>
#define GRT_HAS_OPENMP 1
#else
#define GRT_HAS_OPENMP 0
#define omp_get_thread_num() 0
#define omp_get_max_threads() GRT_MAX_THREADS
#define omp_get_thread_limit() GRT_MAX_THREADS
#define omp_get_num_procs() (int)sysconf(_SC_NPROCESSORS_ONLN)
#define omp_get_proc_bind() 0
#define omp_in_parallel() 0
#define omp_set_dynamic(is_dynamic)
#define omp_set_num_threads(count) (void)(count)
#endif

enum { GRT_MAX_THREADS = 256 };

static int grt_openmp_default; /* 0 if the environment gave it */
static int grt_settings_key = -1;

static inline int grt_least(int a, int b) { return a < b ? a : b; }

static inline void grt_note_openmp_default(void) {
    if (!getenv("OMP_NUM_THREADS")) grt_openmp_default = omp_get_max_threads();
}

/* libgomp gives a thread settings of its own when it first changes one, and fills a thread-specific
 * key to free them. A new thread shows which key that is. Linux's C libraries read unused ones as NULL. */
static void *grt_watch_keys(void *unused) {
#ifdef __linux__
    const int count = omp_get_max_threads();
    char was_filled[PTHREAD_KEYS_MAX];
    for (int key = 0; key < PTHREAD_KEYS_MAX; key++) was_filled[key] = pthread_getspecific(key) != NULL;
    omp_set_num_threads(count);
    for (int key = 0; key < PTHREAD_KEYS_MAX; key++)
        if (!was_filled[key] && pthread_getspecific(key)) grt_settings_key = key;
#endif
    return unused;
}

static void grt_find_settings_key(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, grt_watch_keys, NULL) == 0) pthread_join(thread, NULL);
}

/* Whether this thread surely has asked for no limit. */
static int grt_has_default_settings(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, grt_find_settings_key);
    return grt_settings_key >= 0 && !pthread_getspecific((pthread_key_t)grt_settings_key);
}

/* What OpenMP allows this thread at the moment, if it may use `cores`. threadpoolctl sets it.
 * An outdated default is raised rather than ignored, since threadpoolctl puts back what it finds. */
static int grt_openmp_limit(int cores) {
    static _Thread_local int raised_to;
    if (omp_in_parallel()) return 1;
    int most = omp_get_max_threads();
    if (most <= 0) most = GRT_MAX_THREADS; /* LLVM's may be negative if OMP_NUM_THREADS is junk */
    if (most < cores && (most == raised_to || (most == grt_openmp_default && grt_has_default_settings())))
        omp_set_num_threads(most = raised_to = cores);
    return grt_least(most, omp_get_thread_limit());
}

#endif
