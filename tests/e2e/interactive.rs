//! `qrsh`, and batch jobs on a terminal, with the real binary.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};

use crate::common::Cluster;
use nix::pty::{Winsize, openpty};

fn attach(cluster: &Cluster, script: &str) -> (Child, impl Iterator<Item = String> + use<>) {
    let mut child = cluster.command(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    (child, lines)
}

#[test]
fn binary_data_goes_there_and_back_and_the_status_returns() {
    let cluster = Cluster::up();
    let ran = cluster.sh("head -c 3000000 /dev/urandom >in; qrsh 'cat; echo problem >/dev/stderr; exit 7' <in >out");
    assert_eq!((ran.status, &*ran.err), (7, "problem\n"));
    cluster.ok("cmp in out");
    assert_eq!(cluster.accounted(1, "exit_status"), "7");
}

#[test]
fn a_terminal_has_the_users_size_and_follows_it() {
    let cluster = Cluster::up();
    let terminal = openpty(&Winsize { ws_row: 31, ws_col: 97, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
    cluster.write("job.sh", "trap 'stty size; exit 3' WINCH; stty size; while :; do sleep 0.05; done");
    let mut command = cluster.command("exec qrsh -cwd -pty y exec sh job.sh");
    let mut qrsh = command.stdin(terminal.slave.try_clone().unwrap()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(qrsh.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "31 97");
    let mut resize = cluster.command(&format!("stty rows 40 cols 120 && kill -WINCH {}", qrsh.id()));
    assert!(resize.stdin(File::from(terminal.slave)).status().unwrap().success());
    assert_eq!(lines.next().unwrap(), "40 120");
    assert_eq!(qrsh.wait().unwrap().code(), Some(3));
}

#[test]
fn a_terminal_works_without_input_and_for_batch_jobs() {
    let cluster = Cluster::up();
    assert_eq!(cluster.ok("qrsh -pty y 'cat; tty -s && echo terminal'"), "terminal");
    cluster.ok("qsub -sync y -cwd -pty y -o out -b y 'test -t 1 && seq 20000 && echo terminal >/dev/tty'");
    assert!(cluster.read("out").ends_with("20000\r\nterminal\r\n"));
}

#[test]
fn a_session_outlives_both_daemons() {
    let cluster = Cluster::up();
    let (mut qrsh, mut lines) = attach(&cluster, "exec qrsh 'cat; exit 5'");
    let mut input = qrsh.stdin.take().unwrap();
    for (word, daemon) in [("one", "master"), ("two", "execd")] {
        writeln!(input, "{word}").unwrap();
        assert_eq!(lines.next().unwrap(), word);
        cluster.kill(daemon);
    }
    writeln!(input, "three").unwrap();
    assert_eq!(lines.next().unwrap(), "three");
    cluster.ok("gridmill up");
    drop(input);
    assert_eq!(qrsh.wait().unwrap().code(), Some(5));
}

#[test]
fn signals_reach_the_job_and_a_dead_client_ends_it() {
    let cluster = Cluster::up();
    cluster.write("job.sh", "trap 'echo caught' TERM; trap '' HUP; echo up; while :; do sleep 0.05; done");
    let (mut qrsh, mut lines) = attach(&cluster, "exec qrsh -cwd exec sh job.sh");
    assert_eq!(lines.next().unwrap(), "up");
    cluster.ok(&format!("kill -TERM {}", qrsh.id()));
    assert_eq!(lines.next().unwrap(), "caught");
    qrsh.kill().and_then(|()| qrsh.wait()).unwrap();
    cluster.drain();
}

#[test]
fn a_job_that_nobody_waits_for_never_runs() {
    let cluster = Cluster::up();
    for (job, signal) in [(1, "TERM"), (2, "KILL")] {
        let (mut qrsh, _) = attach(&cluster, "exec qrsh -now n -h -cwd touch ran");
        cluster.until_state(job, "hqw");
        cluster.ok(&format!("kill -{signal} {}", qrsh.id()));
        assert!(!qrsh.wait().unwrap().success());
    }
    assert_eq!(cluster.state(1), "");
    cluster.ok("qrls 2");
    cluster.drain();
    assert_eq!(cluster.ok("test ! -e ran && qrsh echo still fine"), "still fine");
}

#[test]
fn a_job_that_cannot_start_says_why() {
    let cluster = Cluster::up();
    let ran = cluster.sh("qrsh -wd /no/such/place true");
    assert!(ran.status == 1 && ran.err.contains("/no/such/place"), "{ran:?}");
}

#[test]
fn a_closed_pipe_ends_the_session() {
    let cluster = Cluster::up();
    let mut qrsh = cluster.command("exec qrsh -nostdin yes").stdout(Stdio::piped()).spawn().unwrap();
    qrsh.stdout.take().unwrap().read_exact(&mut [0; 4]).unwrap();
    assert_eq!(qrsh.wait().unwrap().code(), Some(141));
    cluster.drain();
}

#[test]
fn a_parallel_job_starts_tasks_in_its_own_surroundings() {
    let cluster = Cluster::up();
    cluster.write(
        "job.sh",
        "for n in 1 2 3; do echo $n | qrsh -inherit $HOSTNAME 'echo $(cat) $MARK ${PWD##*/}; exit 4'; echo $?; done",
    );
    cluster
        .ok("qconf -mattr pe control_slaves TRUE mpi && qsub -sync y -cwd -j y -o out -v MARK=kept -pe mpi 2 job.sh");
    assert_eq!(cluster.read("out"), "1 kept work\n4\n2 kept work\n4\n3 kept work\n4\n");
}

#[test]
fn a_task_of_a_parallel_job_says_which_options_it_has_no_use_for() {
    let cluster = Cluster::up();
    cluster.write("job.sh", "qrsh -inherit -nostdin -V -l h_rt=5 $HOSTNAME echo ran");
    cluster.ok("qconf -mattr pe control_slaves TRUE mpi && qsub -sync y -cwd -j y -o out -pe mpi 2 job.sh");
    assert_eq!(cluster.read("out"), "qrsh: -l has no effect with -inherit\nran\n");
}
