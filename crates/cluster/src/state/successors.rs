//! For each job, the jobs that wait for it.

use std::collections::BTreeSet;

use model::JobId;
use model::job::Job;

/// Pairs of a job and one that waits for it.
#[derive(Default)]
pub struct Successors(BTreeSet<(JobId, JobId)>);

impl Successors {
    pub fn of(&self, id: JobId) -> Vec<JobId> {
        self.0.range((id, JobId(0))..=(id, JobId(u64::MAX))).map(|&(_, successor)| successor).collect()
    }

    pub fn add(&mut self, predecessor: JobId, successor: JobId) {
        self.0.insert((predecessor, successor));
    }

    pub fn remove(&mut self, predecessor: JobId, successor: JobId) {
        self.0.remove(&(predecessor, successor));
    }

    /// The job waits for none of its predecessors any more.
    pub fn remove_waits_of(&mut self, job: &Job) {
        for predecessor in &job.predecessors {
            self.remove(predecessor.job, job.id);
        }
    }
}
