//! History, job numbers and usage: what the imports from all schedulers share.

use std::io::Write;
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{assert_has, assert_refused, state, usage, with_sample};
use crate::common::postgres::Postgres;
use crate::common::{Cluster, until};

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

fn epoch(cluster: &Cluster) -> String {
    cluster.ok("gridmill store show | grep ^epoch")
}

fn imported_batches(cluster: &Cluster) -> u64 {
    let store = store::Store::open(&master::store_location(&cluster.cell).unwrap()).unwrap();
    store.sequences_for_import().unwrap().imported_batches
}

/// An import that is in the middle of reading. It goes on once its input is closed.
fn start_reading(cluster: &Cluster, command: &str, lines: &str) -> Child {
    let mut import = cluster.command(&format!("exec {command} /dev/stdin"));
    let mut import = import.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    assert!(lines.len() > 1 << 16, "a pipe would hold them all");
    import.stdin.as_mut().unwrap().write_all(lines.as_bytes()).unwrap();
    import
}

/// Closes its input, and stops it once the master has taken some of its records.
fn stop_while_sending(cluster: &Cluster, import: &mut Child) {
    drop(import.stdin.take());
    until("a batch is stored", || imported_batches(cluster) > 0);
    signal(import, Signal::SIGSTOP);
}

fn signal(import: &Child, signal: Signal) {
    kill(Pid::from_raw(import.id() as i32), signal).unwrap();
}

/// Of the jobs 1001 to 7000. The first comes again at the end, and so has two records.
fn long_history() -> String {
    (1001..=7000).chain([1001]).map(line).collect()
}

fn assert_has_long_history(cluster: &Cluster) {
    assert_eq!(usage(cluster).last().unwrap(), "/ben 60010");
    assert_eq!(cluster.ok("qacct -j job | grep -c ^jobnumber"), "6001");
    assert_eq!(cluster.accounted(1001, "jobname"), "job job");
    cluster.until("test $(grep -c :ben:job: $SGE_ROOT/default/common/accounting) = 6001");
}

/// With the sample's share tree, and no history.
fn import_settings(cluster: &Cluster) {
    cluster.ok(&format!("rm saved/jobseqnum; {IMPORT} --accounting /dev/null"));
    cluster.ok(&format!("qconf -as {}; qconf -au $(id -un) staff", cluster.host));
}

fn the_master_goes_on(cluster: &Cluster) {
    let before = epoch(cluster);
    import_settings(cluster);
    let submit = "qsub -terse -h -b y true";
    let mut import = start_reading(cluster, ACCOUNTING, &long_history());
    assert_eq!(cluster.ok(submit), "1");
    stop_while_sending(cluster, &mut import);
    assert_eq!(cluster.ok(submit), "7001");
    assert!(imported_batches(cluster) < 6001 / 256, "it had ended before it was stopped");
    signal(&import, Signal::SIGCONT);
    let ended = import.wait_with_output().unwrap();
    assert_has(&String::from_utf8_lossy(&ended.stdout), &["6001 new", "The next job is 7002."]);
    assert_has_long_history(cluster);
    assert_eq!(epoch(cluster), before);
}

