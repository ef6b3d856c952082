/* The master is killed while this waits, and a job ends before it is back. */
#include <pthread.h>

#include "check.h"

static id job;

static void *wait_for_job(void *unused) {
    ending end = reap(job.text, FOREVER);
    CHECK(end.exited && end.status == 7 && strstr(end.usage, " exit_status=7.0"));
    return unused;
}

int main(void) {
    pthread_t waiter;
    int state;
    OK(drmaa_init(NULL, WHY));
    job = run(JOB("touch started; until test -e go; do sleep 0.05; done; touch ended; exit 7"));
    UNTIL(EXISTS("started"));
    FAILS(drmaa_wait(job.text, NULL, 0, NULL, DRMAA_TIMEOUT_NO_WAIT, NULL, WHY), EXIT_TIMEOUT, "time");
    OK(pthread_create(&waiter, NULL, wait_for_job, NULL));
    SHELL("touch waiting");

    UNTIL(EXISTS("go"));
    FAILS(drmaa_job_ps(job.text, &state, WHY), DRM_COMMUNICATION_FAILURE, "qmaster");
    FAILS(drmaa_synchronize(LIST(job.text), 1, 0, WHY), EXIT_TIMEOUT, "time");
    SHELL("touch unreachable");

    OK(pthread_join(waiter, NULL));
    UNTIL(EXISTS("back"));
    CHECK(status_of(run(JOB("exit 2")).text) == 2);
    OK(drmaa_exit(WHY));
}
