//! Small changes to a large job, so that one task's end does not store thousands of errors or predecessors again.

use serde::{Deserialize, Serialize};

use super::start_failures::StartFailures;
use super::state::{HoldKinds, Job, Ran, Retry};
use crate::{JobId, TaskId, TaskSet, is_default};

/// Each says how one part of the job now stands, so only the last for that part matters, and their order does not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum JobPatch {
    Task(TaskId, Box<TaskEntry>),
    /// What its tasks have left together.
    Outcomes {
        ran: Option<Box<Ran>>,
        start_failures: Box<StartFailures>,
    },
    /// It waits for this job no longer.
    PredecessorGone(JobId),
}

/// All that a job says of one task, as far as the task's own start and end can change it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskEntry {
    #[serde(skip_serializing_if = "is_default")]
    waiting: bool,
    #[serde(skip_serializing_if = "is_default")]
    failed: bool,
    #[serde(skip_serializing_if = "is_default")]
    blocked: bool,
    #[serde(skip_serializing_if = "is_default")]
    holds: HoldKinds,
    #[serde(skip_serializing_if = "is_default")]
    held_by_restore: bool,
    #[serde(skip_serializing_if = "is_default")]
    error: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    retry: Option<Retry>,
}

impl JobPatch {
    pub fn of_task(job: &Job, task: TaskId) -> Self {
        let entry = TaskEntry {
            waiting: job.waiting.contains(task),
            failed: job.failed.contains(task),
            blocked: job.blocked.contains(task),
            holds: job.holds.on(task),
            held_by_restore: job.holds.restore.contains(task),
            error: job.errors.get(&task).cloned(),
            retry: job.retries.get(&task).copied(),
        };
        Self::Task(task, Box::new(entry))
    }

    pub fn of_outcomes(job: &Job) -> Self {
        Self::Outcomes { ran: job.ran.clone(), start_failures: Box::new(job.start_failures.cloned()) }
    }

    pub fn apply_to(&self, job: &mut Job) {
        match self {
            Self::Task(task, entry) => entry.apply_to(job, *task),
            Self::Outcomes { ran, start_failures } => {
                job.ran.clone_from(ran);
                job.start_failures = StartFailures::clone(start_failures).into();
            }
            Self::PredecessorGone(id) => job.stop_waiting_for(*id),
        }
    }
}

impl TaskEntry {
    fn apply_to(&self, job: &mut Job, task: TaskId) {
        let step = job.spec.tasks().step;
        let set = |tasks: &mut TaskSet, is_member: bool| {
            if is_member {
                tasks.insert(task, step);
            } else {
                tasks.remove(task);
            }
        };
        set(&mut job.waiting, self.waiting);
        set(&mut job.failed, self.failed);
        set(&mut job.blocked, self.blocked);
        set(&mut job.holds.user, self.holds.user);
        set(&mut job.holds.operator, self.holds.operator);
        set(&mut job.holds.system, self.holds.system);
        set(&mut job.holds.restore, self.held_by_restore);
        match &self.error {
            Some(error) => job.errors.insert(task, error.clone()),
            None => job.errors.remove(&task),
        };
        match self.retry {
            Some(retry) => job.retries.insert(task, retry),
            None => job.retries.remove(&task),
        };
    }
}
