//! Jobs outlive the daemons, and are accounted exactly once.

use crate::common::{BINARY, Cluster, WAITS, is_gone};

/// One job ends while the daemon is dead, and another after it is back. A `-sync` waiter sees both through.
fn survives(daemons: &[&str]) {
    let cluster = Cluster::up();
    cluster.write("job", WAITS);
    let waiters = [1, 2].map(|job| {
        let waiter = cluster.command("exec qsub -sync y -cwd job >/dev/null 2>&1").spawn().unwrap();
        cluster.until(&format!("test -s pid.{job}"));
        waiter
    });
    for daemon in daemons {
        cluster.kill(daemon);
    }
    cluster.ok("touch go.1");
    crate::common::until("the first job has ended", || is_gone(&cluster.read("pid.1")));
    cluster.ok("gridmill up");
    cluster.until_state(1, "");
    cluster.until_state(2, "r");
    cluster.ok("touch go.2");
    for (job, mut waiter) in (1..).zip(waiters) {
        assert_eq!(waiter.wait().unwrap().code(), Some(5));
        assert_eq!(
            (cluster.accounted(job, "exit_status").as_str(), cluster.read(format!("pid.{job}")).lines().count()),
            ("5", 1)
        );
    }
    cluster.until("test $(grep -c :job: $SGE_ROOT/default/common/accounting) = 2");
}

#[test]
fn jobs_survive_the_master() {
    survives(&["master"]);
}

#[test]
fn jobs_survive_their_execd() {
    survives(&["execd"]);
}

#[test]
fn jobs_survive_both() {
    survives(&["master", "execd"]);
}

/// One copy ends while the daemon is dead, and the other after it is back. A third is asked for in between.
fn steps_survive(daemon: &str) {
    let cluster = Cluster::up();
    cluster.write("step", "#!/bin/sh\ncd $1; JOB_ID=$2$PBS_VNODENUM\n".to_owned() + WAITS);
    let late = "until test -e late; do sleep 0.05; done; touch go.late0 asked; pbsdsh -n 0 $PWD/step $PWD late";
    cluster.write("job", format!("({late}; echo $? >third) & pbsdsh -c 2 $PWD/step $PWD copy; wait"));
    cluster.ok("eval \"$(gridmill env --torque)\"; qsub -d . -j oe -o out -l nodes=1:ppn=3 job");
    cluster.until("test -s pid.copy0 -a -s pid.copy1");
    cluster.kill(daemon);
    cluster.until("qselect -qs u || ! qstat");
    cluster.ok("touch go.copy0 late");
    crate::common::until("the first copy has ended", || is_gone(&cluster.read("pid.copy0")));
    cluster.until("test -e asked");
    cluster.ok("gridmill up");
    cluster.until("test -s third");
    cluster.ok("touch go.copy1");
    cluster.drain();
    assert_eq!(
        cluster.ok("sort out | uniq -c | xargs"),
        "2 pbsdsh: task 0 exit status 5 1 pbsdsh: task 1 exit status 5"
    );
    assert_eq!(cluster.ok("cat pid.* | wc -l"), "3");
}

#[test]
fn a_jobs_further_processes_survive_the_master() {
    steps_survive("master");
}

#[test]
fn a_jobs_further_processes_survive_their_execd() {
    steps_survive("execd");
}

#[test]
fn a_burst_runs_each_task_once_whatever_is_killed() {
    let cluster = Cluster::up();
    cluster.ok("qsub -cwd -o /dev/null -j y -t 1-600 -b y 'echo $SGE_TASK_ID >>ran'; touch ran");
    for (daemon, progress) in ["master", "execd", "master", "execd"].into_iter().zip((100..).step_by(100)) {
        cluster.until(&format!("test $(wc -l <ran) -ge {progress}"));
        cluster.kill(daemon);
        cluster.ok("gridmill up");
    }
    cluster.ok("gridmill wait 1");
    assert_eq!(cluster.ok("sort -n ran"), cluster.ok("seq 600"));
    assert_eq!(cluster.ok("qacct -j 1 | awk '$1 == \"taskid\" { print $2 }' | sort -n"), cluster.ok("seq 600"));
    cluster.until(
        "test \"$(grep -v '^#' $SGE_ROOT/default/common/accounting | cut -d: -f36 | sort -n)\" = \"$(seq 600)\"",
    );
}

#[test]
fn a_deletion_reaches_a_job_whose_execd_was_away() {
    let cluster = Cluster::up();
    cluster.write("job", WAITS);
    cluster.ok("qsub -cwd job; qsub -cwd job");
    cluster.until("test -s pid.1 -a -s pid.2");
    cluster.kill("execd");
    cluster.until("qselect -qs u");
    cluster.ok("qdel 1; qdel -f 2");
    assert!(cluster.state(1).starts_with('d') && cluster.state(2).is_empty());
    cluster.ok("gridmill up");
    cluster.drain();
    crate::common::until("both are gone", || is_gone(&cluster.read("pid.1")) && is_gone(&cluster.read("pid.2")));
    assert_eq!([cluster.accounted(1, "failed"), cluster.accounted(2, "failed")], ["100", "100"]);
}

