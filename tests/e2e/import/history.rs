//! History, job numbers and usage: what the imports from all schedulers share.

use std::io::Write;
use std::process::Stdio;

use super::{assert_has, assert_refused, state, usage, with_sample};
use crate::common::Cluster;
use crate::common::postgres::Postgres;

const IMPORT: &str = "gridmill import gridengine --saved saved";
const ACCOUNTING: &str = "gridmill import gridengine --accounting";

/// A job of ben's that used 10 s of CPU, long ago.
fn line(job: u64) -> String {
    let zeros = ":0".repeat(18);
    format!(
        "q:n1:lab:ben:job:{job}:sge:0:1700000000:1700000001:1700000002:0:0{zeros}:NONE:d:NONE:1:0:10:0:0:NONE:0:NONE:0:0:0\n"
    )
}

fn on_postgres(test: fn(&Cluster)) {
    let (server, cluster) = (Postgres::start(), with_sample());
    cluster.ok(&format!("gridmill store move {}", server.url()));
    test(&cluster);
}

fn each_line_counts_once(cluster: &Cluster) {
    cluster.ok(IMPORT);
    // The sample has all three lengths of line, numbers that have wrapped, and two lines that are equal.
    let from_file = cluster.ok("sed 's/.lab.example//' saved/cell/accounting >short; qacct -f short -j '*'");
    assert_eq!(cluster.ok("qacct -j '*'"), from_file);
    assert_eq!(cluster.accounted(7, "jobname"), "first after_wrap after_wrap");
    assert_eq!(usage(cluster), ["/genomes 300", "/ben 50"]);
    let once = state(cluster);
    assert_has(&cluster.ok(IMPORT), &["0 new, 6 imported before."]);
    assert_eq!(state(cluster), once);

    // The file has been cut at its head, and has grown. Its newest line is in a second file too.
    cluster.write("newest", line(9));
    cluster.ok("tail -n 3 saved/cell/accounting | cat - newest >rotated");
    assert_has(&cluster.ok(&format!("{ACCOUNTING} rotated newest")), &["1 new, 4 imported before."]);
    assert_eq!(usage(cluster), ["/genomes 300", "/ben 60"]);
    cluster.until("test $(grep -vc '^#' $SGE_ROOT/default/common/accounting) = 7");
}

#[test]
fn each_line_counts_once_in_sqlite() {
    each_line_counts_once(&with_sample());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_line_counts_once_in_postgres() {
    on_postgres(each_line_counts_once);
}

fn a_kill_leaves_the_cell_as_it_was(cluster: &Cluster) {
    let before = state(cluster);
    let mut import = cluster.command(&format!("exec {IMPORT} --accounting /dev/stdin"));
    let mut import = import.stdin(Stdio::piped()).spawn().unwrap();
    // A pipe holds few of these, so by the time they are written thousands are in the transaction.
    let lines: String = (1..=12_000).map(line).collect();
    import.stdin.as_mut().unwrap().write_all(lines.as_bytes()).unwrap();
    import.kill().and_then(|()| import.wait()).unwrap();
    cluster.until("qstat");
    assert_eq!(state(cluster), before);
    assert_eq!(cluster.ok("qsub -terse -sync y -cwd -b y true | head -n 1"), "1");

    cluster.write("lines", lines);
    assert_has(&cluster.ok(&format!("{IMPORT} --accounting lines")), &["12000 new", "The next job is 12001."]);
    assert_eq!(usage(cluster).last().unwrap(), "/ben 120000");
}

#[test]
fn a_kill_leaves_the_cell_as_it_was_in_sqlite() {
    a_kill_leaves_the_cell_as_it_was(&with_sample());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_kill_leaves_the_cell_as_it_was_in_postgres() {
    on_postgres(a_kill_leaves_the_cell_as_it_was);
}

#[test]
fn bad_lines_are_named_and_left_out_only_on_request() {
    let cluster = with_sample();
    let unfinished = line(4).trim_end().into();
    cluster
        .write("lines", [line(1), "q:n1\n".into(), line(3).replace(":3:", ":x:"), line(u64::MAX), unfinished].concat());
    let named = [
        "lines:2: it has 2 fields",
        "lines:3: field 6 is \"x\"",
        "lines:4: its job number",
        "lines:5: it has no newline",
    ];
    assert_refused(&cluster, &format!("{IMPORT} --accounting lines"), &named);
    assert_refused(&cluster, &format!("gzip <lines >old.gz; {ACCOUNTING} old.gz"), &["old.gz is compressed"]);
    cluster.ok("tr '\\n' '\\r' <saved/cell/accounting >mac");
    let dry_run = |file| cluster.ok(&format!("{ACCOUNTING} {file} --dry-run"));
    assert_eq!(dry_run("mac"), dry_run("saved/cell/accounting"));
    assert_refused(&cluster, &format!("{ACCOUNTING} lines absent"), &["cannot read absent"]);
    let report = cluster.ok(&format!("{IMPORT} --accounting lines --skip-bad-lines"));
    assert_has(&report, &named);
    assert_has(&report, &["1 new", "Lines left out: 4.", "The next job is 121."]);
}

#[test]
fn a_number_in_the_queue_is_refused_and_one_that_has_ended_is_shared() {
    let cluster = with_sample();
    cluster.write("lines", line(1) + &line(2));
    cluster.ok("qsub -sync y -cwd -b y true; qsub -h -cwd -b y true");
    assert_refused(&cluster, &format!("{ACCOUNTING} lines"), &["has a job 2, and so has this cell's queue"]);
    cluster.ok("qrls 2; gridmill wait 2");
    assert_has(&cluster.ok(&format!("{ACCOUNTING} lines")), &["a job that ran in this cell, such as 1: 2."]);
    assert_eq!(cluster.accounted(1, "jobname"), "true job");
}

#[test]
fn what_retention_removes_is_said_and_not_charged_again() {
    let cluster = with_sample();
    assert_eq!(cluster.set_master_params("KEEP_HISTORY_DAYS=30").status, 0);
    assert_has(&cluster.ok(IMPORT), &["Older than KEEP_HISTORY_DAYS: 6."]);
    cluster.until("! qacct -j 7");
    assert_has(&cluster.ok(&format!("{IMPORT} --accounting-only")), &["0 new, 6 imported before."]);
    assert_eq!(usage(&cluster), ["/genomes 300", "/ben 50"]);
}

#[test]
fn a_running_job_outlives_an_import() {
    let cluster = with_sample();
    cluster.write("job", crate::common::WAITS);
    cluster.ok("qsub -cwd job");
    cluster.until_state(1, "r");
    cluster.ok(&format!("{IMPORT} --accounting-only; touch go.1"));
    cluster.drain();
    assert_eq!((cluster.accounted(1, "exit_status"), cluster.read("pid.1").lines().count()), ("5".into(), 1));
}
