/* Threads submit, poll and wait at once. Each job is reaped exactly once, by whoever asked for it. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "check.h"

enum { THREADS = 8, ROUNDS = 5, TASKS = 40 };

static id held;
static atomic_int times_reaped[TASKS + 1];

static void *submit_and_wait(void *number) {
    char command[32];
    snprintf(command, sizeof command, "exit %d", (int)(intptr_t)number);
    for (int round = 0; round < ROUNDS; round++) {
        id job = run(JOB(command));
        if (round % 2) UNTIL(state_of(job.text) == DRMAA_PS_DONE);
        CHECK(reap(job.text, round % 2 ? DRMAA_TIMEOUT_NO_WAIT : FOREVER).status == (intptr_t)number);
    }
    return NULL;
}

static void *reap_any(void *unused) {
    id task;
    int error;
    while (!(error = drmaa_wait(DRMAA_JOB_IDS_SESSION_ANY, task.text, sizeof task.text, NULL, FOREVER, NULL, WHY)))
        times_reaped[atoi(strchr(task.text, '.') + 1)]++;
    CHECK(error == DRMAA_ERRNO_INVALID_JOB);
    return unused;
}

static void *wait_in_vain(void *unused) {
    FAILS(drmaa_wait(held.text, NULL, 0, NULL, FOREVER, NULL, WHY), NO_ACTIVE_SESSION, "session");
    return unused;
}

static void in_threads(void *(*work)(void *)) {
    pthread_t threads[THREADS];
    for (intptr_t number = 0; number < THREADS; number++) OK(pthread_create(&threads[number], NULL, work, (void *)number));
    for (int number = 0; number < THREADS; number++) OK(pthread_join(threads[number], NULL));
}

int main(void) {
    drmaa_job_ids_t *ids;
    pthread_t sleeper;
    OK(drmaa_init(NULL, WHY));
    OK(drmaa_run_bulk_jobs(&ids, JOB("true"), 1, TASKS, 1, WHY));
    drmaa_release_job_ids(ids);
    in_threads(reap_any);
    for (int task = 1; task <= TASKS; task++) CHECK(times_reaped[task] == 1);

    /* One thread's endless wait holds nobody up, and ends with the session. */
    held = run(JOB("true", HELD));
    OK(pthread_create(&sleeper, NULL, wait_in_vain, NULL));
    in_threads(submit_and_wait);
    OK(drmaa_exit(WHY));
    OK(pthread_join(sleeper, NULL));
}
