//! What a site runs around a job, and the limits and surroundings that it gives one.

use crate::common::Cluster;

/// Each procedure logs its name. The first time that the job is named `PROCEDURE.STATUS`, it exits so.
fn with_procedures() -> Cluster {
    let cluster = Cluster::up();
    cluster.write(
        "hook",
        "#!/bin/sh\necho $1$SGE_JOBEXIT_STAT >>log$JOB_ID\n\
         if test $1 = ${JOB_NAME%.*} && mkdir failed$JOB_ID 2>/dev/null; then exit ${JOB_NAME#*.}; fi\n",
    );
    cluster.ok("for hook in prolog epilog; do qconf -mattr queue $hook \"$PWD/hook $hook\" all.q; done");
    cluster.ok("for hook in start stop; do qconf -mattr pe ${hook}_proc_args \"$PWD/hook $hook\" smp; done");
    cluster
}

#[test]
fn a_failed_procedure_is_cleaned_up_after_and_decides_what_becomes_of_the_job() {
    let cluster = with_procedures();
    let whole = "prolog start stop3 epilog3";
    let cases = [
        ("prolog.100", "Eqw", "30", false, "prolog epilog"),
        ("prolog.1", "qw", "8", true, "prolog epilog"),
        ("start.1", "Eqw", "10", false, "prolog start stop epilog"),
        ("stop.1", "", "0", false, whole),
        ("epilog.1", "", "0", true, whole),
        ("epilog.99", "", "25 0", false, &format!("{whole} {whole}")),
    ];
    for (job, (name, state, failed, blames_queue, log)) in (1..).zip(cases) {
        cluster.ok(&format!("qsub -cwd -pe smp 1 -N {name} -b y exit 3"));
        cluster.until(&format!("qacct -j {job}"));
        cluster.until_state(job, state);
        assert_eq!(cluster.accounted(job, "failed"), failed, "{name}");
        assert_eq!(cluster.sh("qselect -qs E").status == 0, blames_queue, "{name}");
        assert_eq!(cluster.ok(&format!("xargs <log{job}")), log, "{name}");
        cluster.ok(&format!("qdel {job}; qmod -cq all.q"));
    }
}

#[test]
fn a_failed_stop_procedure_hides_no_failed_epilog() {
    let cluster = Cluster::up();
    cluster.ok("qconf -mattr pe stop_proc_args /bin/false smp; qconf -mattr queue epilog /bin/false all.q");
    cluster.ok("qsub -sync y -cwd -pe smp 1 -b y true");
    cluster.assert_says("qstat -f -explain E", "the epilog ended with status 1");
    cluster.assert_says("cat $GRIDMILL_ROOT/hosts/*/execd.log", "the stop_proc_args ended with status 1");
}

#[test]
fn a_procedure_that_hangs_is_killed_after_script_timeout() {
    let cluster = Cluster::up();
    cluster.write("hook", "#!/bin/sh\nif test $1 = $JOB_NAME; then echo $$ >$1.pid; exec sleep 300; fi\n");
    assert!(cluster.set_global("execd_params", "SCRIPT_TIMEOUT=soon").err.contains("SCRIPT_TIMEOUT"));
    assert_eq!(cluster.set_global("execd_params", "SCRIPT_TIMEOUT=2").status, 0);
    for (job, name) in (1..).zip(["prolog", "epilog"]) {
        cluster.ok(&format!("qconf -mattr queue {name} \"$PWD/hook {name}\" all.q; qsub -cwd -N {name} -b y true"));
        cluster.until("qselect -qs E");
        assert!(crate::common::is_gone(&cluster.read(format!("{name}.pid"))));
        cluster.assert_says("qstat -f -explain E", &format!("{name}: killed after 2 s (SCRIPT_TIMEOUT)"));
        cluster.ok(&format!("qdel {job}; qmod -cq all.q; qconf -mattr queue {name} NONE all.q"));
    }
}

#[test]
fn an_epilog_reads_how_the_job_ended_and_cannot_hold_its_slot_against_a_manager() {
    let cluster = Cluster::up();
    cluster.write("epilog", "#!/bin/sh\ncp $SGE_JOB_SPOOL_DIR/usage .\nwhile test -e hang; do sleep 0.05; done\n");
    cluster.ok("touch hang; qconf -mattr queue epilog $PWD/epilog all.q; qsub -cwd -N job -b y 'kill -9 $$'");
    cluster.until("test -s usage");
    assert!(cluster.read("usage").starts_with("exit_status=137\nsignal=9\n"));
    cluster.ok("qdel 1");
    assert_eq!(cluster.state(1), "dr");
    cluster.ok("qdel -f 1");
    assert_eq!(cluster.state(1), "");
    cluster.ok("rm hang");
}

