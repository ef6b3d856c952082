/* Every way in which a job is steered and ends, and sessions that are taken up again. */
#include "check.h"

#define CONTROL(job, action) drmaa_control(job, DRMAA_CONTROL_##action, WHY)

static double figure(const ending *end, const char *name) {
    char key[64];
    snprintf(key, sizeof key, " %s=", name);
    CHECK(strstr(end->usage, key));
    return atof(strstr(end->usage, key) + strlen(key));
}

static void endings(void) {
    id job = run(JOB("i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done; exit 3", DRMAA_NATIVE_SPECIFICATION, "-pe smp 2"));
    int state;
    UNTIL(state_of(job.text) == DRMAA_PS_DONE);
    ending end = reap(job.text, DRMAA_TIMEOUT_NO_WAIT);
    CHECK(end.exited && end.status == 3 && figure(&end, "exit_status") == 3 && figure(&end, "slots") == 2);
    CHECK(figure(&end, "cpu") > 0 && figure(&end, "wallclock") > 0 && figure(&end, "maxvmem") >= 0);
    CHECK(1e9 < figure(&end, "submission_time") && figure(&end, "submission_time") <= figure(&end, "end_time"));
    FAILS(drmaa_wait(job.text, NULL, 0, NULL, FOREVER, NULL, WHY), INVALID_JOB, "reaped");
    FAILS(drmaa_job_ps(job.text, &state, WHY), INVALID_JOB, "reaped");

    job = run(JOB("true"));
    UNTIL(state_of(job.text) == DRMAA_PS_DONE);
    CHECK(reap(job.text, DRMAA_TIMEOUT_NO_WAIT).exited);

    job = run(JOB("kill -TERM $$"));
    end = reap(DRMAA_JOB_IDS_SESSION_ANY, FOREVER);
    SAME(end.job.text, job.text);
    SAME(end.signal, "SIGTERM");
    SAME(reap(run(JOB("sleep 200", DRMAA_WCT_HLIMIT, "1")).text, FOREVER).signal, "SIGKILL");

    /* qsub's jobs would stay in the error state. */
    CHECK(reap(run(JOB("exit 100")).text, FOREVER).aborted);
    CHECK(reap(run(JOB("", DRMAA_REMOTE_COMMAND, "/no/such/program")).text, FOREVER).aborted);
    job = run(JOB("true", DRMAA_WD, "/no/such/directory"));
    UNTIL(state_of(job.text) == DRMAA_PS_FAILED);
    CHECK(reap(job.text, DRMAA_TIMEOUT_NO_WAIT).aborted);

    setenv("SGE_DRMAA_ALLOW_JOB_ERROR_STATE", "1", 1);
    job = run(JOB("exit 100"));
    unsetenv("SGE_DRMAA_ALLOW_JOB_ERROR_STATE");
    UNTIL(state_of(job.text) == DRMAA_PS_FAILED);
    SHELL("qstat -u '*' | grep Eqw");
    OK(CONTROL(job.text, TERMINATE));
    OK(drmaa_wait(job.text, NULL, 0, NULL, FOREVER, NULL, WHY));
}

