/*
 * The calls of Galaxy's DRMAA runner. It loads the library with dlopen, never waits, and after a restart asks a new
 * session about the jobs of the old one.
 */
#define _GNU_SOURCE
#include <dlfcn.h>

#include "check.h"

static void *library;
#define CALL(function, ...) ((__typeof__(function) *)dlsym(library, #function))(__VA_ARGS__, WHY)

static void submit(const char *number, const char *native) {
    drmaa_job_template_t *job;
    char here[2048], text[4096];
    CHECK(getcwd(here, sizeof here));
    OK(CALL(drmaa_allocate_job_template, &job));
    const char *formats[][2] = {
        {DRMAA_REMOTE_COMMAND, "%s/g%s.sh"}, {DRMAA_OUTPUT_PATH, ":%s/g%s.o"}, {DRMAA_ERROR_PATH, ":%s/g%s.e"}};
    for (int index = 0; index < 3; index++) {
        snprintf(text, sizeof text, formats[index][1], here, number);
        OK(CALL(drmaa_set_attribute, job, formats[index][0], text));
    }
    snprintf(text, sizeof text, "g%s_tool_ann_example_org", number);
    OK(CALL(drmaa_set_attribute, job, DRMAA_JOB_NAME, text));
    snprintf(text, sizeof text, "-wd %s %s", here, native);
    OK(CALL(drmaa_set_attribute, job, DRMAA_NATIVE_SPECIFICATION, text));
    OK(CALL(drmaa_run_job, text, sizeof text, job));
    SAME(text, number);
    OK(CALL(drmaa_delete_job_template, job));
}

static int polled(const char *job) {
    int state;
    OK(CALL(drmaa_job_ps, job, &state));
    return state;
}

int main(int count, char **arguments) {
    int state;
    CHECK(count == 3 && !dlsym(RTLD_DEFAULT, "drmaa_init"));
    CHECK((library = dlopen(arguments[1], RTLD_NOW)));
    OK(CALL(drmaa_init, NULL));
    if (strcmp(arguments[2], "submit") == 0) {
        SHELL("printf '#!/bin/sh\\necho out; echo err >&2; exit 1\\n' >g1.sh");
        SHELL("printf '#!/bin/sh\\nsleep 200\\n' >g2.sh && chmod +x g1.sh g2.sh");
        submit("1", "-q all.q -pe smp 2 -l h_rt=1:00:00");
        submit("2", "");
        UNTIL(polled("1") == DRMAA_PS_DONE && polled("2") == DRMAA_PS_RUNNING);
    } else {
        /* An invalid job is a finished one. */
        FAILS(CALL(drmaa_job_ps, "1", &state), INVALID_JOB, "1");
        CHECK(polled("2") == DRMAA_PS_RUNNING);
        OK(CALL(drmaa_control, "2", DRMAA_CONTROL_TERMINATE));
        UNTIL(CALL(drmaa_job_ps, "2", &state) == DRMAA_ERRNO_INVALID_JOB);
        FAILS(CALL(drmaa_control, "2", DRMAA_CONTROL_TERMINATE), INVALID_JOB, "2");
    }
}
