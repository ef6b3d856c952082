//! What happened to a job besides its submission and its attempts, which have records of their own.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{HoldKinds, Suspension};
use crate::accounting::Record;
use crate::{JobId, Name, TaskSet, Timestamp, is_default};

/// One line of a job's log.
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

impl JobEvent {
    pub fn is_accounting_event(&self) -> bool {
        matches!(self.kind, EventKind::AccountingEvent(_))
    }
}

/// What a [`JobEvent`] reports.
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
    /// A hook that runs after the job has failed. The job's result stands.
    CleanupFailed(String),
    PredecessorEnded(JobId),
    /// Someone started it out of turn, on these hosts. If `forced`, past policy and free slots as well.
    StartedByHand {
        hosts: Vec<Name>,
        forced: bool,
    },
    #[serde(rename = "Milestone")]
    AccountingEvent(AccountingEvent),
}

/// For accounting that follows a job as it goes. Each repeats what other records tell, and stands by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AccountingEvent {
    /// In this queue, unless any may run it.
    Queued(Option<Name>),
    /// The record has no end yet.
    Started(Arc<Record>),
    Deleted,
    Cancelled,
    Ended(Arc<Record>),
}
