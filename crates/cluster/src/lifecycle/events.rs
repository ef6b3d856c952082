//! A job's log.

use model::accounting::Failure;
use model::change::Change;
use model::exec::Exit;
use model::job::{AccountingEvent, EventKind, JobEvent, Run};
use model::{JobId, Name, TaskRange, TaskSet};

use crate::cluster::Cluster;

impl Cluster {
    /// `by` is who has asked for it, if anyone has.
    pub(crate) fn log(&mut self, job: JobId, tasks: TaskSet, by: Option<&Name>, kind: EventKind) {
        let is_array = self.jobs.get(job).is_some_and(|job| job.spec.array.is_some());
        let tasks = if is_array { tasks } else { TaskSet::default() };
        self.batch.store(Change::Event(JobEvent { job, time: self.now, tasks, by: by.cloned(), kind }));
    }

    /// Only for a job that has `accounting_events`.
    pub(crate) fn log_for_accounting(&mut self, id: JobId, tasks: &TaskSet, by: Option<&Name>, event: AccountingEvent) {
        if self.jobs.get(id).is_some_and(|job| job.spec.lifecycle.accounting_events) {
            self.log(id, tasks.clone(), by, EventKind::AccountingEvent(event));
        }
    }

    pub(crate) fn log_submission_for_accounting(&mut self, id: JobId) {
        let Some(job) = self.jobs.get(id).filter(|job| job.spec.lifecycle.accounting_events) else { return };
        let mut queue = job.spec.resources.queue().map(Name::from);
        if queue.is_none() && self.config.queues.len() == 1 {
            queue = self.config.queues.keys().next().cloned();
        }
        let tasks = job.waiting.clone();
        self.log_for_accounting(id, &tasks, None, AccountingEvent::Queued(queue));
    }

    pub(crate) fn log_start_for_accounting(&mut self, run: &Run) {
        let Some(job) = self.jobs.get(run.attempt.job).filter(|job| job.spec.lifecycle.accounting_events) else {
            return;
        };
        let mut so_far = Exit::failed(run.attempt.main_step(), run.started, run.started, Failure::Requeued);
        so_far.failure = None;
        let record = self.record(job, run, run.allocation.master(), so_far, false);
        let tasks = TaskRange::single(run.attempt.task).into();
        self.log_for_accounting(run.attempt.job, &tasks, None, AccountingEvent::Started(record));
    }
}
