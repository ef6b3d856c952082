//! Jobs with many errors, predecessors or scattered tasks. Going through one of them whole, or storing it whole, for each
//! task that ends would make the cost of an array quadratic.

use foldhash::HashMap;
use model::api::StateCounts;
use model::job::Job;
use model::{JobId, TaskId, TaskSet};

/// A job with no more entries than this is always stored whole.
const SMALL: usize = 16;

/// Only looked up, so its order decides nothing.
#[derive(Default)]
pub struct LargeJobs(HashMap<JobId, Summary>);

struct Summary {
    ready: TaskSet,
    waiting: u64,
    /// How many have been stored since the job was last stored whole.
    patches: usize,
}

/// About how long its lists are together.
fn entries(job: &Job) -> usize {
    let sets = [&job.waiting, &job.failed, &job.skipped, &job.blocked, &job.holds.user];
    let ranges: usize = sets.into_iter().map(TaskSet::range_count).sum();
    ranges + job.errors.len() + job.retries.len() + job.predecessors.len() + job.spec.dependencies.len()
}

impl LargeJobs {
    /// Equals [`Job::ready`].
    pub fn ready(&self, job: &Job) -> TaskSet {
        self.0.get(&job.id).map_or_else(|| job.ready(), |summary| summary.ready.clone())
    }

    /// Equals [`StateCounts::of_waiting`].
    pub fn counts(&self, job: &Job) -> StateCounts {
        match self.0.get(&job.id) {
            Some(summary) => StateCounts::of_tasks(summary.waiting, summary.ready.len(), job.errors.len() as u64),
            None => StateCounts::of_waiting(job),
        }
    }

    /// For a job of which anything may change.
    pub fn forget(&mut self, id: JobId) {
        self.0.remove(&id);
    }

    /// For a job of which only this task has changed.
    pub fn follow_task(&mut self, job: &Job, task: TaskId, was_waiting: bool) {
        let Some(summary) = self.0.get_mut(&job.id) else { return };
        summary.waiting = summary.waiting - u64::from(was_waiting) + u64::from(job.waiting.contains(task));
        if job.is_ready(task) {
            summary.ready.insert(task, job.spec.tasks().step);
        } else {
            summary.ready.remove(task);
        }
    }

    /// Whether so many more patches are to be stored, in place of the whole job. Once they outweigh it, it is stored whole.
    pub fn takes_patches(&mut self, job: &Job, count: usize) -> bool {
        let entries = entries(job);
        if entries <= SMALL {
            self.forget(job.id);
            return false;
        }
        let new = || Summary { ready: job.ready(), waiting: job.waiting.len(), patches: 0 };
        let summary = self.0.entry(job.id).or_insert_with(new);
        summary.patches += count;
        if summary.patches > entries {
            summary.patches = 0;
            return false;
        }
        true
    }
}