static void steering(void) {
    id job = run(JOB("touch started; sleep 200", HELD, DRMAA_JOB_NAME, "steered"));
    CHECK(state_of(job.text) == DRMAA_PS_USER_ON_HOLD);
    FAILS(drmaa_wait(job.text, NULL, 0, NULL, 1, NULL, WHY), EXIT_TIMEOUT, "time");
    FAILS(drmaa_synchronize(LIST(job.text), DRMAA_TIMEOUT_NO_WAIT, 1, WHY), EXIT_TIMEOUT, "time");
    FAILS(CONTROL(job.text, SUSPEND), SUSPEND_INCONSISTENT_STATE, "not running");
    SHELL("qhold -h s steered && qmod -d all.q");
    CHECK(state_of(job.text) == DRMAA_PS_USER_SYSTEM_ON_HOLD);
    OK(CONTROL(job.text, RELEASE));
    CHECK(state_of(job.text) == DRMAA_PS_SYSTEM_ON_HOLD);
    SHELL("qrls -h s steered");
    CHECK(state_of(job.text) == DRMAA_PS_QUEUED_ACTIVE);
    OK(CONTROL(job.text, HOLD));
    CHECK(state_of(job.text) == DRMAA_PS_USER_ON_HOLD);
    SHELL("qmod -e all.q");
    OK(CONTROL(DRMAA_JOB_IDS_SESSION_ALL, RELEASE));
    UNTIL(EXISTS("started"));
    FAILS(CONTROL(job.text, RESUME), RESUME_INCONSISTENT_STATE, "not suspended");
    OK(CONTROL(job.text, SUSPEND));
    CHECK(state_of(job.text) == DRMAA_PS_USER_SUSPENDED);
    SHELL("qmod -sq all.q");
    UNTIL(state_of(job.text) == DRMAA_PS_USER_SYSTEM_SUSPENDED);
    OK(CONTROL(job.text, RESUME));
    CHECK(state_of(job.text) == DRMAA_PS_SYSTEM_SUSPENDED);
    SHELL("qmod -usq all.q");
    UNTIL(state_of(job.text) == DRMAA_PS_RUNNING);
    OK(CONTROL(job.text, TERMINATE));
    ending end = reap(job.text, FOREVER);
    CHECK(end.aborted && figure(&end, "exit_status") == 137);
}

static void tasks_that_never_ran(void) {
    drmaa_job_ids_t *ids;
    drmaa_attr_values_t *usage;
    id first, second, ended;
    int stat, aborted;
    OK(drmaa_run_bulk_jobs(&ids, JOB("true", HELD), 1, 1000, 1, WHY));
    OK(drmaa_get_next_job_id(ids, first.text, sizeof first.text));
    OK(drmaa_get_next_job_id(ids, second.text, sizeof second.text));
    drmaa_release_job_ids(ids);
    OK(CONTROL(second.text, TERMINATE));
    CHECK(state_of(first.text) == DRMAA_PS_USER_ON_HOLD && state_of(second.text) == DRMAA_PS_FAILED);
    FAILS(drmaa_wait(DRMAA_JOB_IDS_SESSION_ANY, ended.text, sizeof ended.text, &stat, FOREVER, &usage, WHY), NO_RUSAGE,
          second.text);
    SAME(ended.text, second.text);
    CHECK(drmaa_wifaborted(&aborted, stat, WHY) == 0 && aborted);
    OK(CONTROL(DRMAA_JOB_IDS_SESSION_ALL, TERMINATE));
    OK(drmaa_synchronize(LIST(DRMAA_JOB_IDS_SESSION_ALL), FOREVER, 1, WHY));
    FAILS(drmaa_wait(DRMAA_JOB_IDS_SESSION_ANY, NULL, 0, NULL, FOREVER, NULL, WHY), INVALID_JOB, "no job");
}

static void later_sessions(void) {
    char contact[DRMAA_CONTACT_BUFFER];
    id job = run(JOB("exit 4", HELD));
    OK(drmaa_get_contact(contact, sizeof contact, WHY));
    OK(drmaa_exit(WHY));

    OK(drmaa_init(NULL, WHY));
    run(JOB("true", HELD));
    CHECK(state_of(job.text) == DRMAA_PS_USER_ON_HOLD);
    FAILS(drmaa_wait(job.text, NULL, 0, NULL, FOREVER, NULL, WHY), INVALID_JOB, "not of this session");
    OK(drmaa_exit(WHY));

    OK(drmaa_init(contact, WHY));
    OK(CONTROL(DRMAA_JOB_IDS_SESSION_ALL, RELEASE));
    OK(drmaa_synchronize(LIST(DRMAA_JOB_IDS_SESSION_ALL), FOREVER, 0, WHY));
    CHECK(reap(job.text, DRMAA_TIMEOUT_NO_WAIT).status == 4);
    SHELL("qstat -u '*' | grep hqw");
}

int main(void) {
    OK(drmaa_init(NULL, WHY));
    endings();
    steering();
    tasks_that_never_ran();
    later_sessions();
    OK(drmaa_exit(WHY));
}
