//! The resources that limit a running job.

use crate::Torque;

/// What a job sees of its own limits: CPU seconds, address space in KiB, and file size in blocks.
const SHOWS_LIMITS: &str = "echo $(ulimit -Ht) $(ulimit -Hv) $(ulimit -Hf)";

#[test]
fn each_resource_becomes_its_limit() {
    let pbs = Torque::up();
    let cases = [
        ("pcput=1:40,pvmem=512mb,file=1mb", "100 524288 2048"),
        ("nodes=1:ppn=2,cput=100,vmem=1gb", "100 1048576 unlimited"),
        ("nodes=1:ppn=2,pcput=100,pvmem=1gb", "200 2097152 unlimited"),
    ];
    for (resources, limits) in cases {
        pbs.ok(&format!("echo '{SHOWS_LIMITS}' | qsub -S /bin/sh -o seen -W block=true -l {resources}"));
        assert_eq!(pbs.words("cat seen"), limits, "{resources}");
    }
}

#[test]
fn a_job_that_passes_a_limit_has_torques_status_and_notice() {
    let pbs = Torque::up();
    let hoards = "head -c 200000000 /dev/zero | { tail -c 200000000 | sleep 600; }";
    let cases = [
        ("mem=20mb", hoards, "-10", "mem"),
        ("pmem=20mb", hoards, "-10", "mem"),
        ("vmem=40mb", "for _ in $(seq 40); do sleep 600 & done; wait", "-10", "vmem"),
        ("cput=1", "while :; do :; done", "-12", "cput"),
        ("pcput=1", "while :; do :; done", "-12", "cput"),
    ];
    for (resource, script, status, word) in cases {
        let job = pbs.ok(&format!("echo '{script}' | qsub -l {resource} -e said | cut -d. -f1"));
        assert_eq!(pbs.exit_status(&job), status, "{resource}");
        assert!(pbs.0.read("said").contains(&format!("=>> PBS: job killed: {word} ")), "{resource}");
    }
    pbs.sh("echo 'head -c 9000 /dev/zero >big' | qsub -d . -l file=4kb -W block=true");
    assert_eq!(pbs.words("wc -c <big"), "4096");
}

#[test]
fn the_walltime_of_a_running_job_can_be_changed() {
    let pbs = Torque::up();
    pbs.ok("echo 'sleep 600' | qsub -l nodes=1:ppn=4,walltime=10:00; echo true | qsub");
    let altered = pbs.sh("qalter -l walltime=30:00:00 1");
    assert_eq!((altered.status, &*altered.err), (0, ""));
    assert_eq!(pbs.attribute("1", "Resource_List.walltime"), "30:00:00");
    assert!(pbs.words("showstart 2").contains("Earliest start in 1:0"), "the scheduler plans with it");

    // The host hears of it when it is back.
    pbs.0.kill("execd");
    pbs.ok("qalter -l walltime=1 1 && gridmill up");
    assert_eq!(pbs.exit_status("1"), "-11");
    assert!(pbs.0.read("STDIN.e1").ends_with(" exceeded limit 1\n"));
}

#[test]
fn a_job_outlives_the_walltime_that_it_started_with_once_that_is_raised() {
    let pbs = Torque::up();
    // The prolog holds the job back, so that its clock cannot run out before the change.
    pbs.0.write("prolog", format!("#!/bin/sh\nuntil test -e {}/go; do sleep 0.05; done\n", pbs.0.work().display()));
    pbs.0.ok("qconf -mattr queue prolog $PWD/prolog all.q");
    pbs.ok("echo 'sleep 2' | qsub -l walltime=1 && qalter -l walltime=10:00 1 && touch go");
    assert_eq!(pbs.exit_status("1"), "0");
}
