/*
 * DRMAA 1.0 for Gridmill. Link with -ldrmaa.
 *
 * Every function may be called from any thread. Those that return int return DRMAA_ERRNO_SUCCESS or an error number;
 * where the last arguments are `why` and `why_size`, an error is also explained there. `why` may be NULL.
 * A string that is written to a buffer is cut to fit, and always terminated. Arrays of strings end with NULL.
 */
#ifndef GRIDMILL_DRMAA_H
#define GRIDMILL_DRMAA_H

/* Programs that were written for Grid Engine get more than size_t from this header. */
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Errors */

enum {
    DRMAA_ERRNO_SUCCESS = 0,
    DRMAA_ERRNO_INTERNAL_ERROR = 1,
    DRMAA_ERRNO_DRM_COMMUNICATION_FAILURE = 2,
    DRMAA_ERRNO_AUTH_FAILURE = 3,
    DRMAA_ERRNO_INVALID_ARGUMENT = 4,
    DRMAA_ERRNO_NO_ACTIVE_SESSION = 5,
    DRMAA_ERRNO_NO_MEMORY = 6,
    DRMAA_ERRNO_INVALID_CONTACT_STRING = 7,
    DRMAA_ERRNO_DEFAULT_CONTACT_STRING_ERROR = 8,
    DRMAA_ERRNO_NO_DEFAULT_CONTACT_STRING_SELECTED = 9,
    DRMAA_ERRNO_DRMS_INIT_FAILED = 10,
    DRMAA_ERRNO_ALREADY_ACTIVE_SESSION = 11,
    DRMAA_ERRNO_DRMS_EXIT_ERROR = 12,
    DRMAA_ERRNO_INVALID_ATTRIBUTE_FORMAT = 13,
    DRMAA_ERRNO_INVALID_ATTRIBUTE_VALUE = 14,
    DRMAA_ERRNO_CONFLICTING_ATTRIBUTE_VALUES = 15,
    DRMAA_ERRNO_TRY_LATER = 16,
    DRMAA_ERRNO_DENIED_BY_DRM = 17,
    DRMAA_ERRNO_INVALID_JOB = 18,
    DRMAA_ERRNO_RESUME_INCONSISTENT_STATE = 19,
    DRMAA_ERRNO_SUSPEND_INCONSISTENT_STATE = 20,
    DRMAA_ERRNO_HOLD_INCONSISTENT_STATE = 21,
    DRMAA_ERRNO_RELEASE_INCONSISTENT_STATE = 22,
    DRMAA_ERRNO_EXIT_TIMEOUT = 23,
    DRMAA_ERRNO_NO_RUSAGE = 24,
    DRMAA_ERRNO_NO_MORE_ELEMENTS = 25,
    DRMAA_NO_ERRNO = 26
};

#define DRMAA_ERROR_STRING_BUFFER 1024

/* A constant string, or NULL for a number that is no error. */
const char *drmaa_strerror(int number);

/* Sessions. A process has one at most. */

#define DRMAA_CONTACT_BUFFER 1024
#define DRMAA_DRM_SYSTEM_BUFFER 1024
#define DRMAA_DRMAA_IMPLEMENTATION_BUFFER 1024

/* NULL or "" starts a new session. What drmaa_get_contact gave takes that session's unfinished jobs up again. */
int drmaa_init(const char *contact, char *why, size_t why_size);
/* Jobs go on. Threads that wait for them return DRMAA_ERRNO_NO_ACTIVE_SESSION. */
int drmaa_exit(char *why, size_t why_size);
int drmaa_get_contact(char *contact, size_t contact_size, char *why, size_t why_size);
int drmaa_version(unsigned int *major, unsigned int *minor, char *why, size_t why_size);
int drmaa_get_DRM_system(char *name, size_t name_size, char *why, size_t why_size);
int drmaa_get_DRMAA_implementation(char *name, size_t name_size, char *why, size_t why_size);

/* Lists. Each is read once, until DRMAA_ERRNO_NO_MORE_ELEMENTS, and released by the caller. */

