//! The jobs that have left the queue lately. The store has all the others.

use std::collections::VecDeque;
use std::sync::Arc;

use model::config::Config;
use model::job::Job;
use model::{Span, Timestamp};

/// Both lists have the oldest first.
#[derive(Default)]
pub struct FinishedJobs {
    /// The last `finished_jobs`.
    latest: VecDeque<Arc<Job>>,
    /// Those that are `listed_after_end`, for as long as any queue wants. A listing leaves out those whose own time is up.
    listed: VecDeque<Arc<Job>>,
}

impl FinishedJobs {
    pub fn restore(&mut self, jobs: Vec<Job>) {
        self.latest = jobs.into_iter().map(Arc::new).collect();
    }

    pub fn add(&mut self, job: Arc<Job>, config: &Config, now: Timestamp) {
        if job.spec.lifecycle.listed_after_end {
            self.listed.push_back(job.clone());
        }
        if !self.listed.is_empty() {
            let longest: Span = config.queues.keys().map(|queue| config.keep_finished(queue)).max().unwrap_or_default();
            while self.listed.front().is_some_and(|oldest| oldest.ended < Some(now - longest)) {
                self.listed.pop_front();
            }
        }
        self.latest.push_back(job);
        while self.latest.len() > config.global.finished_jobs as usize {
            self.latest.pop_front();
        }
    }

    pub fn latest(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.latest.iter()
    }

    pub fn listed(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.listed.iter()
    }
}