#[test]
fn a_run_time_limit_warns_and_ends_a_job_as_a_deletion_does() {
    let cluster = Cluster::up();
    cluster.write("method", "#!/bin/sh\necho chatter; kill -TERM -$1\n");
    cluster.write("job", "trap 'echo warned' HUP; trap 'exit 7' TERM; echo up; while :; do sleep 0.05; done\n");
    cluster.ok("qconf -mattr queue terminate_method \"$PWD/method \\$job_pid\" all.q");
    cluster.ok("qconf -mattr queue notify 0:0:2 all.q");
    assert!(cluster.set_global("execd_params", "NOTIFY_KILL=LOUDLY").err.contains("LOUDLY"));
    assert_eq!(cluster.set_global("execd_params", "notify_kill=HUP").status, 0);
    cluster.ok("qsub -cwd -notify -l h_rt=3 job; qsub -cwd job");
    cluster.until("grep up job.o2");
    cluster.ok("qdel 2");
    cluster.drain();
    assert_eq!(cluster.read("job.o1") + &cluster.read("job.o2"), "up\nwarned\nup\n");
    let ending = |job| cluster.accounted(job, "failed") + " " + &cluster.accounted(job, "exit_status");
    assert_eq!([ending(1), ending(2)], ["37 7", "0 7"]);
}

#[test]
fn a_job_has_the_limits_of_its_queue_and_host_not_those_of_the_execd() {
    let cluster = Cluster::unstarted();
    cluster.ok(&format!("ulimit -Ss 4000; '{}' up && qconf -mattr queue slots 2 all.q", crate::common::BINARY));
    cluster.ok("qconf -mattr queue tmpdir $PWD/../tmp all.q");
    for absurd in ["H_DESCRIPTORS=3", "S_DESCRIPTORS=0", "H_MAXPROC=1"] {
        assert!(cluster.set_global("execd_params", absurd).err.contains("too few for a job to start"), "{absurd}");
    }
    assert_eq!(cluster.set_global("execd_params", "S_DESCRIPTORS=100,H_DESCRIPTORS=200").status, 0);
    cluster.write("job", "echo $(ulimit -Ss) $(ulimit -Sn) $(ulimit -Hn)\n");
    cluster.ok("qsub -sync y -cwd job && qsub -sync y -cwd -pe smp 2 -l h_stack=1M job");
    assert_eq!(cluster.read("job.o1"), cluster.ok("ulimit -Hs") + " 100 200\n");
    assert_eq!(cluster.read("job.o2"), "2048 100 200\n");

    // The scheduler plans with the time that was asked for, so none is not for ever.
    cluster.sh("qsub -sync y -cwd -l h_rt=0 -b y sleep 1000");
    assert_eq!(cluster.accounted(3, "failed"), "37");
    cluster.ok("grep 'step 3.* was killed: .* h_rt=' $GRIDMILL_ROOT/hosts/*/execd.log");
}

#[test]
fn a_task_shares_the_tmpdir_of_its_script() {
    let cluster = Cluster::up();
    cluster.ok("qconf -mattr pe control_slaves TRUE smp");
    cluster.write("job", "qrsh -inherit $HOSTNAME 'echo shared >$TMPDIR/note'; cat $TMPDIR/note\n");
    cluster.ok("qsub -sync y -cwd -pe smp 2 job");
    assert_eq!(cluster.read("job.o1") + &cluster.ok("ls ../tmp"), "shared\n");
}

#[test]
fn a_sensor_finds_its_host_by_the_usual_utilities_and_bounds_a_consumable() {
    let cluster = Cluster::up();
    cluster.write(
        "sensor",
        "#!/bin/sh\nhost=$($SGE_ROOT/utilbin/$($SGE_ROOT/util/arch)/gethostname -name)\n\
         while read -r _; do printf 'begin\\n%s:mem_free:1G\\nend\\n' $host; done\n",
    );
    cluster.ok("qconf -sce mem_free | sed 's/^consumable.*/consumable YES/' >entry; qconf -Mce entry");
    cluster.offer("mem_free=2G,slots=4");
    assert_eq!(cluster.set_global("load_sensor", "$PWD/sensor").status, 0);
    cluster.until("qhost -F mem_free | grep hl:mem_free=1.000G");
    assert_eq!(cluster.ok("qstat -F mem_free,slots | grep = | sort | xargs"), "hc:mem_free=1.000G hc:slots=4");
}

