//! How a job is treated between its submission and its end.

use serde::{Deserialize, Serialize};

use crate::is_default;

/// The choices that a front end makes for a job, and no user. Each stands by itself, and none can be altered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lifecycle {
    /// If it names no queue, it goes to the default one. Otherwise it may run in any.
    #[serde(skip_serializing_if = "is_default")]
    pub default_queue: bool,
    /// A dependency on a job that does not exist is refused. Otherwise it is met.
    #[serde(skip_serializing_if = "is_default")]
    pub strict_dependencies: bool,
    /// It may start steps on its hosts with no parallel environment. They are accounted as part of it.
    #[serde(skip_serializing_if = "is_default")]
    pub steps_without_pe: bool,
    /// Its slots are numbered on each host.
    #[serde(skip_serializing_if = "is_default")]
    pub numbered_slots: bool,
    /// The CPU time and address space that it asks for each slot bound each process, and not their sum.
    #[serde(skip_serializing_if = "is_default")]
    pub per_process_limits: bool,
    /// A new time limit also holds for its running tasks.
    #[serde(skip_serializing_if = "is_default")]
    pub live_time_limit: bool,
    /// Seconds between SIGTERM and SIGKILL, unless its queue says otherwise. With none, it is killed at once.
    #[serde(skip_serializing_if = "is_default")]
    pub kill_delay: Option<u16>,
    /// No exit status of its own requeues it or puts it in error. Otherwise 99 and 100 do.
    #[serde(skip_serializing_if = "is_default")]
    pub plain_exit_status: bool,
    /// Each [`AccountingEvent`](super::AccountingEvent) of it is logged.
    #[serde(skip_serializing_if = "is_default")]
    pub accounting_events: bool,
    /// It stays in listings for its queue's `keep_finished`.
    #[serde(skip_serializing_if = "is_default")]
    pub listed_after_end: bool,
}
