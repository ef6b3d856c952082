//! Shares, quotas, reservations and checkpoints on a running cluster.

use crate::common::Cluster;

#[test]
fn share_tree_usage_outlives_the_master() {
    let cluster = Cluster::up();
    let node = |id, name, children| format!("id={id}\nname={name}\ntype=0\nshares=1\nchildnodes={children}\n");
    cluster.write("tree", node(0, "Root", "1") + &node(1, "default", "NONE"));
    cluster.ok("qconf -ssconf | sed 's/^halftime.*/halftime 0/' >sched && qconf -Msconf sched && qconf -Astree tree");
    cluster.write("burn", "i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done");
    cluster.ok("qsub -sync y -cwd burn");
    let usage = || cluster.client().shares().unwrap()[0].usage;
    let before = usage();
    assert!(before > 0.0);
    let store = store::Store::open(&master::store_location(&cluster.cell).unwrap()).unwrap();
    let is_stored = || store.load().unwrap().share_usage.entries.iter().any(|entry| entry.usage >= before);
    crate::common::until("the usage is stored", is_stored);
    cluster.kill("master");
    cluster.ok("gridmill up");
    assert!(usage() >= before);
}

#[test]
fn the_shares_of_running_jobs_add_up_whatever_waits() {
    let cluster = Cluster::up();
    cluster.ok("for _ in 1 2 3 4 5 6; do qsub -cwd -b y sleep 300; done");
    cluster.until_state(4, "r");
    assert_eq!(cluster.ok("qstat -ext -s r | awk 'NR > 2 { print $(NF - 2) }' | xargs"), "0.25 0.25 0.25 0.25");
}

#[test]
fn a_reservation_keeps_what_it_was_granted_and_takes_no_longer_job() {
    let cluster = Cluster::up();
    cluster.ok("qrsub -m n -a 209001011200 -d 600 -pe smp 3");
    for change in [
        "-mattr queue slots 2 all.q",
        "-dattr queue pe_list smp all.q",
        "-mattr queue hostlist NONE all.q",
        "-mattr pe slots 2 smp",
    ] {
        cluster.assert_refused(&format!("qconf {change}"), "advance reservation 1 needs");
    }
    cluster.ok("qconf -mattr queue slots 3 all.q && qsub -ar 1 -l h_rt=600 -b y true");
    cluster.assert_refused("qsub -ar 1 -l h_rt=601 -b y true", "h_rt is longer");
    cluster.assert_refused("qalter -l s_rt=601 1", "s_rt is longer");
}

#[test]
fn flags_that_would_do_nothing_are_refused_by_name() {
    let cluster = Cluster::up();
    cluster.assert_refused("qsub -bsort S -b y true", "-bsort");
    cluster.assert_refused("qrsub -d 60 -m be", "-m");
    cluster.assert_refused("qrsub -d 60 -M ann", "-M");
}

#[test]
fn a_job_with_no_migration_command_is_killed_and_starts_afresh() {
    let cluster = Cluster::up();
    cluster.write("ckpt", "ckpt_name own\ninterface transparent\nsignal USR2\nwhen x\n");
    cluster.write(
        "job",
        "trap 'echo signalled >>log' USR2; echo $RESTARTED >>log; while [ $RESTARTED = 0 ]; do sleep 0.05; done",
    );
    cluster.ok("qconf -Ackpt ckpt && qconf -aattr queue ckpt_list own all.q && qsub -cwd -ckpt own job");
    cluster.until("test -s log");
    cluster.ok("qmod -sj 1");
    cluster.drain();
    assert_eq!(cluster.read("log"), "0\n1\n");
}

#[test]
fn why_names_the_quota_who_is_ahead_the_reservation_and_the_calendar() {
    let cluster = Cluster::up();
    let assert_says = |job: u32, words: &str| cluster.assert_says(&format!("gridmill why {job}"), words);
    cluster.write("quota", "{\nname thrift\nenabled true\nlimit users {*} to slots=1\n}\n");
    cluster.ok("qconf -Arqs quota && for _ in 1 2 3; do qsub -cwd -l h_rt=3600 -b y sleep 300; done");
    cluster.until_state(1, "r");
    assert_says(3, "thrift");
    assert_says(3, "behind 1 job of higher priority: 2");
    assert_says(3, "forecast:");
    cluster.ok("qrsub -d 7200 -pe smp 3 && qconf -drqs thrift");
    assert_says(2, "reservation 1");
    cluster.write("calendar", "calendar_name shut\nyear NONE\nweek off\n");
    cluster.ok("qconf -Acal calendar && qconf -mattr queue calendar shut all.q");
    assert_says(2, "shut");
}

#[test]
fn a_threshold_on_a_global_consumable_closes_and_opens_the_queue() {
    let cluster = Cluster::up();
    cluster.define_complex("lic lic INT <= YES YES 0 0");
    cluster.write("job", crate::common::WAITS);
    cluster.ok("qconf -mattr exechost complex_values lic=4 global && qconf -rattr queue load_thresholds lic=2 all.q");
    cluster.ok("for _ in 1 2 3; do qsub -cwd -l lic=1 job; done");
    cluster.until_state(2, "r");
    assert_eq!((cluster.sh("qselect -qs a").status, cluster.state(3).as_str()), (0, "qw"));
    cluster.ok("touch go.1");
    cluster.until_state(3, "r");
}

#[test]
fn an_exclusive_resource_shows_as_taken_only_by_a_job_that_asked_for_it() {
    let cluster = Cluster::up();
    cluster.define_complex("ex ex BOOL EXCL YES YES 0 0");
    cluster.offer("ex=true");
    cluster.write("job", crate::common::WAITS);
    cluster.ok("qsub -cwd job; qsub -cwd -l ex job");
    cluster.until_state(1, "r");
    cluster.assert_says("qhost -F ex", "hc:ex=1");
    cluster.ok("touch go.1");
    cluster.until_state(2, "r");
    cluster.assert_says("qhost -F ex", "hc:ex=0");
}