#[test]
fn a_job_across_queues_that_shut_each_other_out_does_not_suspend_itself() {
    let cluster = Cluster::up();
    cluster.ok("qconf -sq all.q | sed 's/^qname.*/qname b.q/; s/^subordinate_list.*/subordinate_list all.q=1/' >queue");
    cluster.ok("qconf -Aq queue && qconf -mattr queue subordinate_list b.q=1 all.q");
    cluster.ok("qsub -cwd -q b.q -b y sleep 1000 && qsub -cwd -pe smp 8 -b y sleep 1000");
    cluster.until_state(1, "r");
    assert_eq!(cluster.ok("qselect -qs S"), format!("all.q@{}", cluster.host));
    cluster.ok("qdel 1");
    cluster.until_state(2, "r");
}

#[test]
fn reasons_hold_for_slots_that_spread_and_for_memory_that_no_host_has() {
    let cluster = Cluster::up();
    assert!(cluster.sh("qsub -l mem_free=9000T -b y true").err.contains("no suitable queues"));
    cluster.assert_says("gridmill why 1", "can never run");
    cluster.assert_refused("qsub -masterq all.q -b y true", "-masterq");
    cluster.ok("qsub -pe mpi 9 -b y true");
    cluster.assert_says("gridmill why 2", "can get 4: to get more it would need 5 slots on one host");
}

#[test]
fn a_step_picks_tasks_of_a_huge_array_unless_they_are_too_many_to_list() {
    let cluster = Cluster::up();
    cluster.ok("qsub -h -t 1-9999999:2 -b y true");
    assert!(cluster.sh("qdel 1 -t 1-9999999:4").status != 0);
    cluster.ok("qdel 1 -t 11-8999999:2 && qdel 1 -t 1-9999999:9999998 && qdel 1 -t 9000001-9999995");
    assert!(cluster.ok("qstat").ends_with(" 3-9:2,9999997"));
}

#[test]
fn clean_up_runs_whatever_the_job_or_an_earlier_procedure_did() {
    let cluster = Cluster::up();
    let work = cluster.work();
    cluster.write("hook", format!("#!/bin/sh\necho noise; echo $1 >>{}/log$JOB_ID\n", work.display()));
    cluster.write(
        "checkpoint",
        format!(
            "ckpt_name saved\ninterface APPLICATION-LEVEL\nckpt_command NONE\nmigr_command NONE\nrestart_command NONE\n\
             clean_command {}/hook clean\nckpt_dir /tmp\nsignal NONE\nwhen x\n",
            work.display()
        ),
    );
    cluster.ok("qconf -Ackpt checkpoint; qconf -mattr queue ckpt_list saved all.q; mkdir gone logs");
    cluster.ok("qconf -mattr queue epilog \"$PWD/hook epilog\" all.q");
    cluster.ok("qconf -mattr pe stop_proc_args \"$PWD/hook stop\" smp");
    let jobs = [
        "-wd $PWD/gone -o /dev/null -b y rmdir $PWD/gone",
        "-cwd -o logs/out -b y mv logs old",
        "-cwd -o out -b y 'rm out; mkfifo out'",
        "-cwd -b y 'touch running; sleep 1000'",
    ];
    for job in jobs {
        cluster.ok(&format!("qsub -j y -pe smp 1 -ckpt saved {job}"));
    }
    cluster.until("test -e running && qdel 4");
    cluster.drain();
    for (job, options) in (1..).zip(jobs) {
        assert_eq!(cluster.ok(&format!("xargs <log{job}")), "clean stop epilog", "{options}");
    }

    cluster.ok("qconf -mattr pe start_proc_args /no/such/program smp; qsub -cwd -pe smp 1 -b y true");
    cluster.until_state(5, "Eqw");
    assert_eq!(cluster.ok("head -n 2 log5 | xargs"), "stop epilog");
}

#[test]
fn a_hook_that_hangs_is_shown_and_gives_way_to_a_deletion() {
    let cluster = Cluster::up();
    cluster.write("hook", "#!/bin/sh\nif test $1 = $JOB_NAME; then exec sleep 1000; fi\n");
    cluster.ok("for hook in prolog epilog; do qconf -mattr queue $hook \"$PWD/hook $hook\" all.q; done");
    for (job, name) in (1..).zip(["prolog", "epilog"]) {
        cluster.ok(&format!("qsub -cwd -N {name} -b y true"));
        cluster.until(&format!("gridmill why {job} | grep 'waiting for the {name} .*will be killed at'"));
    }
    cluster.ok("qconf -mattr queue suspend_method \"$PWD/hook suspend\" all.q");
    cluster.ok("qsub -cwd -N suspend -b y 'touch running; sleep 1000'");
    cluster.until("test -e running && qmod -sj 3");
    cluster.until("gridmill why 3 | grep 'waiting for the suspend_method'");
    cluster.kill("execd");
    cluster.ok("gridmill up");
    cluster.until("gridmill why 2 --json | grep 'waiting for the epilog'");
    cluster.ok("qdel 1 2 3");
    cluster.drain();
    assert_eq!(cluster.sh("qselect -qs E").out, "");
}

