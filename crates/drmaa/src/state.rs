//! The states that `drmaa_job_ps` tells apart.

use model::api::JobView;
use model::{TaskId, Timestamp};

use crate::outcome::Outcome;

/// A task's state, by DRMAA's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Queued = 0x10,
    SystemHold = 0x11,
    UserHold = 0x12,
    UserAndSystemHold = 0x13,
    Running = 0x20,
    SystemSuspended = 0x21,
    UserSuspended = 0x22,
    UserAndSystemSuspended = 0x23,
    Done = 0x30,
    Failed = 0x40,
}

impl State {
    /// Nothing for a task that is over. As in Grid Engine, a dependency or a start time counts as a system hold.
    pub fn in_queue(view: &JobView, task: TaskId, now: Timestamp) -> Option<Self> {
        if let Some(run) = view.runs.iter().find(|run| run.attempt.task == task) {
            let by_system = run.suspension.queue || run.suspension.slotwise || run.suspension.threshold;
            return Some(match (run.suspension.job, by_system) {
                (false, false) => Self::Running,
                (false, true) => Self::SystemSuspended,
                (true, false) => Self::UserSuspended,
                (true, true) => Self::UserAndSystemSuspended,
            });
        }
        let job = &view.job;
        let holds = view.job.holds.on(task);
        let is_early = job.spec.start_after.is_some_and(|time| time > now);
        let depends = job.waits_for_whole_jobs() || job.blocked.contains(task);
        job.waiting.contains(task).then(|| match (holds.user, holds.operator || holds.system || is_early || depends) {
            _ if job.errors.contains_key(&task) => Self::Failed,
            (false, false) => Self::Queued,
            (false, true) => Self::SystemHold,
            (true, false) => Self::UserHold,
            (true, true) => Self::UserAndSystemHold,
        })
    }
}

impl From<Outcome> for State {
    fn from(outcome: Outcome) -> Self {
        if outcome == Outcome::Aborted { Self::Failed } else { Self::Done }
    }
}
