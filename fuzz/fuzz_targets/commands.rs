//! Whole commands of both dialects, from their words to their output, against a cluster behind a socket of its own.
//! With `PARSE_ONLY` nothing listens there, so a command ends where it would connect.
#![no_main]

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::sync::Mutex;

use cell::Cell;
use frontend::command::Command;
use gridmill_fuzz::*;
use model::api::{Refusal, Request, Response};
use sim::rig::Rig;

/// These run programs, read standard input or wait.
const GRID_ENGINE_LEFT_OUT: [&str; 7] = ["qalter", "qlogin", "qping", "qresub", "qrsh", "qrsub", "qsub"];
const TORQUE_LEFT_OUT: [&str; 3] = ["pbsdsh", "qmgr", "qsub"];

const GRID_ENGINE: &str = "qstat -f -F slots -u * -explain aE -g dt -s prh -ext -pri -urg -r;qstat -j 1,a -xml;\
    qstat -g c -l h_rt=1 -q all.q@node -qs a -pe smp -U root --json;qhost -F -j -q -h node -l gpu=1 -xml;\
    qacct -j 1 -t 1-9:2 -o root -b 202701010000 -d 3 -q all.q -slots 2 -pe smp;qquota -u * -l slots -h node;\
    qconf -sq all.q@node -sc -sconf -sstree -shgrp_tree @allhosts;qconf -mattr queue slots 1,[node=2] all.q;\
    qconf -aattr exechost complex_values gpu=2 node;qconf -au a,b staff -astnode a=1 -purge queue slots all.q@node;\
    qdel -f 1.3-9:2,a -u root;qhold -h uo 1 -t 3;qmod -sj 1.1 -d all.q@node;qselect -l arch=lx;qrstat -ar 1 -xml";
const TORQUE: &str = "qstat -f -1 -t 1[];qstat -anst1 -u root all.q;qstat -Qf;qstat -x 1[1].head;pbsnodes -ax :fast;\
    pbsnodes -o -N note node;qalter -l walltime=1:00,nodes=1:ppn=2 -t 3-5 -h u -a 202701021530.45 1[];\
    qdel -W 3 -t 1-3,5 1[];qhold -h uo -t 3 1[];qsig -s 15 1[1];qrun -H node+node 1[3];qmove all.q 1[];qrerun 1[1];\
    tracejob -n 2 -w 40 1[1];setres -s 12:30_01/31/30 -d 1:0:0:0 -u a:b -n x TASKS==2;setres -e +1:00 no.*;\
    showbf -d 1:00 -n 1 -r 2 -m 10 -S;showq -r -u root;showstart 1[3];checkjob -v -n node 1[3];checknode node;\
    diagnose -f user;diagnose -p;diagnose -n -v;diagnose -t;runjob -n node 1[3];showres -n;releaseres x.0";

/// Made at an input's first request.
static RIG: Mutex<Option<Rig>> = Mutex::new(None);

fn answer(request: Request) -> Response {
    match RIG.lock().unwrap().get_or_insert_with(cluster).ask("root", request) {
        Ok(reply) => Response::Reply(reply.into()),
        // A command would wait for the outage to end.
        Err(Refusal::Unavailable(why)) => Response::Refusal(Refusal::Invalid(why)),
        Err(refusal) => Response::Refusal(refusal),
    }
}

fn prepare() -> io::Result<()> {
    let host = cell::host_name()?;
    let cell = Cell::at(concat!(env!("CARGO_MANIFEST_DIR"), "/target/cell"))?;
    // SAFETY: no other thread has been started.
    unsafe {
        std::env::set_var(cell::ROOT_VARIABLE, cell.root());
        std::env::set_var("HOME", cell.root());
        std::env::set_var("EDITOR", "/bin/true");
    }
    let _ = std::fs::remove_dir_all(cell.root());
    std::fs::create_dir_all(cell.host(&host))?;
    manifest().write(&cell)?;
    if std::env::var_os("PARSE_ONLY").is_none() {
        sim::agent::serve(&cell.agent_socket(&host), answer)?;
    }
    let seeds = |selector, lines: &'static str| lines.split(';').map(move |line| (selector, line.into()));
    sow(seeds(b'g', GRID_ENGINE).chain(seeds(b't', TORQUE)));
    Ok(())
}

fn run(commands: &[Command], left_out: &[&str], line: &[u8]) {
    let words: Vec<OsString> = line.split(|&byte| byte == b' ').map(|word| OsStr::from_bytes(word).into()).collect();
    if let Some(command) = commands.iter().find(|it| words[0] == it.name && !left_out.contains(&it.name)) {
        let _ = (command.main)(&words[1..], &mut io::sink());
        for item in RIG.lock().unwrap().take().iter_mut() {
            exercise(item);
        }
    }
}

libfuzzer_sys::fuzz_target!(init: prepare().unwrap(), |input: &[u8]| match input {
    // No argument can hold a zero. Without a slash, qconf and qacct find no file outside this directory.
    _ if input.contains(&0) => {}
    [b'g', line @ ..] if !line.contains(&b'/') => run(gridengine::COMMANDS, &GRID_ENGINE_LEFT_OUT, line),
    [b't', line @ ..] => run(torque::COMMANDS, &TORQUE_LEFT_OUT, line),
    _ => {}
});