#[test]
fn a_directory_that_is_missing_is_waited_for_within_the_attempt() {
    let cluster = Cluster::up();
    let jobs = ["-wd $PWD/late -o out", "-cwd -o late/out2", "-cwd -o late/", "-cwd -o never/out"];
    cluster.ok(&jobs.map(|options| format!("qsub -j y -N job {options} -b y echo ran")).join(" && "));
    cluster.until("test $(qstat -s r | grep -c ' r ') = 4 && mkdir late && qdel 4");
    cluster.drain();
    assert_eq!(cluster.ok("cat late/out late/out2 late/job.o3 | xargs"), "ran ran ran");
    assert_eq!([1, 2, 3].map(|job| cluster.accounted(job, "failed")), ["0"; 3]);
}

#[test]
fn a_stopped_shepherd_shields_no_job() {
    let cluster = Cluster::up();
    cluster.write("job", "kill -STOP $PPID; touch stopped.$JOB_ID; sleep 1000\n");
    cluster.ok("qsub -cwd -l h_rt=1 job; qsub -cwd job");
    cluster.until("test -e stopped.2 && qdel 2");
    cluster.drain();
    assert_eq!(cluster.accounted(1, "failed"), "37");

    // One that is stopped while there is no execd cannot call the next.
    cluster.ok("qsub -cwd -b y 'echo $PPID >shepherd; sleep 1000'");
    cluster.until("test -s shepherd");
    cluster.kill("execd");
    cluster.ok("kill -STOP $(cat shepherd); gridmill up; qdel 3");
    cluster.drain();
}

#[test]
fn a_sensor_that_hangs_loses_its_values_and_is_started_again() {
    let cluster = Cluster::up();
    cluster.write(
        "sensor",
        format!(
            "#!/bin/sh\ncd {}\nwhile read -r _; do\n\
             if test -e hang; then sleep 1000 & echo $! >>hung; wait; fi\n\
             printf 'begin\\n{}:faults:0\\nend\\n'\ndone\n",
            cluster.work().display(),
            cluster.host
        ),
    );
    cluster.define_complex("faults faults INT >= YES NO 0 0");
    for (attribute, value) in [("load_report_time", "0:0:1"), ("max_unheard", "0:0:4"), ("load_sensor", "$PWD/sensor")]
    {
        assert_eq!(cluster.set_global(attribute, value).status, 0);
    }
    cluster.ok("qconf -mattr queue load_thresholds faults=1 all.q");
    cluster.until("qhost -F faults | grep faults=");
    cluster.ok("touch hang");
    cluster.until("gridmill doctor | grep 'load sensor .* gave no report'");
    cluster.ok("! qhost -F faults | grep faults= && qselect -qs a");
    crate::common::until("what it hung in is killed", || crate::common::is_gone(&cluster.ok("head -n 1 hung")));
    cluster.ok("rm hang");
    cluster.until("qhost -F faults | grep faults= && ! gridmill doctor | grep sensor");
}

#[test]
fn clean_up_runs_once_after_a_shepherd_is_killed() {
    let cluster = with_procedures();
    cluster.write("job", "echo $$ >pid.$JOB_ID; echo $PPID >shepherd.$JOB_ID; sleep 1000\n");
    for (job, without_execd) in [(1, false), (2, true)] {
        cluster.ok("qsub -cwd -r n -pe smp 1 job");
        cluster.until(&format!("test -s shepherd.{job}"));
        if without_execd {
            cluster.kill("execd");
        }
        cluster.ok(&format!("kill -9 $(cat shepherd.{job}); gridmill up"));
        cluster.drain();
        assert!(crate::common::is_gone(&cluster.read(format!("pid.{job}"))));
        cluster.ok(&format!("grep 'step {job}.* is lost: its shepherd was killed' $GRIDMILL_ROOT/hosts/*/execd.log"));
        assert_eq!(cluster.ok(&format!("xargs <log{job}")), "prolog start stop137 epilog137");
        assert_eq!((cluster.accounted(job, "failed"), cluster.ok("ls ../tmp")), ("19".into(), String::new()));
    }
    cluster.ok("qsub -sync y -cwd -b y true");
}
