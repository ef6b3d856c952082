//! The spawner and the shepherds: small single-threaded processes that run jobs and outlive the execd.
//!
//! A shepherd runs one step at a time. It contains, measures, signals and reaps it, leaves its exit in the spool, and
//! is then used again.

mod attempt;
mod binding;
pub mod cgroup;
mod command;
mod devices;
mod environment;
pub mod hierarchy;
mod hooks;
mod limits;
mod meter;
pub mod output;
mod pbs;
pub mod processes;
pub mod protocol;
mod run_time;
mod serve;
mod session;
#[cfg(target_arch = "x86_64")]
mod shortcut;
mod spawn;
pub mod spawner;
pub mod spool;
pub mod strays;
mod sys;
pub mod tmpdir;
mod user;
