//! Ending the processes of a shepherd that was killed, where no cgroup lists them.
//!
//! They are known by a variable that names the shepherd's directory. Unlike a recorded process id, that cannot come to
//! mean a stranger, and it follows a child into a new session. An orphan that has cleared its environment is missed.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::processes::{descendants_of, pids_in};

pub(crate) const MARK: &str = "GRIDMILL_SHEPHERD";

/// Bounds the chase after a job that forks as fast as it is stopped.
const ROUNDS: usize = 16;

pub fn end(directory: &Path) {
    let mark = [MARK.as_bytes(), b"=", directory.as_os_str().as_bytes()].concat();
    let is_marked = |pid: &Pid| {
        std::fs::read(format!("/proc/{pid}/environ")).is_ok_and(|all| all.split(|&byte| byte == 0).any(|it| it == mark))
    };
    // Stopped first, since the death of a marked parent would hide its unmarked children.
    let mut found = BTreeSet::new();
    for _ in 0..ROUNDS {
        let marked: Vec<Pid> = pids_in("/proc").into_iter().filter(is_marked).collect();
        let mut has_found_more = false;
        for pid in descendants_of(&marked).into_iter().chain(marked) {
            if found.insert(pid) && kill(pid, Signal::SIGSTOP).is_ok() {
                has_found_more = true;
            }
        }
        if !has_found_more {
            break;
        }
    }
    for pid in found {
        let _ = kill(pid, Signal::SIGKILL);
    }
}