typedef struct drmaa_attr_names_s drmaa_attr_names_t;
int drmaa_get_next_attr_name(drmaa_attr_names_t *list, char *name, size_t name_size);
int drmaa_get_num_attr_names(drmaa_attr_names_t *list, int *length);
void drmaa_release_attr_names(drmaa_attr_names_t *list);

typedef struct drmaa_attr_values_s drmaa_attr_values_t;
int drmaa_get_next_attr_value(drmaa_attr_values_t *list, char *value, size_t value_size);
int drmaa_get_num_attr_values(drmaa_attr_values_t *list, int *length);
void drmaa_release_attr_values(drmaa_attr_values_t *list);

typedef struct drmaa_job_ids_s drmaa_job_ids_t;
int drmaa_get_next_job_id(drmaa_job_ids_t *list, char *id, size_t id_size);
int drmaa_get_num_job_ids(drmaa_job_ids_t *list, int *length);
void drmaa_release_job_ids(drmaa_job_ids_t *list);

/* Job templates */

#define DRMAA_ATTR_BUFFER 1024

#define DRMAA_REMOTE_COMMAND "drmaa_remote_command"             /* executed without a shell */
#define DRMAA_JOB_NAME "drmaa_job_name"
#define DRMAA_WD "drmaa_wd"                                     /* relative to the home directory */
#define DRMAA_INPUT_PATH "drmaa_input_path"                     /* [host]:path, like the next two */
#define DRMAA_OUTPUT_PATH "drmaa_output_path"
#define DRMAA_ERROR_PATH "drmaa_error_path"
#define DRMAA_JOIN_FILES "drmaa_join_files"                     /* y or n */
#define DRMAA_NATIVE_SPECIFICATION "drmaa_native_specification" /* options of qsub */
#define DRMAA_JOB_CATEGORY "drmaa_job_category"                 /* a name in a qtask file */
#define DRMAA_BLOCK_EMAIL "drmaa_block_email"                   /* 1 or 0 */
#define DRMAA_START_TIME "drmaa_start_time"                     /* [[[[CC]YY/]MM/]DD] hh:mm[:ss] [{-|+}UU:uu] */
#define DRMAA_WCT_HLIMIT "drmaa_wct_hlimit"                     /* [[h:]m:]s, like the next three */
#define DRMAA_WCT_SLIMIT "drmaa_wct_slimit"
#define DRMAA_DURATION_HLIMIT "drmaa_duration_hlimit"
#define DRMAA_DURATION_SLIMIT "drmaa_duration_slimit"
#define DRMAA_SUBMIT_AS_EUID "drmaa_submit_as_euid"             /* y or n */
#define DRMAA_JS_STATE "drmaa_js_state"                         /* one of the next two */
#define DRMAA_SUBMISSION_STATE_ACTIVE "drmaa_active"
#define DRMAA_SUBMISSION_STATE_HOLD "drmaa_hold"

/* Optional in the standard, and refused here. */
#define DRMAA_DEADLINE_TIME "drmaa_deadline_time"
#define DRMAA_TRANSFER_FILES "drmaa_transfer_files"

/* Vectors */
#define DRMAA_V_ARGV "drmaa_v_argv"
#define DRMAA_V_ENV "drmaa_v_env" /* name=value */
#define DRMAA_V_EMAIL "drmaa_v_email"

/* In paths: the home or working directory, at the start; a bulk job's task number, anywhere. */
#define DRMAA_PLACEHOLDER_HD "$drmaa_hd_ph$"
#define DRMAA_PLACEHOLDER_WD "$drmaa_wd_ph$"
#define DRMAA_PLACEHOLDER_INCR "$drmaa_incr_ph$"

typedef struct drmaa_job_template_s drmaa_job_template_t;
int drmaa_allocate_job_template(drmaa_job_template_t **job, char *why, size_t why_size);
int drmaa_delete_job_template(drmaa_job_template_t *job, char *why, size_t why_size);
int drmaa_set_attribute(drmaa_job_template_t *job, const char *name, const char *value, char *why, size_t why_size);
int drmaa_get_attribute(drmaa_job_template_t *job, const char *name, char *value, size_t value_size,
                        char *why, size_t why_size);
int drmaa_set_vector_attribute(drmaa_job_template_t *job, const char *name, const char *values[],
                               char *why, size_t why_size);
