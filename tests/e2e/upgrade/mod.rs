//! The documented upgrade from the last release: the master first, and the execds later, under running jobs.

mod names;

use std::path::{Path, PathBuf};

use model::api::{Request, Submission};
use model::job::{Command, JobSpec, Payload};

use crate::common::{Cluster, Ran, until};

const TORQUE: &str = "PATH=$GRIDMILL_ROOT/bin/torque:$PATH";
/// A job of either dialect that notes its shepherd's program, and exits 5 once there is a file `go.JOB`.
const WAITS: &str = r#"#!/bin/sh
id=${JOB_ID:-${PBS_JOBID%%.*}}
readlink /proc/$PPID/exe >shepherd.$id
until test -e go.$id; do sleep 0.05; done
exit 5
"#;

/// The directory of its programs.
fn last_release() -> PathBuf {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("last-release/debug");
    assert!(directory.join("gridmill").exists(), "run .ci/last-release first");
    directory
}

/// Runs commands as on a host that has no master, where they go through the execd's agent and its link.
fn through_agent(cluster: &Cluster, script: &str) -> Ran {
    let elsewhere = cell::Cell::at(cluster.work().join("elsewhere")).unwrap();
    let host = elsewhere.host(&cluster.host);
    if !host.exists() {
        std::fs::create_dir_all(&host).unwrap();
        let link = |path: PathBuf| {
            std::os::unix::fs::symlink(&path, elsewhere.root().join(path.strip_prefix(cluster.cell.root()).unwrap()))
        };
        for path in [cluster.cell.manifest(), cluster.cell.agent_socket(&cluster.host)] {
            link(path).unwrap();
        }
        for directory in ["bin", "default"] {
            link(cluster.cell.root().join(directory)).unwrap();
        }
    }
    cluster.sh(&format!("export GRIDMILL_ROOT=$PWD/elsewhere SGE_ROOT=$PWD/elsewhere; set -e; {script}"))
}

#[track_caller]
fn ok_through_agent(cluster: &Cluster, script: &str) -> String {
    let ran = through_agent(cluster, script);
    assert_eq!(ran.status, 0, "{script}: {ran:#?}");
    ran.out
}

fn has_old_shepherd(cluster: &Cluster, job: u32) -> bool {
    cluster.until(&format!("test -s shepherd.{job}"));
    cluster.read(format!("shepherd.{job}")).contains("last-release")
}

#[track_caller]
fn assert_ends_well(cluster: &Cluster, job: u32) {
    cluster.until(&format!("touch go.{job}; qacct -j {job}"));
    assert_eq!([cluster.accounted(job, "failed"), cluster.accounted(job, "exit_status")], ["0", "5"], "job {job}");
}

#[test]
#[ignore = "needs .ci/last-release"]
fn a_cluster_of_the_last_release_is_upgraded_under_running_jobs() {
    let old = last_release().join("gridmill");
    let old = old.display();
    let cluster = Cluster::unstarted();
    cluster.ok(&format!("'{old}' up && qconf -mattr queue slots 16 all.q"));
    cluster.write("job", WAITS);
    let submit_both = format!("qsub -cwd job; {TORQUE} qsub -d $PWD job");
    // Jobs 1 and 2 end under the old execd, 3 and 4 under the new one, and 5 waits.
    cluster.ok(&format!("{submit_both}; {submit_both}; {TORQUE} qsub -h -d $PWD job"));
    assert!((1..=4).all(|job| has_old_shepherd(&cluster, job)));

    cluster.kill("master");
    cluster.ok(&format!("'{}' up", crate::common::BINARY));
    until("the old execd is linked", || through_agent(&cluster, "qstat").status == 0);
    assert!(cluster.facts().features.is_empty());
    assert_ends_well(&cluster, 1);
    assert_ends_well(&cluster, 2);

    // The commands on its host may be new or old.
    ok_through_agent(&cluster, &format!("{submit_both}; '{old}' qsub -cwd job; qrls 5; qalter -N other 7"));
    assert!((5..=8).all(|job| has_old_shepherd(&cluster, job)));
    ok_through_agent(&cluster, &format!("qstat -f; qstat -j 6; qhost; qacct -j 1; gridmill why 7; '{old}' qstat -j 7"));
    ok_through_agent(&cluster, &format!("{TORQUE} qstat -f; qconf -sq all.q; qsub -cwd -sync y -b y true"));
    for job in 5..=8 {
        assert_ends_well(&cluster, job);
    }
    // Only a job with Torque's lifecycle is in its accounting file.
    for job in [2, 5, 7] {
        cluster.until(&format!("grep -q ';E;{job}[.]' \"$GRIDMILL_ROOT\"/server_priv/accounting/*"));
    }

    // What the old execd cannot pass on is refused by name, and its link stays.
    cluster.ok("qconf -mattr queue epilog /bin/false all.q; qsub -cwd -sync y -b y true");
    cluster.ok("qconf -mattr queue epilog NONE all.q; qmod -cq all.q");
    ok_through_agent(&cluster, &format!("qconf -mattr queue priority 1 all.q; '{old}' qconf -ah other"));
    cluster.ok("gridmill config set max_tasks=1000 --queue all.q");
    for (command, cause) in [
        ("qconf -mattr queue slots 9 all.q", "cannot pass on \"admission\""),
        ("gridmill wait other", "cannot pass on \"name\""),
        ("gridmill log 10", "cannot pass on \"CleanupFailed\""),
    ] {
        let ran = through_agent(&cluster, command);
        assert!(ran.status != 0 && ran.err.contains(cause), "{command}: {ran:#?}");
    }
    let log = std::fs::read_to_string(cluster.cell.host(&cluster.host).join("execd.log")).unwrap();
    assert!(!log.contains("unreadable message"), "{log}");

    let mut spec = JobSpec { name: "needy".into(), ..JobSpec::default() };
    spec.resources_mut().needs.push(model::feature::JOB_KEYRING.into());
    let directory = Some(cluster.work().to_str().unwrap().into());
    let command = Command { program: "./job".into(), no_shell: true, directory, ..Command::default() };
    let payload = Payload { command, ..Payload::default() }.into();
    cluster.client().call(&Request::Submit(Box::new(Submission { spec, payload, ..Submission::default() }))).unwrap();
    cluster.ok("qsub -cwd -sync y -b y true");
    assert_eq!(cluster.state(11), "qw");
    cluster.assert_says("gridmill why 11", model::feature::JOB_KEYRING);

    cluster.kill("execd");
    cluster.ok("gridmill up");
    assert!(!has_old_shepherd(&cluster, 11));
    for job in [3, 4, 11] {
        assert_ends_well(&cluster, job);
    }
    // The old shepherds are free now, and would not honour what the new execd has said that it can do.
    ok_through_agent(&cluster, &format!("qconf -mattr queue slots 9 all.q; {submit_both}; {submit_both}"));
    assert!(!(13..=16).any(|job| has_old_shepherd(&cluster, job)));
}
