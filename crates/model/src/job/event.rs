//! What happened to a job besides its submission and its attempts, which have records of their own.

use serde::{Deserialize, Serialize};

use super::{HoldKinds, Suspension};
use crate::{JobId, Name, TaskSet, Timestamp, is_default};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobEvent {
    pub job: JobId,
    pub time: Timestamp,
    /// Empty when it concerns the whole job.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tasks: TaskSet,
    /// `user@host`, where someone asked for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Option<Name>,
    pub kind: EventKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum EventKind {
    Held(HoldKinds),
    Released(HoldKinds),
    /// Names what changed.
    Altered(Vec<Name>),
    Suspended(Suspension),
    Resumed,
    Deleted,
    /// The scheduler ended it, and says why.
    Cancelled(String),
    Requeued(String),
    Error(String),
    ErrorCleared,
    PredecessorEnded(JobId),
}
