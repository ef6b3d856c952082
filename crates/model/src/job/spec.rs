//! The part of a submission that decides when and where it runs. The master keeps it in memory.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{DialectName, Lifecycle, ResourceSpec};
use crate::rare::Blank;
use crate::{Name, NameValue, Rare, Span, TaskId, TaskRange, Timestamp, is_default};

/// All that a submitter has said of a job, but for its [`Payload`](super::Payload).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobSpec {
    pub name: Name,
    #[serde(skip_serializing_if = "is_default")]
    pub dialect: DialectName,
    #[serde(skip_serializing_if = "is_default")]
    pub lifecycle: Lifecycle,
    /// Shared by all jobs that ask for the same.
    #[serde(rename = "demand")]
    pub resources: Arc<ResourceSpec>,
    #[serde(skip_serializing_if = "is_default")]
    pub array: Option<TaskRange>,
    /// The most tasks that may run at once.
    #[serde(skip_serializing_if = "is_default")]
    pub max_running: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub start_after: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub dependencies: Rare<Vec<Dependency>>,
    /// It also waits for this many jobs that are yet to name it as their successor.
    #[serde(skip_serializing_if = "is_default")]
    pub unnamed_predecessors: u16,
    #[serde(skip_serializing_if = "is_default")]
    pub account: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub context: Rare<Vec<NameValue>>,
    #[serde(skip_serializing_if = "is_default")]
    pub mail: Rare<Mail>,
    /// Unset leaves it to the queue.
    #[serde(skip_serializing_if = "is_default")]
    pub rerun: Option<bool>,
    /// Warn the job by a signal before it is suspended or killed.
    #[serde(skip_serializing_if = "is_default")]
    pub notify: bool,
    /// Someone is attached to the job's streams. It is never rerun.
    #[serde(skip_serializing_if = "is_default")]
    pub interactive: bool,
    /// Overrides the checkpoint environment's occasions.
    #[serde(skip_serializing_if = "is_default")]
    pub checkpoint_when: Option<CheckpointWhen>,
    /// A task that would enter the error state ends instead.
    #[serde(skip_serializing_if = "is_default")]
    pub no_error_state: bool,
    /// The DRMAA session that submitted it, by which a later process finds it again.
    #[serde(skip_serializing_if = "is_default")]
    pub session: Option<Name>,
}

impl JobSpec {
    pub fn tasks(&self) -> TaskRange {
        self.array.unwrap_or(TaskRange::single(1))
    }

    pub fn resources_mut(&mut self) -> &mut ResourceSpec {
        Arc::make_mut(&mut self.resources)
    }
}

/// A job to be waited for, as the submitter has named it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dependency {
    /// A job's id, or a name or pattern that is resolved at submission among the owner's jobs.
    pub on: Name,
    pub condition: Condition,
    /// Only this task of it counts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub task: Option<TaskId>,
}

/// What a job waits for in another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Condition {
    /// Every task has ended, however it did.
    Ended,
    /// Every task exited with status 0. Otherwise the dependant is cancelled.
    Succeeded,
    /// Each task waits only for the tasks that cover the same numbers.
    TaskEnded,
    /// Every task has ended, and not all succeeded. Otherwise the dependant is cancelled.
    Failed,
    /// Every task has started. If the job ends without having run, the dependant is cancelled.
    Started,
}

/// When a job's owner wants mail, and where.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mail {
    pub begin: bool,
    pub end: bool,
    pub abort: bool,
    /// At any end but with status 0.
    #[serde(skip_serializing_if = "is_default")]
    pub fail: bool,
    pub suspend: bool,
    /// Empty means the owner at the submit host.
    pub to: Vec<Name>,
}

impl Blank for Mail {
    const BLANK: &'static Self =
        &Self { begin: false, end: false, abort: false, fail: false, suspend: false, to: Vec::new() };
}

/// The occasions on which a job is checkpointed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckpointWhen {
    /// `s`: when its execd is shut down.
    pub shutdown: bool,
    /// `m`: every `min_cpu_interval` of the queue.
    pub periodic: bool,
    /// `x`: instead of being suspended.
    pub suspend: bool,
    /// `r`: it is requeued when its host is unknown for `reschedule_unknown`.
    pub reschedule: bool,
    /// Periodically, but no more often than this.
    pub interval: Option<Span>,
}
