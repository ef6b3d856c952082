//! One owner's jobs with equal requests. The class is matched once for all of them.

use std::collections::BTreeMap;

use model::JobId;

use super::sizes::Sizes;
use crate::ids::GroupId;
use crate::task::{ClassKey, ReadyTasks};

#[derive(Debug)]
pub(crate) struct Class {
    pub key: ClassKey,
    pub group: GroupId,
    pub sizes: Sizes,
    /// In the order of submission. Boxed, since a node has room for eleven and most classes have one.
    pub(super) jobs: BTreeMap<JobId, Box<ReadyTasks>>,
    pub(super) running: usize,
    /// It is known to fit an idle cluster.
    pub is_known_possible: bool,
}

impl Class {
    pub fn jobs(&self) -> &BTreeMap<JobId, Box<ReadyTasks>> {
        &self.jobs
    }

    pub fn is_in_use(&self) -> bool {
        self.running > 0 || !self.jobs.is_empty()
    }

    /// Counted from the nearer end, since it is mostly the newest and the oldest jobs that people ask about.
    pub fn jobs_before(&self, job: JobId) -> u32 {
        let mut earlier = self.jobs.range(..job);
        let fewer = self.jobs.range(job..).zip(earlier.by_ref()).count();
        let count = if earlier.next().is_none() { fewer } else { self.jobs.len() - fewer };
        count as u32
    }
}
