//! The names of jobs and their parts. None of them is ever given twice.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Name;

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

number!(JobId(u64));
number!(ReservationId(u64));

/// A task's number in its array. A job that is no array has the one task 1.
pub type TaskId = u32;

/// One try at running a task. Numbers count from 0 and rise with each requeue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptId {
    pub job: JobId,
    pub task: TaskId,
    pub number: u32,
}

impl AttemptId {
    /// The step that runs the job's own script.
    pub fn main_step(self) -> StepId {
        StepId { attempt: self, step: 0 }
    }
}

/// What one shepherd runs: an attempt's script (step 0), or a process that a parallel job started on one of its hosts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StepId {
    pub attempt: AttemptId,
    pub step: u32,
}

impl StepId {
    pub fn is_main(self) -> bool {
        self.step == 0
    }
}

impl fmt::Display for StepId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let AttemptId { job, task, number } = self.attempt;
        write!(f, "{job}.{task}.{number}.{}", self.step)
    }
}

/// A queue on one host.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QueueInstance {
    pub queue: Name,
    pub host: Name,
}

impl fmt::Display for QueueInstance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.queue, self.host)
    }
}
