//! Temporary files are private, whatever the umask, and go with their command, however it ends.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::common::{BINARY, Cluster, is_gone, until};

fn send(process: u32, signal: Signal) {
    kill(Pid::from_raw(process as i32), signal).unwrap();
}

fn modes_in_tmp(cluster: &Cluster) -> Vec<u32> {
    let entries = cluster.work().join("tmp").read_dir().unwrap().flatten();
    entries.flat_map(|entry| entry.metadata()).map(|metadata| metadata.permissions().mode() & 0o777).collect()
}

/// `command` makes one directory with a file in it, and then waits.
fn leaves_nothing(cluster: &Cluster, command: &str) {
    cluster.ok("mkdir -p tmp");
    for signal in [Signal::SIGHUP, Signal::SIGTERM, Signal::SIGINT, Signal::SIGKILL] {
        let script = format!("umask 0; TMPDIR=$PWD/tmp exec env --default-signal {command}");
        let mut child = cluster.command(&script).spawn().unwrap();
        cluster.until("find tmp -type f -perm 600 | grep .");
        assert_eq!(modes_in_tmp(cluster), [0o700], "{command}");
        send(child.id(), signal);
        assert_eq!(child.wait().unwrap().signal(), Some(signal as i32));
        if signal == Signal::SIGKILL {
            until("the directory is gone", || modes_in_tmp(cluster).is_empty());
        }
        assert_eq!(modes_in_tmp(cluster), [0; 0], "{command}, {signal}");
    }
}

#[test]
fn an_interrupted_restore_or_editor_leaves_nothing() {
    let cluster = Cluster::up();
    cluster.ok("mkfifo slow");
    let _writer = std::fs::File::options().read(true).write(true).open(cluster.work().join("slow")).unwrap();
    leaves_nothing(&cluster, "gridmill restore slow");
    cluster.write("editor", "#!/bin/sh\nwhile test -e \"$1\"; do sleep 0.05; done; exit 1\n");
    leaves_nothing(&cluster, "EDITOR=./editor qconf -mq all.q");
}

#[test]
fn a_killed_trial_leaves_neither_files_nor_processes() {
    let cluster = Cluster::unstarted();
    cluster.write("job", "echo $$ >pid; exec sleep 600\n");
    let inner = "qsub -cwd -S /bin/sh job; cat $GRIDMILL_ROOT/hosts/*/*.lock >daemons; while test -d $GRIDMILL_ROOT; do sleep 0.05; done";
    let script = format!("mkdir tmp; umask 0; TMPDIR=$PWD/tmp exec '{BINARY}' try -- sh -c '{inner}'");
    let mut trial = cluster.command(&script).spawn().unwrap();
    cluster.until("test -s pid && test -s daemons");
    assert_eq!(modes_in_tmp(&cluster), [0o755]);
    send(trial.id(), Signal::SIGKILL);
    trial.wait().unwrap();
    until("the directory is gone", || modes_in_tmp(&cluster).is_empty());
    for pid in cluster.ok("cat pid daemons").lines() {
        until("the job and the daemons are gone", || is_gone(pid));
    }
}
