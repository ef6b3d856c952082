//! Tasks that are over for good, and the jobs that leave the queue with their last one.

use crate::{Cluster, MailEvent, Timer};
use model::accounting::{ExitStatus, Failure, Record};
use model::api::Notice;
use model::change::Change;
use model::job::{AccountingEvent, EventKind, Restart};
use model::{JobId, Name, TaskSet};
use std::sync::Arc;

impl Cluster {
    /// Ends waiting tasks on the scheduler's own account. `by` says who and why.
    pub(crate) fn cancel_waiting(&mut self, id: JobId, tasks: &TaskSet, by: String) {
        if !tasks.is_empty() {
            self.log(id, tasks.clone(), None, EventKind::Cancelled(by.clone()));
            self.chronicle(id, tasks, None, AccountingEvent::Cancelled);
            self.drop_waiting(id, tasks, by.into());
        }
    }

    pub(crate) fn drop_waiting(&mut self, id: JobId, tasks: &TaskSet, by: Name) {
        if self.jobs.get(id).is_some_and(|job| job.spec.mail.abort) {
            self.mail(id, MailEvent::Dropped(by.clone()));
        }
        if let Some(job) = self.jobs.edit(id) {
            job.waiting = job.waiting.without(tasks);
            job.dropped_by = Some(Box::new(by.clone()));
            let rerun = job.retries.iter().filter(|(_, retry)| retry.restart != Restart::No).map(|(&task, _)| task);
            job.skip(&tasks.without(&rerun.collect()));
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
        let Some(job) = self.jobs.edit(id) else { return };
        if let Some(record) = &record {
            let ran = job.ran.get_or_insert_default();
            (ran.queue, ran.cpu_us) = (record.instance.queue.clone(), ran.cpu_us.saturating_add(record.usage.cpu_us));
        }
        if failure.is_some() || status != Some(ExitStatus::Code(0)) {
            match tasks.first().filter(|_| tasks.len() == 1) {
                Some(task) => job.failed.insert(task, job.spec.tasks().step),
                None => job.failed = job.failed.union(tasks).into(),
            }
        }
        job.forget(tasks);
        self.jobs.closing.insert(id);
        self.notify(id, || Notice::Ended { job: id, tasks: tasks.clone(), status, failure, record });
        self.tasks_ended(id, tasks);
    }

    /// Takes the jobs that have no task left out of the queue. One job's end may cancel the next, so this is a loop.
    pub(crate) fn close_finished_jobs(&mut self) {
        while let Some(id) = self.jobs.closing.pop_first() {
            self.review_successors(id);
            let is_over = self.jobs.running(id) == 0 && self.jobs.get(id).is_some_and(|job| job.waiting.is_empty());
            let Some(mut job) = is_over.then(|| self.jobs.remove(id)).flatten() else { continue };
            Arc::make_mut(&mut job).ended = Some(self.now);
            self.scheduler.withdraw(id);
            self.timers.cancel(&Timer::StartTime(id));
            self.unlink(&job);
            self.change(Change::Job(job.clone()));
            self.notify(id, || Notice::Gone(id));
            self.watchers.forget_job(id);
            self.predecessor_gone(id, Some(&job));
            self.keep_listed(&job);
            self.jobs.finished.push_back(job);
            while self.jobs.finished.len() > self.config.global.finished_jobs as usize {
                self.jobs.finished.pop_front();
            }
        }
    }
}
