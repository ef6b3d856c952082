//! Shares, quotas and checkpoints, where they need real processes or users. The rest of policy is in `tests/scenarios`.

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
fn qquota_takes_the_word_user_for_whoever_runs_it() {
    let cluster = Cluster::up();
    cluster.write("set", "{\nname few\nenabled TRUE\nlimit users {*} to slots=1\n}\n");
    cluster.ok("qconf -Arqs set && qsub -cwd -b y sleep 300");
    cluster.until("qquota -u '$user' | grep slots=1/1");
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
