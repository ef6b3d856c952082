//! Acting on jobs and queues. One request may name many, and each gets an outcome of its own.

use serde::{Deserialize, Serialize};

use super::Refusal;
use crate::job::HoldKinds;
use crate::{JobId, Name, QueueInstance, TaskRange, TaskSet, is_default};

/// The jobs that `jobs` names, among those of `users`.
/// With no `jobs`, all of those users' jobs. With no `users`, an id names anyone's job and a pattern the caller's
/// own, or anyone's for a manager or an operator.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    pub jobs: Vec<JobRef>,
    /// Names or patterns.
    pub users: Vec<Name>,
}

impl Selection {
    pub fn job(job: JobId) -> Self {
        Self { jobs: vec![JobRef { key: JobKey::Id(job), tasks: None }], users: Vec::new() }
    }
}

/// One job, or some tasks of it, as a command line names them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobRef {
    pub key: JobKey,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tasks: Option<TaskRange>,
}

/// How a command line names jobs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobKey {
    Id(JobId),
    /// A name or a pattern.
    Name(Name),
}

impl JobKey {
    /// A word of digits is an id; no job has such a name.
    pub fn parse(word: &str) -> Self {
        match word.parse() {
            Ok(id) if word.bytes().all(|byte| byte.is_ascii_digit()) => Self::Id(JobId(id)),
            _ => Self::Name(word.into()),
        }
    }
}

impl std::fmt::Display for JobKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Id(id) => id.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

/// What is to be done to the selected jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobAction {
    /// With `force`, a task whose host is out of reach is dropped without waiting for it.
    Delete {
        force: bool,
    },
    Hold(HoldKinds),
    Release(HoldKinds),
    Suspend,
    Resume,
    /// With `force`, also a job that is not rerunnable.
    Requeue {
        force: bool,
    },
    ClearError,
    /// Sends running tasks the signal of this number.
    Signal(i32),
    /// Sets the seconds that running tasks get between SIGTERM and SIGKILL.
    KillDelay(u32),
}

/// What an action has done to one job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum JobOutcome {
    /// `tasks` is nothing when the action covered all that was left of the job.
    Done {
        job: JobId,
        #[serde(default, skip_serializing_if = "is_default")]
        tasks: Option<TaskSet>,
    },
    /// The running tasks have been told to end. `tasks` is nothing for a job that is no array.
    Stopping {
        job: JobId,
        tasks: Option<TaskSet>,
    },
    /// They were already as asked, or in a state to which the action does not apply.
    Unchanged {
        job: JobId,
        tasks: Option<TaskSet>,
    },
    Refused(Refusal),
}

/// What is to be done to the selected queue instances.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueueAction {
    Disable,
    Enable,
    Suspend,
    Resume,
    ClearError,
    RequeueJobs {
        force: bool,
    },
    /// Deletes its jobs without waiting for their host.
    Clean,
}

/// What an action has done to one queue instance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum QueueOutcome {
    Done(QueueInstance),
    Unchanged(QueueInstance),
    Refused(Refusal),
}
