/* Calls out of order, null pointers, short buffers and jobs that cannot be accepted. */
#include "check.h"

static void without_a_session(void) {
    drmaa_job_template_t *job;
    unsigned major, minor;
    char text[8] = "1234567";
    int state;
    OK(drmaa_version(&major, &minor, WHY));
    CHECK(major == 1 && minor == 0);
    OK(drmaa_get_DRM_system(text, 4, NULL, 99));
    CHECK(memcmp(text, "SGE\0" "567", 8) == 0);
    OK(drmaa_get_DRMAA_implementation(text, 1, WHY));
    SAME(text, "");
    for (int error = 0; error < DRMAA_NO_ERRNO; error++) CHECK(drmaa_strerror(error));
    CHECK(!drmaa_strerror(DRMAA_NO_ERRNO) && !drmaa_strerror(-1));
    FAILS(drmaa_allocate_job_template(&job, WHY), NO_ACTIVE_SESSION, "session");
    FAILS(drmaa_job_ps("1", &state, WHY), NO_ACTIVE_SESSION, "session");
    CHECK(drmaa_exit(NULL, 0) == DRMAA_ERRNO_NO_ACTIVE_SESSION);
    FAILS(drmaa_init("cell=other", WHY), INVALID_CONTACT_STRING, "cell=other");
}

static void attributes(void) {
    drmaa_job_template_t *job = JOB("true");
    drmaa_attr_values_t *values;
    drmaa_attr_names_t *names;
    char text[DRMAA_ATTR_BUFFER];
    int count;
    FAILS(drmaa_set_attribute(job, "drmaa_job_nam", "x", WHY), INVALID_ARGUMENT, "drmaa_job_name");
    FAILS(drmaa_set_attribute(job, DRMAA_V_ARGV, "x", WHY), INVALID_ARGUMENT, "is a vector");
    FAILS(drmaa_set_attribute(job, DRMAA_TRANSFER_FILES, "i", WHY), INVALID_ARGUMENT, "not supported");
    FAILS(drmaa_set_attribute(job, DRMAA_JOIN_FILES, "maybe", WHY), INVALID_ATTRIBUTE_VALUE, "maybe");
    FAILS(drmaa_set_attribute(job, DRMAA_START_TIME, "noon", WHY), INVALID_ATTRIBUTE_FORMAT, "noon");
    FAILS(drmaa_set_attribute(job, DRMAA_WCT_HLIMIT, "long", WHY), INVALID_ATTRIBUTE_FORMAT, "long");
    FAILS(drmaa_get_attribute(job, DRMAA_JOB_NAME, text, sizeof text, WHY), INVALID_ATTRIBUTE_VALUE, "not set");
    FAILS(drmaa_set_attribute(NULL, DRMAA_WD, "x", WHY), INVALID_ARGUMENT, "null");
    FAILS(drmaa_set_attribute(job, NULL, "x", WHY), INVALID_ARGUMENT, "null");
    FAILS(drmaa_set_attribute(job, DRMAA_WD, NULL, WHY), INVALID_ARGUMENT, "null");
    FAILS(drmaa_set_vector_attribute(job, DRMAA_V_ENV, NULL, WHY), INVALID_ARGUMENT, "null");

    OK(drmaa_get_attribute(job, DRMAA_REMOTE_COMMAND, text, sizeof text, WHY));
    SAME(text, "/bin/sh");
    OK(drmaa_get_vector_attribute(job, DRMAA_V_ARGV, &values, WHY));
    OK(drmaa_get_next_attr_value(values, text, sizeof text));
    OK(drmaa_get_next_attr_value(values, text, sizeof text));
    SAME(text, "true");
    CHECK(drmaa_get_next_attr_value(values, text, sizeof text) == DRMAA_ERRNO_NO_MORE_ELEMENTS);
    CHECK(drmaa_get_num_attr_values(values, &count) == 0 && count == 2);
    CHECK(drmaa_get_next_attr_value(NULL, text, sizeof text) == DRMAA_ERRNO_INVALID_ARGUMENT);
    drmaa_release_attr_values(values);
    drmaa_release_attr_values(NULL);

    OK(drmaa_get_attribute_names(&names, WHY));
    for (count = 0; drmaa_get_next_attr_name(names, text, sizeof text) == 0; count++)
        CHECK(drmaa_set_attribute(job, text, "1", WHY) != DRMAA_ERRNO_INVALID_ARGUMENT);
    CHECK(count == 17);
    drmaa_release_attr_names(names);
    OK(drmaa_get_vector_attribute_names(&names, WHY));
    CHECK(drmaa_get_num_attr_names(names, &count) == 0 && count == 3);
    drmaa_release_attr_names(names);
}