int drmaa_get_vector_attribute(drmaa_job_template_t *job, const char *name, drmaa_attr_values_t **values,
                               char *why, size_t why_size);
int drmaa_get_attribute_names(drmaa_attr_names_t **names, char *why, size_t why_size);
int drmaa_get_vector_attribute_names(drmaa_attr_names_t **names, char *why, size_t why_size);

/* Submitting. A job's id is "7", and that of a bulk job's task "7.3". */

#define DRMAA_JOBNAME_BUFFER 1024

int drmaa_run_job(char *id, size_t id_size, const drmaa_job_template_t *job, char *why, size_t why_size);
int drmaa_run_bulk_jobs(drmaa_job_ids_t **ids, const drmaa_job_template_t *job, unsigned first, unsigned last, int step,
                        char *why, size_t why_size);

/* State and control, of any job that the caller may see or change. */

enum {
    DRMAA_PS_UNDETERMINED = 0x00,
    DRMAA_PS_QUEUED_ACTIVE = 0x10,
    DRMAA_PS_SYSTEM_ON_HOLD = 0x11, /* also while it waits for another job or for its start time */
    DRMAA_PS_USER_ON_HOLD = 0x12,
    DRMAA_PS_USER_SYSTEM_ON_HOLD = 0x13,
    DRMAA_PS_RUNNING = 0x20,
    DRMAA_PS_SYSTEM_SUSPENDED = 0x21,
    DRMAA_PS_USER_SUSPENDED = 0x22,
    DRMAA_PS_USER_SYSTEM_SUSPENDED = 0x23,
    DRMAA_PS_DONE = 0x30,  /* with any exit status, or by a signal */
    DRMAA_PS_FAILED = 0x40 /* deleted, or it could not run */
};

enum {
    DRMAA_CONTROL_SUSPEND = 0,
    DRMAA_CONTROL_RESUME = 1,
    DRMAA_CONTROL_HOLD = 2,
    DRMAA_CONTROL_RELEASE = 3,
    DRMAA_CONTROL_TERMINATE = 4
};

/* Stands for an id in drmaa_control and drmaa_synchronize. */
#define DRMAA_JOB_IDS_SESSION_ALL "DRMAA_JOB_IDS_SESSION_ALL"

int drmaa_job_ps(const char *id, int *state, char *why, size_t why_size);
int drmaa_control(const char *id, int action, char *why, size_t why_size);

/* Waiting, for jobs of the session. A timeout is in seconds. */

#define DRMAA_TIMEOUT_WAIT_FOREVER (-1)
#define DRMAA_TIMEOUT_NO_WAIT 0
#define DRMAA_SIGNAL_BUFFER 32

/* Stands for an id in drmaa_wait. */
#define DRMAA_JOB_IDS_SESSION_ANY "DRMAA_JOB_IDS_SESSION_ANY"

/* With `reap`, the jobs cannot be waited for afterwards. */
int drmaa_synchronize(const char *ids[], signed long timeout, int reap, char *why, size_t why_size);
/*
 * Reaps one job. `ended_id`, `stat` and `usage` may be NULL. Entries of `usage` are name=value. A job that never ran
 * has none: it is reaped, `ended_id` and `stat` are set, and the result is DRMAA_ERRNO_NO_RUSAGE.
 */
int drmaa_wait(const char *id, char *ended_id, size_t ended_id_size, int *stat, signed long timeout,
               drmaa_attr_values_t **usage, char *why, size_t why_size);

/* These read the `stat` of drmaa_wait. A job exited, was ended by a signal or was aborted. */
int drmaa_wifexited(int *exited, int stat, char *why, size_t why_size);
int drmaa_wexitstatus(int *status, int stat, char *why, size_t why_size);
int drmaa_wifsignaled(int *signalled, int stat, char *why, size_t why_size);
int drmaa_wtermsig(char *name, size_t name_size, int stat, char *why, size_t why_size);
/* Always 0: core dumps are not recorded. */
int drmaa_wcoredump(int *dumped, int stat, char *why, size_t why_size);
int drmaa_wifaborted(int *aborted, int stat, char *why, size_t why_size);

#ifdef __cplusplus
}
#endif

#endif
