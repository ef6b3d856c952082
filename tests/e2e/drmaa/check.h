/* What the test programs share. The first check that fails ends the program and names its line. */
#include <drmaa.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define FOREVER DRMAA_TIMEOUT_WAIT_FOREVER
#define WHY why, sizeof why
static __thread char why[DRMAA_ERROR_STRING_BUFFER];

#define CHECK(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "%s:%d: %s (last diagnosis: %s)\n", __FILE__, __LINE__, #condition, why); \
            exit(1); \
        } \
    } while (0)
#define OK(call) CHECK((call) == DRMAA_ERRNO_SUCCESS)
#define FAILS(call, error, cause) CHECK((call) == DRMAA_ERRNO_##error && strstr(why, cause))
#define SAME(one, other) CHECK(strcmp(one, other) == 0)
#define SHELL(command) CHECK(system(command) == 0)
#define UNTIL(condition) while (!(condition)) usleep(10000)
#define EXISTS(path) (access(path, F_OK) == 0)
#define LIST(...) ((const char *[]){__VA_ARGS__, NULL})

/* Only keeps a broken test from hanging. */
__attribute__((constructor)) static void limit_time(void) { alarm(240); }

typedef struct { char text[DRMAA_JOBNAME_BUFFER]; } id;

/* A job that runs a shell command here. Pairs of attribute and value follow, up to a NULL. */
static inline drmaa_job_template_t *template_of(const char *command, ...) {
    drmaa_job_template_t *job;
    char here[4096];
    va_list pairs;
    OK(drmaa_allocate_job_template(&job, WHY));
    OK(drmaa_set_attribute(job, DRMAA_REMOTE_COMMAND, "/bin/sh", WHY));
    OK(drmaa_set_vector_attribute(job, DRMAA_V_ARGV, LIST("-c", command), WHY));
    OK(drmaa_set_attribute(job, DRMAA_WD, getcwd(here, sizeof here), WHY));
    va_start(pairs, command);
    for (const char *name; (name = va_arg(pairs, const char *));)
        OK(drmaa_set_attribute(job, name, va_arg(pairs, const char *), WHY));
    va_end(pairs);
    return job;
}
#define JOB(...) template_of(__VA_ARGS__, NULL)
#define HELD DRMAA_JS_STATE, DRMAA_SUBMISSION_STATE_HOLD

static inline id run(drmaa_job_template_t *job) {
    id submitted;
    OK(drmaa_run_job(submitted.text, sizeof submitted.text, job, WHY));
    OK(drmaa_delete_job_template(job, WHY));
    return submitted;
}

static inline int state_of(const char *job) {
    int state;
    OK(drmaa_job_ps(job, &state, WHY));
    return state;
}

typedef struct {
    id job;
    int exited, status, signalled, aborted;
    char signal[DRMAA_SIGNAL_BUFFER];
    /* Each entry follows a blank. */
    char usage[4096];
} ending;

static inline ending reap(const char *job, long timeout) {
    ending end = {0};
    drmaa_attr_values_t *usage;
    char entry[DRMAA_ATTR_BUFFER];
    int stat;
    OK(drmaa_wait(job, end.job.text, sizeof end.job.text, &stat, timeout, &usage, WHY));
    OK(drmaa_wifexited(&end.exited, stat, WHY));
    OK(drmaa_wexitstatus(&end.status, stat, WHY));
    OK(drmaa_wifsignaled(&end.signalled, stat, WHY));
    OK(drmaa_wtermsig(end.signal, sizeof end.signal, stat, WHY));
    OK(drmaa_wifaborted(&end.aborted, stat, WHY));
    CHECK(end.exited + end.signalled + end.aborted == 1);
    while (drmaa_get_next_attr_value(usage, entry, sizeof entry) == DRMAA_ERRNO_SUCCESS)
        strcat(strcat(end.usage, " "), entry);
    drmaa_release_attr_values(usage);
    return end;
}

/* The exit status of a job that must exit. */
static inline int status_of(const char *job) {
    ending end = reap(job, FOREVER);
    CHECK(end.exited);
    return end.status;
}
