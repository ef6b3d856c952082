//! The unfinished tasks in each queue that limits them, so that a submission need not count them.

use foldhash::HashMap;
use model::{JobId, Name};

/// What one job adds: its user, and its tasks in each limited queue that has any.
pub type JobCounts = (Name, Vec<(Name, u64)>);

/// Only looked up, so its order decides nothing.
#[derive(Default)]
pub struct TaskCounts {
    by_job: HashMap<JobId, JobCounts>,
    by_queue: HashMap<Name, u64>,
    by_queue_and_user: HashMap<(Name, Name), u64>,
}

impl TaskCounts {
    pub fn in_queue(&self, queue: &str) -> u64 {
        self.by_queue.get(queue).copied().unwrap_or(0)
    }

    pub fn of_user(&self, queue: &str, user: &Name) -> u64 {
        self.by_queue_and_user.get(&(queue.into(), user.clone())).copied().unwrap_or(0)
    }

    /// Replaces what a job adds. One that has left the queue adds nothing.
    pub fn set(&mut self, job: JobId, counts: Option<JobCounts>) {
        if let Some(old) = self.by_job.remove(&job) {
            self.count(&old, u64::saturating_sub);
        }
        if let Some(new) = counts {
            self.count(&new, u64::saturating_add);
            self.by_job.insert(job, new);
        }
    }

    fn count(&mut self, (user, tasks): &JobCounts, change: fn(u64, u64) -> u64) {
        for (queue, tasks) in tasks {
            let all = self.by_queue.entry(queue.clone()).or_default();
            *all = change(*all, *tasks);
            let own = self.by_queue_and_user.entry((queue.clone(), user.clone())).or_default();
            *own = change(*own, *tasks);
        }
    }
}