#[test]
fn a_job_whose_shepherd_is_killed_is_ended_and_reported_lost() {
    let cluster = Cluster::up();
    cluster.write(
        "job",
        "(setsid sleep 300 & echo $! >pids); env -i sleep 300 & echo $! $$ >>pids; echo $PPID >shepherd; wait\n",
    );
    cluster.ok("qsub -cwd job");
    cluster.until("test -s shepherd");
    cluster.ok("kill -9 $(cat shepherd)");
    cluster.drain();
    crate::common::until("its processes are gone", || cluster.read("pids").split_whitespace().all(is_gone));
    cluster.assert_says("gridmill why 1", "shepherd");
    cluster.ok("qsub -sync y -cwd -b y true");
}

#[test]
fn a_submission_that_is_sent_again_makes_one_job() {
    let cluster = Cluster::up();
    let spec = model::job::JobSpec { name: "once".into(), ..Default::default() };
    let submission =
        model::api::Submission { spec, holds: model::job::HoldKinds::USER, token: Some(7), ..Default::default() };
    let submit = || cluster.client().submit(submission.clone()).unwrap().job;
    let first = submit();
    cluster.kill("master");
    cluster.ok("gridmill up");
    assert_eq!((submit(), cluster.ok("qstat | grep -c once").as_str()), (first, "1"));
}

#[test]
fn a_store_that_cannot_be_written_refuses_work_loses_nothing_and_heals() {
    let cluster = Cluster::unstarted();
    cluster.write("job", WAITS);
    cluster.ok(&format!("trap '' XFSZ; '{}' up; qsub -cwd job", BINARY));
    cluster.until("test -s pid.1");
    let limit_files =
        |bytes| cluster.ok(&format!("prlimit --fsize={bytes}: --pid $(cat $GRIDMILL_ROOT/hosts/*/master.0.lock)"));
    limit_files("1");
    cluster.ok("touch go.1");
    cluster.until("qstat 2>&1 | grep -q 'qmaster.*store'");
    cluster.assert_refused("qconf -am eve", "store");
    limit_files("unlimited");
    cluster.drain();
    assert_eq!(
        (cluster.accounted(1, "exit_status").as_str(), cluster.ok("qconf -sm | grep -cx eve || true").as_str()),
        ("5", "0")
    );
    cluster.ok("qsub -sync y -cwd -b y true");
}

#[test]
fn an_upgrade_under_running_jobs_keeps_them() {
    let cluster = Cluster::unstarted();
    cluster.write("job", WAITS);
    cluster.ok(&format!("cp '{BINARY}' installed; ./installed up; qconf -mattr queue slots 2 all.q; qsub -cwd job"));
    cluster.until("test -s pid.1");
    // As a package does it: the running shepherd's program no longer has a name.
    cluster
        .ok(&format!("cp '{BINARY}' new; mv new installed; qsub -sync y -cwd -b y true; gridmill down; gridmill up"));
    cluster.until_state(1, "r");
    cluster.ok("touch go.1; qsub -sync y -cwd -b y true");
    cluster.drain();
    assert_eq!((cluster.accounted(1, "exit_status"), cluster.ok("wc -l <pid.1")), ("5".into(), "1".into()));
}

#[test]
fn a_hung_mailer_sensor_or_accounting_file_stalls_only_itself() {
    let cluster = Cluster::up();
    cluster.write("hang", "#!/bin/sh\ntouch \"$0.$#\"; until test -e \"$0.over\" -o ! -e \"$0\"; do sleep 0.2; done\n");
    // Reading a pipe that nobody writes hangs as a dead file server does.
    cluster.ok("mkfifo $GRIDMILL_ROOT/private/hung; mv $GRIDMILL_ROOT/private/hung $GRIDMILL_ROOT/private/ledger");
    cluster.ok("qconf -sconf | sed \"s|^mailer.*|mailer $PWD/hang|; s|^load_sensor.*|load_sensor $PWD/hang|\" >global");
    cluster.ok("qconf -Mconf global; mkfifo output; qsub -cwd -o output -b y true");
    cluster.ok("qsub -sync y -m be -t 1-8 -cwd -b y true");
    cluster.until("test -e hang.3 -a -e hang.0");
    cluster.ok("qsub -sync y -cwd -b y true; qdel 1; touch hang.over");
    cluster.drain();
}

#[test]
fn a_master_that_stands_still_gives_up_no_host() {
    let cluster = Cluster::up();
    cluster.write("job", WAITS);
    for (attribute, seconds) in [("load_report_time", "1"), ("max_unheard", "5"), ("reschedule_unknown", "1")] {
        cluster.set_global(attribute, seconds);
    }
    cluster.ok("qsub -cwd -r y job");
    cluster.until("test -s pid.1");
    let master = cell::lock_holder(&master::lock_path(&cluster.cell, &cluster.host)).unwrap();
    // The pause is the input here: it must outlast both limits.
    cluster.ok(&format!("kill -STOP {master}; sleep 7; kill -CONT {master}; qsub -sync y -cwd -b y true; touch go.1"));
    cluster.drain();
    assert_eq!(cluster.accounted(1, "exit_status"), "5");
    assert_eq!(cluster.sh("grep 'is lost' $GRIDMILL_ROOT/hosts/*/master.log").status, 1);
}
