//! The resources that limit a running job.

use super::Torque;

/// What a job sees of its own limits: CPU seconds, address space in KiB, and file size in blocks.
const SHOWS_LIMITS: &str = "echo $(ulimit -Ht) $(ulimit -Hv) $(ulimit -Hf)";

#[test]
fn each_resource_becomes_its_limit() {
    let pbs = Torque::up();
    let cases = [
        ("pcput=1:40,pvmem=512mb,file=1mb", "100 524288 2048"),
        ("nodes=1:ppn=2,cput=100,vmem=1gb", "100 1048576 unlimited"),
        ("nodes=1:ppn=2,pcput=100,pvmem=1gb", "100 1048576 unlimited"),
        ("nodes=1:ppn=2,cput=100,pcput=60,vmem=1gb,pvmem=512mb", "60 524288 unlimited"),
        ("nodes=1:ppn=2,cput=100,pcput=200,vmem=1gb,pvmem=2gb", "100 1048576 unlimited"),
    ];
    for (resources, limits) in cases {
        pbs.ok(&format!("echo '{SHOWS_LIMITS}' | qsub -S /bin/sh -o seen -W block=true -l {resources}"));
        assert_eq!(pbs.words("cat seen"), limits, "{resources}");
    }
    pbs.ok("echo 'ulimit -Hd' | qsub -S /bin/sh -o seen -W block=true -l mem=200mb,pmem=100mb");
    assert_eq!(pbs.words("cat seen"), "102400");
}

#[test]
fn limits_for_each_process_do_not_bound_their_sum() {
    let pbs = Torque::up();
    // Each burner is ended by the kernel, and together they use twice the limit while the sleepers hold the space.
    let script = "for _ in $(seq 40); do sleep 600 & done; for _ in 1 2; do sh -c \"while :; do :; done\"; done; true";
    pbs.ok(&format!("echo '{script}' | qsub -S /bin/sh -l pvmem=40mb,pcput=1"));
    assert_eq!(pbs.exit_status("1"), "0");
}

#[test]
fn a_default_for_memory_gives_way_to_the_other_way_to_ask() {
    let pbs = Torque::up();
    pbs.ok("qmgr -c 'set queue all.q resources_default.mem=10mb,resources_default.pvmem=10mb'");
    pbs.ok("echo true | qsub -h -q all.q -l pmem=1gb,vmem=2gb");
    let asked = ["mem", "pmem", "vmem", "pvmem"].map(|name| pbs.attribute("1", &format!("Resource_List.{name}")));
    assert_eq!(asked, ["", "1gb", "2gb", ""]);

    pbs.ok("qmgr -c 'set queue all.q resources_default.vmem=1gb'; echo true | qsub -h -q all.q -l pvmem=100mb");
    assert_eq!(pbs.attribute("2", "Resource_List.vmem"), "1gb");
    assert!(pbs.ok("qalter -l pmem=1gb 2 2>&1").contains("mem still bounds"));
}

#[test]
fn qalter_refuses_what_a_running_job_cannot_take() {
    let pbs = Torque::up();
    pbs.ok(
        "qmgr -c 'create queue b enabled=t,started=t'; echo 'sleep 600' | qsub -q all.q -l walltime=10:00,mem=100mb",
    );
    pbs.until("1", "R");
    for resource in ["mem=200mb", "vmem=1gb", "cput=10", "nodes=2", "feature=ib"] {
        let name = resource.split('=').next().unwrap();
        pbs.refuses(&format!("qalter -l walltime=5:00,{resource} 1"), 170, &format!("its {name} cannot be changed"));
    }
    pbs.refuses("qalter -q b 1", 170, "its queue cannot");
    pbs.refuses("qalter -n 1", 170, "(-n)");
    pbs.refuses("qalter -l walltime=0 1", 168, "Resource_List.walltime");
    pbs.ok("qalter -N new -l mem=100mb 1");
    assert_eq!(["Job_Name", "Resource_List.walltime"].map(|name| pbs.attribute("1", name)), ["new", "00:10:00"]);
}

#[test]
fn a_job_that_passes_a_limit_has_torques_status_and_notice() {
    let pbs = Torque::up();
    let hoards = "head -c 200000000 /dev/zero | { tail -c 200000000 | sleep 600; }";
    let workers = &*format!("for _ in $(seq 6); do {} & done; wait", crate::common::hold_memory(10, "sleep 600"));
    let cases = [
        ("mem=4000", "true", "-10", "mem:"),
        ("pvmem=4000", "true", "-10", "vmem:"),
        ("mem=20mb", hoards, "-10", "mem"),
        ("pmem=20mb", hoards, "-10", "mem"),
        ("mem=20mb,pmem=1gb", hoards, "-10", "mem"),
        ("vmem=40mb,pvmem=1gb", workers, "-10", "vmem"),
        ("vmem=40mb", workers, "-10", "vmem"),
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
