//! Tasks that are over for good, and the jobs that leave the queue with their last one.

use std::sync::Arc;

use model::accounting::{ExitStatus, Failure, Record};
use model::api::Notice;
use model::change::Change;
use model::job::{AccountingEvent, EventKind, Restart};
use model::{JobId, Name, TaskSet};

use crate::boundary::MailEvent;
use crate::cluster::Cluster;
use crate::state::timers::Timer;

impl Cluster {
    /// Ends all the waiting tasks of a job, though no user has asked for it. `by` says who does it, and why.
    pub(crate) fn cancel_waiting(&mut self, id: JobId, by: String) {
        let Some(tasks) = self.jobs.get(id).map(|job| job.waiting.clone()) else { return };
        if !tasks.is_empty() {
            self.log(id, tasks.clone(), None, EventKind::Cancelled(by.clone()));
            self.log_for_accounting(id, &tasks, None, AccountingEvent::Cancelled);
            self.drop_waiting(id, &tasks, by.into());
        }
    }

    pub(crate) fn drop_waiting(&mut self, id: JobId, tasks: &TaskSet, by: Name) {
        if self.jobs.get(id).is_some_and(|job| job.spec.mail.abort) {
            self.mail(id, MailEvent::Dropped(by.clone()));
        }
        if let Some(job) = self.jobs.edit(id) {
            job.waiting = job.waiting.without(tasks);
            job.dropped_by = Some(Box::new(by.clone()));
            let have_run = job.retries.iter().filter(|(_, retry)| retry.restart != Restart::No).map(|(&task, _)| task);
            job.skip(&tasks.without(&have_run.collect()));
        }
        self.end_tasks(id, tasks, Some(Failure::Deleted { by }), None);
    }

    /// The tasks are neither waiting nor running any more.
    pub(crate) fn end_tasks(
        &mut self,
        id: JobId,
        tasks: &TaskSet,
        failure: Option<Failure>,
        record: Option<Arc<Record>>,
    ) {
        let status = record.as_ref().and_then(|record| record.status);
        let has_failed = failure.is_some() || status != Some(ExitStatus::Code(0));
        if let Some(task) = tasks.first().filter(|_| tasks.len() == 1) {
            self.jobs.edit_task(id, task, |job| {
                if let Some(record) = &record {
                    let ran = job.ran.get_or_insert_default();
                    ran.queue = record.instance.queue.clone();
                    ran.cpu_us = ran.cpu_us.saturating_add(record.usage.cpu_us);
                }
                if has_failed {
                    job.failed.insert(task, job.spec.tasks().step);
                }
                job.forget(tasks);
            });
        } else if let Some(job) = self.jobs.edit(id) {
            // Several end together only if they have not run.
            job.failed = job.failed.union(tasks).into();
            job.forget(tasks);
        }
        self.jobs.may_be_over(id);
        let notice = || Notice::Ended { job: id, tasks: tasks.clone(), status, failure, record };
        self.watchers.notify(id, &mut self.batch, notice);
        self.unblock_tasks(id, tasks);
    }

    /// Takes the jobs that have no task left out of the queue. One job's end may cancel the next, so this is a loop.
    pub(crate) fn close_finished_jobs(&mut self) {
        while let Some(id) = self.jobs.next_that_may_be_over() {
            self.review_successors(id);
            if self.runs.count_of(id) == 0 && self.jobs.get(id).is_some_and(|job| job.waiting.is_empty()) {
                self.close_job(id);
            }
        }
    }

    fn close_job(&mut self, id: JobId) {
        let Some(mut job) = self.jobs.remove(id) else { return };
        Arc::make_mut(&mut job).ended = Some(self.now);
        self.scheduler.withdraw(id);
        self.timers.cancel(&Timer::StartTime(id));
        self.successors.remove_waits_of(&job);
        self.batch.store(Change::Job(job.clone()));
        self.watchers.notify(id, &mut self.batch, || Notice::Gone(id));
        self.watchers.forget_job(id);
        self.predecessor_gone(id, Some(&job));
        self.finished.add(job, &self.config, self.now);
    }
}
