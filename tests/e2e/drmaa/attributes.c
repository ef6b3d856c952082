/* What each attribute does to a job, and which source of options wins. */
#include "check.h"

static void streams_and_words(void) {
    drmaa_job_template_t *job = JOB("", DRMAA_JOB_NAME, "words", DRMAA_INPUT_PATH, ":in", DRMAA_OUTPUT_PATH,
                                    ":" DRMAA_PLACEHOLDER_WD "/a,b c", DRMAA_ERROR_PATH, "elsewhere:err");
    const char *script = "cat; echo \"$JOB_NAME|$1|$2|$LIST\"; echo oops >&2";
    OK(drmaa_set_vector_attribute(job, DRMAA_V_ARGV, LIST("-c", script, "sh", "a  b;", "$HOME"), WHY));
    OK(drmaa_set_vector_attribute(job, DRMAA_V_ENV, LIST("LIST=x,y=z"), WHY));
    SHELL("echo input >in");
    CHECK(status_of(run(job).text) == 0);
    SHELL("printf 'input\\nwords|a  b;|$HOME|x,y=z\\n' | cmp - 'a,b c' && grep -x oops err");
}

static void bulk_placeholders(void) {
    char directory[4096];
    drmaa_job_ids_t *ids;
    id task;
    int count;
    SHELL("mkdir run2 run5");
    strcat(getcwd(directory, 4000), "/run" DRMAA_PLACEHOLDER_INCR);
    drmaa_job_template_t *job = JOB("echo $SGE_TASK_ID >&2; exit $SGE_TASK_ID", DRMAA_WD, directory, DRMAA_JOIN_FILES,
                                    "y", DRMAA_OUTPUT_PATH, ":out" DRMAA_PLACEHOLDER_INCR "x");
    OK(drmaa_run_bulk_jobs(&ids, job, 2, 7, 3, WHY));
    CHECK(drmaa_get_num_job_ids(ids, &count) == 0 && count == 2);
    for (int number = 2; drmaa_get_next_job_id(ids, task.text, sizeof task.text) == 0; number += 3)
        CHECK(atoi(strchr(task.text, '.') + 1) == number && status_of(task.text) == number);
    drmaa_release_job_ids(ids);
    SHELL("grep -x 2 run2/out2x && grep -x 5 run5/out5x");
}

/* Each source sets its own variable, and those of all the stronger ones. */
static void precedence(void) {
    SHELL("echo '-cwd -t 1-3 -sync y -v A=request,B=request,C=request,D=request,E=request' >.sge_request");
    SHELL("printf '#!/bin/sh\\n#$ -v B=script,C=script,D=script,E=script\\necho $A $B $C $D $E $F >sources\\n' >job.sh");
    SHELL("printf 'big.cattle -v C=no\\nbig.cat -b n -v C=category,D=category,E=category\\nfixed -v F=own\\n' >.qtask");
    SHELL("printf 'big.cat -v C=cluster\\n!fixed -v F=cluster\\n' >$SGE_ROOT/$SGE_CELL/common/qtask");
    drmaa_job_template_t *job = JOB("", DRMAA_REMOTE_COMMAND, "job.sh", DRMAA_JOB_CATEGORY, "big.cat",
                                    DRMAA_NATIVE_SPECIFICATION, "-v D=native,E=native\n-S /bin/sh");
    OK(drmaa_set_vector_attribute(job, DRMAA_V_ENV, LIST("E=attribute"), WHY));
    CHECK(status_of(run(job).text) == 0);
    SHELL("grep -x 'request script category native attribute' sources");
    CHECK(status_of(run(JOB("test $F = cluster", DRMAA_JOB_CATEGORY, "fixed")).text) == 0);

    /* As a program, it is found in the working directory, and its directives are comments. */
    SHELL("chmod +x job.sh");
    CHECK(status_of(run(JOB("", DRMAA_REMOTE_COMMAND, "job.sh")).text) == 0);
    SHELL("grep -x 'request request request request request' sources && rm .sge_request");
}

static void requests(void) {
    drmaa_job_template_t *job = JOB("true", DRMAA_JOB_NAME, "late", DRMAA_START_TIME, "2037/01/02 03:04:05 +01:00",
                                    DRMAA_WCT_HLIMIT, "1:00:00", DRMAA_DURATION_HLIMIT, "10:00", DRMAA_WCT_SLIMIT, "90",
                                    DRMAA_BLOCK_EMAIL, "1", DRMAA_WD, DRMAA_PLACEHOLDER_HD "/runs",
                                    DRMAA_NATIVE_SPECIFICATION, "-N native -m be -l h_rt=5");
    OK(drmaa_set_vector_attribute(job, DRMAA_V_EMAIL, LIST("ann@example.org", "bo@example.org"), WHY));
    CHECK(state_of(run(job).text) == DRMAA_PS_SYSTEM_ON_HOLD);
    SHELL("TZ=UTC qstat -j late | tee late >&2");
    SHELL("grep '^execution_time: *Fri Jan  2 02:04:05 2037' late");
    SHELL("grep '^hard resource_list: *h_rt=600,s_rt=90$' late");
    SHELL("grep '^mail_list: *ann@example.org,bo@example.org$' late && ! grep ^mail_options late");
    SHELL("grep '^cwd: *$HOME/runs$' late");
}

int main(void) {
    OK(drmaa_init(NULL, WHY));
    streams_and_words();
    bulk_placeholders();
    precedence();
    requests();
    OK(drmaa_exit(WHY));
}