static int try_with(const char *attribute, const char *value) {
    id job;
    return drmaa_run_job(job.text, sizeof job.text, JOB("true", attribute, value), WHY);
}

static void submissions(void) {
    drmaa_job_ids_t *ids;
    FAILS(try_with(DRMAA_REMOTE_COMMAND, ""), DENIED_BY_DRM, "drmaa_remote_command");
    FAILS(try_with(DRMAA_NATIVE_SPECIFICATION, "-bogus"), DENIED_BY_DRM, "-bogus");
    FAILS(try_with(DRMAA_NATIVE_SPECIFICATION, "-l nothing=1"), DENIED_BY_DRM, "nothing");
    FAILS(try_with(DRMAA_NATIVE_SPECIFICATION, "-l arch=abacus"), DENIED_BY_DRM, "no suitable queues");
    FAILS(try_with(DRMAA_JOB_CATEGORY, "missing.cat"), DENIED_BY_DRM, "missing.cat");
    FAILS(try_with(DRMAA_JOB_NAME, "a/b"), DENIED_BY_DRM, "a/b");
    FAILS(try_with(DRMAA_OUTPUT_PATH, "log"), INVALID_ARGUMENT, ":log");
    FAILS(try_with(DRMAA_OUTPUT_PATH, ":" DRMAA_PLACEHOLDER_INCR), DENIED_BY_DRM, "bulk");
    FAILS(drmaa_run_job(NULL, 9, JOB("true"), WHY), INVALID_ARGUMENT, "buffer");
    FAILS(drmaa_run_bulk_jobs(NULL, JOB("true"), 1, 2, 1, WHY), INVALID_ARGUMENT, "null");
    FAILS(drmaa_run_bulk_jobs(&ids, JOB("true"), 3, 1, 1, WHY), INVALID_ARGUMENT, "3-1:1");
    FAILS(drmaa_run_bulk_jobs(&ids, JOB("true"), 1, 2, 0, WHY), INVALID_ARGUMENT, "1-2:0");
    SAME(run(JOB("true", HELD)).text, "1");
    SHELL("qconf -sconf | sed '/^#/d; s/^max_u_jobs.*/max_u_jobs 1/' >global && qconf -Mconf global");
    FAILS(try_with(DRMAA_JOB_NAME, "second"), TRY_LATER, "max_u_jobs");
}

int main(void) {
    int state;
    without_a_session();
    OK(drmaa_init("", WHY));
    FAILS(drmaa_init(NULL, WHY), ALREADY_ACTIVE_SESSION, "already");
    attributes();
    FAILS(drmaa_wait(DRMAA_JOB_IDS_SESSION_ANY, NULL, 0, NULL, FOREVER, NULL, WHY), INVALID_JOB, "no job");
    OK(drmaa_control(DRMAA_JOB_IDS_SESSION_ALL, DRMAA_CONTROL_TERMINATE, WHY));
    submissions();
    FAILS(drmaa_job_ps("first", &state, WHY), INVALID_ARGUMENT, "first");
    FAILS(drmaa_job_ps("999", &state, WHY), INVALID_JOB, "999");
    FAILS(drmaa_job_ps("1.1", &state, WHY), INVALID_JOB, "1.1");
    FAILS(drmaa_control("999", DRMAA_CONTROL_TERMINATE, WHY), INVALID_JOB, "999");
    FAILS(drmaa_control("1", 5, WHY), INVALID_ARGUMENT, "5");
    FAILS(drmaa_wait("999", NULL, 0, NULL, FOREVER, NULL, WHY), INVALID_JOB, "999");
    FAILS(drmaa_wait("1", NULL, 0, NULL, -2, NULL, WHY), INVALID_ARGUMENT, "-2");
    FAILS(drmaa_synchronize(NULL, 0, 0, WHY), INVALID_ARGUMENT, "null");
    OK(drmaa_exit(WHY));
}
