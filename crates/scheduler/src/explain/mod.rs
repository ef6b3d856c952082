//! Why a job waits and why a slot is idle. It costs nothing until it is asked, and uses the matching code itself.

mod funnel;
mod host_reason;
mod idle;
pub mod job;
mod rank;
mod remedy;
mod windows;
