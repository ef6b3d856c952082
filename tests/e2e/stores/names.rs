//! Finding jobs in the history: by name, and as the retries of others.

use crate::common::Cluster;

#[test]
fn a_name_means_the_latest_job_however_it_ended_and_after_a_restart() {
    let cluster = Cluster::up();
    cluster.ok("qsub -sync y -cwd -N merge -b y true; qsub -h -cwd -N merge -b y true; qdel 2");
    for restart in [false, true] {
        if restart {
            cluster.ok("qsub -sync y -cwd -N other -b y true");
            assert_eq!(cluster.set_global("finished_jobs", "1").status, 0);
            cluster.ok("gridmill down; gridmill up");
        }
        let waited = cluster.sh("gridmill wait --json merge");
        assert_eq!((waited.status, &waited.json()["jobs"][0]["id"]), (1, &2.into()));
        for command in ["why", "log"] {
            assert_eq!(cluster.ok(&format!("gridmill {command} 'mer*'")), cluster.ok(&format!("gridmill {command} 2")));
        }
        if restart {
            cluster.ok("gridmill wait $(qsub -terse -cwd -hold_ok 'oth*' -b y true)");
        }
        let job = cluster.ok("qsub -terse -cwd -hold_ok merge -b y true");
        cluster.assert_says(&format!("! gridmill wait {job}"), "job 2 did not succeed");
        let job = cluster.ok("qsub -terse -h -cwd -b y true");
        cluster.assert_says(&format!("qalter -hold_ok merge {job}; ! gridmill wait {job}"), "job 2 did not succeed");
    }
    assert_eq!(cluster.json("gridmill retry --json merge")["original"], 2);
}

#[test]
fn an_earlier_namesake_in_the_queue_does_not_hide_the_latest() {
    let cluster = Cluster::up();
    cluster.ok("qsub -h -cwd -N step -b y true; ! qsub -sync y -cwd -N step -b y false");
    assert_eq!(cluster.ok("gridmill log step"), cluster.ok("gridmill log 2"));
    cluster.assert_says("qsub -cwd -hold_ok step -b y true; ! gridmill wait 3", "job 2 did not succeed");
    cluster.assert_says("qrls 1; ! gridmill wait step", "job 2 (step)");
}

#[test]
fn a_retry_waits_for_the_retries_of_what_it_depends_on() {
    let cluster = Cluster::up();
    cluster.write("align", "test -e mended.$SGE_TASK_ID\n");
    cluster.ok("touch mended.1; qsub -h -cwd -t 1-3 align; qsub -cwd -hold_ok 1 -b y touch merged; qrls 1");
    cluster.drain();
    cluster.assert_refused("gridmill retry 2", "needs job 1 to succeed");
    cluster.ok("touch mended.2; gridmill retry 1; ! gridmill wait 3");
    cluster.assert_refused("gridmill retry 2", "needs job 3 to succeed");
    cluster.ok("touch mended.3; gridmill retry 3 -- -h u -N renamed; gridmill retry 2");
    assert_eq!(cluster.state(5), "hqw");
    cluster.ok("qrls 4; gridmill wait 5 && test -e merged");
}

#[test]
fn a_retry_repeats_nothing_that_another_has_completed_or_is_at_work_on() {
    let cluster = Cluster::up();
    cluster.write("job", "test -e ok.$SGE_TASK_ID\n");
    let array = cluster.ok("qsub -terse -cwd -t 1-4 job");
    cluster.ok("! gridmill wait 1 && touch ok.1 ok.2");
    for command in ["why", "usage"] {
        assert_eq!(cluster.ok(&format!("gridmill {command} {array}")), cluster.ok(&format!("gridmill {command} 1")));
    }
    cluster.assert_says("gridmill why 1.2-3", "tasks 2-3: exited with status 1");
    cluster.assert_says("gridmill retry 1.2-4:1; ! gridmill wait 2", "3 tasks of job 1: 2-4");
    cluster.assert_says("gridmill retry 2.4 -- -h u", "1 task of job 2: 4");
    cluster.assert_says(&format!("touch ok.3; gridmill retry {array}; gridmill wait 4"), "2 tasks of job 1: 1,3");
    cluster.assert_says("gridmill retry 2", "has been retried");
}

#[test]
fn a_retry_of_a_torque_job_takes_the_resources_of_either_dialect() {
    let cluster = Cluster::up();
    let torque = |script: &str| cluster.ok(&format!("eval \"$(gridmill env --torque)\"; {script}"));
    torque("echo true | qsub -h -l mem=100mb,walltime=60; qdel 1");
    cluster.ok("gridmill retry 1 -- -h u -l mem=200mb,h_fsize=1G -l walltime=2:00");
    let shown = torque("qstat -f 2; qdel 2");
    for entry in ["Resource_List.mem = 200mb", "Resource_List.walltime = 00:02:00", "Resource_List.file = 1gb"] {
        assert!(shown.contains(entry), "{entry}: {shown}");
    }
    cluster.ok("gridmill retry 1 -- -h u -l m_mem_free=300M");
    assert_eq!(cluster.json("gridmill usage 3 --json")["asked"]["rss_bytes"], 300 << 20);
}

#[test]
fn the_options_of_a_retry_add_to_its_lists() {
    let cluster = Cluster::up();
    cluster.ok("qsub -h -l h_rt=60,m_mem_free=100M,h_cpu=70 -v A=1,B=2,C=3 -m e -b y true; qdel 1");
    let shown = cluster.ok("C=new gridmill retry 1 -- -h u -l h_rt=120,mfree=200M -v B=4 -V; qstat -j 2");
    for entry in ["h_rt=120", "m_mem_free=200M", "h_cpu=70", "A=1", "B=4", "C=new"] {
        assert!(shown.contains(entry), "{entry}: {shown}");
    }
}
