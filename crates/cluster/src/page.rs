//! Jobs a page at a time. A search that finds little gives the thread back, and goes on with its next request.

use std::sync::Arc;

use model::api::{JobPage, JobView, PageQuery, StateCounts, TaskState};
use model::job::Job;

use crate::Cluster;

/// The most jobs that are looked at for one page.
const LOOKS: usize = 8192;

impl Cluster {
    pub(crate) fn page(&mut self, query: &PageQuery) -> JobPage {
        let is_placed = query.host.is_some() || query.state.is_some_and(TaskState::is_placed);
        let mut candidates: Box<dyn Iterator<Item = &Arc<Job>>> = match &query.user {
            _ if is_placed => Box::new(self.jobs.newest_running(query.before)),
            Some(user) => Box::new(self.jobs.newest_of(user, query.before)),
            None => Box::new(self.jobs.newest(query.before)),
        };
        let (mut found, mut last) = (Vec::new(), None);
        for job in candidates.by_ref().take(LOOKS) {
            last = Some(job.id);
            if query.admits(job) && self.stands_as_asked(job, query) {
                found.push(job.clone());
                if found.len() >= query.limit {
                    break;
                }
            }
        }
        let next = candidates.next().and(last);
        drop(candidates);

        self.offer_changed_jobs();
        let mut listing = (query.priorities && !found.is_empty()).then(|| self.scheduler.listing());
        let view = |job: Arc<Job>| match &mut listing {
            Some(listing) => self.view(job, listing, false),
            None => JobView { runs: self.runs_of(job.id).cloned().collect(), job, priority: 0.0, ranking: None },
        };
        // A listing gives priorities in the order of the ids.
        let mut jobs: Vec<JobView> = found.into_iter().rev().map(view).collect();
        jobs.reverse();
        JobPage { jobs, next }
    }

    fn stands_as_asked(&self, job: &Job, query: &PageQuery) -> bool {
        let is_in = |state: TaskState| match state.is_placed() {
            true => self.runs_of(job.id).any(|run| TaskState::of(run) == state),
            false => StateCounts::of_waiting(job)[state] > 0,
        };
        query.state.is_none_or(is_in)
            && query.host.as_ref().is_none_or(|host| self.runs_of(job.id).any(|run| run.allocation.slots_on(host) > 0))
    }
}
