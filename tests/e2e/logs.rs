//! What the daemons log, and `loglevel`.

use crate::common::{Cluster, WAITS, until};

fn log(cluster: &Cluster, daemon: &str) -> String {
    std::fs::read_to_string(cluster.cell.host(&cluster.host).join(format!("{daemon}.log"))).unwrap()
}

#[track_caller]
fn until_logged(cluster: &Cluster, daemon: &str, words: &str) {
    until(&format!("the {daemon} logs {words:?}"), || log(cluster, daemon).contains(words));
}

#[test]
fn the_default_level_has_every_change_and_every_kill_and_no_other_job() {
    let cluster = Cluster::up();
    cluster.write("job", WAITS);
    cluster.ok("qsub -cwd -sync y -b y true; qsub -cwd -l h_rt=1 job; qsub -cwd job");
    cluster.until("test -s pid.3");
    cluster.ok("qdel 3; qconf -mattr queue slots 6 all.q; qmod -d all.q");
    until_logged(&cluster, "master", "against its limit h_rt=");
    until_logged(&cluster, "master", "has ended: deleted by");
    until_logged(&cluster, "master", "queue \"all.q\" is changed: slots 4 -> 6");
    until_logged(&cluster, "master", &format!("queue all.q@{} is disabled", cluster.host));
    assert!(!log(&cluster, "master").contains("job 1"));
}

#[test]
fn loglevel_takes_effect_at_once_and_a_host_can_override_it() {
    let cluster = Cluster::up();
    assert!(cluster.set_global("loglevel", "loud").err.contains("not one of log_err, log_warning"));
    assert_eq!(cluster.set_global("loglevel", "log_debug").status, 0);
    cluster.ok("qsub -cwd -h -b y true; qrls 1; gridmill wait 1");
    for words in ["job 1 (true) is submitted", "job 1 is released", "job 1.1 starts in", "has ended: exit status 0"] {
        until_logged(&cluster, "master", words);
    }
    until_logged(&cluster, "execd", "step 1.1.0.0 starts");

    let host = &cluster.host;
    cluster.ok(&format!("echo 'loglevel log_info' >{host}; qconf -Aconf {host}; qsub -cwd -sync y -b y true"));
    until_logged(&cluster, "master", "job 2.1 of");
    assert!(!log(&cluster, "master").contains("job 2.1 starts") && !log(&cluster, "execd").contains("2.1.0.0 starts"));
}

#[test]
fn the_environment_overrides_loglevel() {
    let cluster = Cluster::up();
    cluster.set_global("loglevel", "log_err");
    cluster.ok("gridmill down");
    cluster.assert_refused("GRIDMILL_LOG=loud gridmill master", "GRIDMILL_LOG: \"loud\" is not");
    cluster.ok("GRIDMILL_LOG=jobs=debug gridmill up && qsub -cwd -h -b y true");
    until_logged(&cluster, "master", "job 1 (true) is submitted");
}
