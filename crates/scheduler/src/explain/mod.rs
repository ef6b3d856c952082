//! Why a job waits and why a slot is idle. It costs nothing until it is asked, and uses the matching code itself.

pub(crate) mod funnel;
mod host_reason;
mod idle;
mod job;
mod rank;
mod remedy;
mod windows;
