//! For each job, the jobs that wait for it.

use std::collections::BTreeSet;

use model::JobId;
use model::job::{Condition, Job, Predecessor};

/// Pairs of a job and one that waits for it.
#[derive(Default)]
pub struct Successors {
    all: BTreeSet<(JobId, JobId)>,
    /// Those for which the start or the end of a single task may matter.
    by_task: BTreeSet<(JobId, JobId)>,
}

fn successors_in(pairs: &BTreeSet<(JobId, JobId)>, id: JobId) -> Vec<JobId> {
    pairs.range((id, JobId(0))..=(id, JobId(u64::MAX))).map(|&(_, successor)| successor).collect()
}

impl Successors {
    pub fn of(&self, id: JobId) -> Vec<JobId> {
        successors_in(&self.all, id)
    }

    /// Those that need not wait for the whole job to end.
    pub fn of_tasks_of(&self, id: JobId) -> Vec<JobId> {
        successors_in(&self.by_task, id)
    }

    /// Each job that some other waits for, once.
    pub fn awaited_jobs(&self) -> Vec<JobId> {
        let mut jobs: Vec<JobId> = self.all.iter().map(|&(job, _)| job).collect();
        jobs.dedup();
        jobs
    }

    pub fn add(&mut self, wait: &Predecessor, successor: JobId) {
        self.all.insert((wait.job, successor));
        if wait.task.is_some() || matches!(wait.condition, Condition::Started | Condition::TaskEnded) {
            self.by_task.insert((wait.job, successor));
        }
    }

    pub fn add_waits_of(&mut self, job: &Job) {
        for wait in &job.predecessors {
            self.add(wait, job.id);
        }
    }

    pub fn remove(&mut self, predecessor: JobId, successor: JobId) {
        self.all.remove(&(predecessor, successor));
        self.by_task.remove(&(predecessor, successor));
    }

    /// The job waits for none of its predecessors any more.
    pub fn remove_waits_of(&mut self, job: &Job) {
        for predecessor in &job.predecessors {
            self.remove(predecessor.job, job.id);
        }
    }
}