#[test]
fn the_master_goes_on_in_sqlite() {
    the_master_goes_on(&with_sample());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_master_goes_on_in_postgres() {
    on_postgres(the_master_goes_on);
}

fn a_killed_import_is_completed_by_the_next(cluster: &Cluster) {
    let before = state(cluster);
    let mut import = start_reading(cluster, &format!("{IMPORT} --accounting"), &long_history());
    import.kill().and_then(|()| import.wait()).unwrap();
    assert_eq!(state(cluster), before);

    let mut import = start_reading(cluster, &format!("{IMPORT} --accounting"), &long_history());
    stop_while_sending(cluster, &mut import);
    import.kill().and_then(|()| import.wait()).unwrap();
    assert_eq!(cluster.accounted(1001, "jobname"), "job");
    // Two at once, of which neither knows what the other is about to bring.
    cluster.write("lines", long_history());
    cluster.ok(&format!("{ACCOUNTING} lines & {IMPORT} --accounting lines && wait $!"));
    assert_has_long_history(cluster);
    assert_has(&cluster.ok(&format!("{ACCOUNTING} lines")), &["0 new, 6001 imported before", "The next job is 7001."]);
}

#[test]
fn a_killed_import_is_completed_by_the_next_in_sqlite() {
    a_killed_import_is_completed_by_the_next(&with_sample());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_killed_import_is_completed_by_the_next_in_postgres() {
    on_postgres(a_killed_import_is_completed_by_the_next);
}

#[test]
fn an_import_outlives_its_master() {
    let cluster = with_sample();
    let mut import = start_reading(&cluster, &format!("{IMPORT} --accounting"), &long_history());
    stop_while_sending(&cluster, &mut import);
    cluster.kill("master");
    signal(&import, Signal::SIGCONT);
    cluster.ok("gridmill up");
    assert!(import.wait().unwrap().success());
    assert_has_long_history(&cluster);
}

fn no_master_need_run(cluster: &Cluster) {
    cluster.kill("master");
    cluster.write("lines", long_history());
    assert_has(&cluster.ok(&format!("{IMPORT} --accounting lines")), &["6001 new", "The next job is 7001."]);
    cluster.ok("gridmill up");
    assert_has_long_history(cluster);
    assert_has(&cluster.ok("gridmill config log -n 1"), &["by gridmill import", "removed queue all.q"]);
    assert_has(&cluster.ok(&format!("{ACCOUNTING} lines")), &["0 new, 6001 imported before"]);
}

#[test]
fn no_master_need_run_in_sqlite() {
    no_master_need_run(&with_sample());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn no_master_need_run_in_postgres() {
    on_postgres(no_master_need_run);
}

#[test]
fn the_records_of_a_number_that_is_given_meanwhile_wait_for_the_next_import() {
    let cluster = with_sample();
    let lines: String = (1..=1000).map(line).collect();
    let import = start_reading(&cluster, ACCOUNTING, &lines);
    cluster.ok("qsub -h -b y true");
    let ended = import.wait_with_output().unwrap();
    assert!(!ended.status.success());
    assert_has(&String::from_utf8_lossy(&ended.stderr), &["but the records of 1 job, such as 1:"]);
    cluster.write("lines", lines);
    assert_has(&cluster.ok(&format!("qdel 1; {ACCOUNTING} lines")), &["1 new, 999 imported before."]);
}

#[test]
fn an_object_that_is_changed_meanwhile_is_not_overwritten() {
    let cluster = with_sample();
    let import = start_reading(&cluster, &format!("{IMPORT} --accounting"), &long_history());
    cluster.ok("qconf -mattr queue slots 5 all.q");
    let before = state(&cluster);
    let ended = import.wait_with_output().unwrap();
    assert_has(&String::from_utf8_lossy(&ended.stderr), &["all.q", "changed while the source was read"]);
    assert_eq!(state(&cluster), before);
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

#[test]
fn old_records_behind_young_ones_are_pruned_too() {
    let cluster = with_sample();
    assert_eq!(cluster.set_master_params("KEEP_HISTORY_DAYS=30").status, 0);
    let now = wire::now().seconds().to_string();
    let young: String = (1..=600).map(|job| line(job).replace("1700000002", &now)).collect();
    cluster.write("lines", line(601) + &young);
    cluster.write("more", line(602));
    cluster.ok(&format!("{ACCOUNTING} lines"));
    cluster.until("! qacct -j 601");
    assert_has(&cluster.ok(&format!("{ACCOUNTING} more")), &["1 new"]);
    cluster.until("! qacct -j 602");
    assert_eq!(cluster.accounted(600, "jobname"), "job");
}
