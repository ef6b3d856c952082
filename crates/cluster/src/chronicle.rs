//! For jobs whose dialect chronicles them: their milestones in the log, and their place in listings after their end.

use std::sync::Arc;

use model::accounting::Failure;
use model::exec::Exit;
use model::job::{AccountingEvent, Allocation, EventKind, Job, Run};
use model::{JobId, Name, TaskRange, TaskSet};

use crate::Cluster;

impl Cluster {
    fn chronicled(&self, id: JobId) -> Option<&Arc<Job>> {
        self.jobs.get(id).filter(|job| job.spec.lifecycle.accounting_events)
    }

    pub(crate) fn chronicle(
        &mut self,
        id: JobId,
        tasks: &TaskSet,
        by: Option<&Name>,
        accounting_event: AccountingEvent,
    ) {
        if self.chronicled(id).is_some() {
            self.log(id, tasks.clone(), by, EventKind::AccountingEvent(accounting_event));
        }
    }

    pub(crate) fn chronicle_submission(&mut self, id: JobId) {
        if let Some(job) = self.chronicled(id).cloned() {
            let only = self.config.queues.keys().next().filter(|_| self.config.queues.len() == 1);
            let queue = job.spec.resources.queue().map(Name::from).or(only.cloned());
            self.chronicle(id, &job.waiting, None, AccountingEvent::Queued(queue));
        }
    }

    /// Gives its slots the lowest numbers that are free on their hosts.
    pub(crate) fn number_slots(&mut self, id: JobId, allocation: &mut Allocation) {
        if !self.jobs.get(id).is_some_and(|job| job.spec.lifecycle.numbered_slots) {
            return;
        }
        for at in 0..allocation.parts.len() {
            let part = &allocation.parts[at];
            let keys = self.scheduler.tasks_on(&part.instance.host);
            let others = keys.iter().filter_map(|key| Some(&self.runs.get(key)?.allocation)).chain([&*allocation]);
            let numbered = others.flat_map(|other| other.parts.iter().zip(&other.slot_numbers));
            let here = numbered.filter(|(other, _)| other.instance.host == part.instance.host);
            let mut taken: Vec<TaskRange> = here.flat_map(|(_, numbers)| numbers.ranges()).collect();
            taken.sort_unstable_by_key(|range| range.first);
            let (mut own, mut next, mut left) = (TaskSet::default(), 0u32, part.slots);
            for range in taken.into_iter().chain([TaskRange::single(u32::MAX)]) {
                let count = range.first.saturating_sub(next).min(left);
                if count > 0 {
                    own = own.union(&TaskRange { first: next, last: next + count - 1, step: 1 }.into());
                }
                (next, left) = (range.last.saturating_add(1), left - count);
            }
            allocation.slot_numbers.push(own);
        }
    }

    pub(crate) fn chronicle_start(&mut self, run: &Run) {
        let Some(job) = self.chronicled(run.attempt.job) else { return };
        let unknown = Exit::failed(run.attempt.main_step(), run.started, run.started, Failure::Requeued);
        let so_far = Exit { failure: None, ..unknown };
        let record = self.record(job, run, run.allocation.master(), so_far, false);
        self.chronicle(job.id, &TaskRange::single(run.attempt.task).into(), None, AccountingEvent::Started(record));
    }

    /// All are kept for as long as any queue wants. A listing leaves out those whose own time is up.
    pub(crate) fn keep_listed(&mut self, job: &Arc<Job>) {
        self.jobs.kept.extend(job.spec.lifecycle.listed_after_end.then(|| job.clone()));
        if self.jobs.kept.is_empty() {
            return;
        }
        let longest = self.config.queues.keys().map(|queue| self.config.keep_finished(queue)).max().unwrap_or_default();
        while self.jobs.kept.front().is_some_and(|oldest| oldest.ended < Some(self.now - longest)) {
            self.jobs.kept.pop_front();
        }
    }
}
