//! A job in the place of one whose record is damaged or lost, so that it can be seen, waited for and accounted.

use std::sync::Arc;

use super::{Job, JobSpec, Owner};
use crate::{JobId, TaskId, TaskRange, Timestamp};

/// No account can have this name.
const UNKNOWN_USER: &str = "(unknown)";

impl Job {
    /// It has no task yet, and nothing that could be run.
    pub fn stand_in(id: JobId, name: &str, submitted: Timestamp) -> Self {
        let owner = Owner { user: UNKNOWN_USER.into(), uid: u32::MAX, group: UNKNOWN_USER.into(), gid: u32::MAX };
        let spec = JobSpec { name: name.into(), rerun: Some(false), ..JobSpec::default() };
        Self { id, owner: Arc::new(owner), submitted, spec, ..Self::default() }
    }

    pub fn is_stand_in(&self) -> bool {
        self.owner.user == UNKNOWN_USER
    }

    /// A stand-in becomes an array once it has another task than the first.
    pub fn add_waiting_task(&mut self, task: TaskId) {
        if self.is_stand_in() && task > self.spec.tasks().last {
            self.spec.array = Some(TaskRange { first: 1, last: task, step: 1 });
        }
        self.waiting.insert(task, self.spec.tasks().step);
    }
}
