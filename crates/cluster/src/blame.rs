//! Telling a bad job from a bad host, when a job cannot be started.
//!
//! A failure in the job's own files or user sends the task to another host. A failure in the site's prolog or in the
//! host puts the queue instance into error, until it is tried again. If other jobs then start there while the same job
//! fails once more, the job is the cause after all.

use std::collections::{BTreeMap, BTreeSet};

use model::accounting::Failure;
use model::job::{Job, Run};
use model::{JobId, QueueInstance, Span, Timestamp};
use scheduler::Claim;

use crate::verdict::Fate;
use crate::{Cluster, MailEvent, Timer};

/// How long a job keeps away from a host on which it could not be started.
const AVOID_TIME: Span = Span::from_seconds(300);
/// How long a queue instance stays in error: at first, and at most. The time doubles while it keeps failing.
const FIRST_ERROR_TIME: Span = Span::from_seconds(10);
const LONGEST_ERROR_TIME: Span = Span::from_seconds(60);
/// When a queue instance is tried again, other jobs get this much of a lead over those that failed there.
const LEAD_TIME: Span = Span::from_seconds(1);

/// The recent failures of queue instances. They are not stored: a master that restarts gathers them anew.
pub(crate) type QueueFaults = BTreeMap<QueueInstance, QueueFault>;

pub(crate) struct QueueFault {
    /// When it last went into error, and for how long.
    since: Timestamp,
    error_time: Span,
    /// The jobs that have failed there, and have not run there since.
    jobs: BTreeSet<JobId>,
    /// A job that was started after `since` has run there.
    has_recovered: bool,
}

impl Cluster {
    pub(crate) fn fate_of_unstarted(&mut self, job: &Job, run: &Run, failure: &Failure) -> Fate {
        let mut failures = job.start_failures.cloned();
        let fits_without = |avoided_hosts| {
            let claim = Claim { owner: job.owner.clone(), resources: run.resources.clone(), avoided_hosts };
            self.scheduler.fits_hosts_in_service(&claim)
        };
        let host = &run.allocation.master().host;
        let moves = failures.try_elsewhere(run.attempt.task, host, failure, self.now + AVOID_TIME, fits_without);
        if let Some(job) = self.jobs.edit(job.id) {
            job.start_failures = failures.into();
        }
        if moves { Fate::Requeue(run.restart) } else { Fate::Error }
    }

    pub(crate) fn stop_avoiding_hosts(&mut self, id: JobId) {
        if let Some(job) = self.jobs.edit(id) {
            job.start_failures.expire(self.now);
        }
    }

    /// Whether the run's job has put this queue instance into error before, and other jobs have run there since.
    pub(crate) fn others_start_where_it_fails(&mut self, run: &Run) -> bool {
        let instance = run.allocation.master();
        let Some(fault) = self.queue_faults.get(instance) else { return false };
        let started_between = |other: &Run| {
            other.attempt.job != run.attempt.job
                && other.allocation.master() == instance
                && fault.since < other.started
                && other.started < run.started
        };
        let mut others = self.scheduler.tasks_on(&instance.host).into_iter().filter_map(|key| self.runs.get(&key));
        fault.jobs.contains(&run.attempt.job) && (fault.has_recovered || others.any(|other| started_between(other)))
    }

    pub(crate) fn put_queue_in_error(&mut self, run: &Run, failure: &Failure) {
        let instance = run.allocation.master();
        let id = run.attempt.job;
        let error = format!("job {id} failed on {}: {failure}", instance.host);
        let mut was_in_error = false;
        self.switch_queue(instance, |switches| was_in_error = switches.error.replace(error.clone()).is_some());

        let fresh =
            QueueFault { since: self.now, error_time: FIRST_ERROR_TIME, jobs: BTreeSet::new(), has_recovered: true };
        let fault = self.queue_faults.entry(instance.clone()).or_insert(fresh);
        fault.jobs.retain(|&job| self.jobs.get(job).is_some());
        fault.jobs.insert(id);
        if was_in_error {
            return;
        }
        let is_new_fault = std::mem::take(&mut fault.has_recovered);
        fault.since = self.now;
        fault.error_time =
            if is_new_fault { FIRST_ERROR_TIME } else { Span(fault.error_time.0 * 2).min(LONGEST_ERROR_TIME) };
        self.timers.set(Timer::RetryQueue(instance.clone()), self.now + fault.error_time);
        if is_new_fault {
            self.mail_administrators(id, MailEvent::QueueError { instance: instance.clone(), error });
        }
    }

    /// For a queue instance that a restart finds in error.
    pub(crate) fn resume_queue_error(&mut self, instance: QueueInstance) {
        let fault =
            QueueFault { since: self.now, error_time: FIRST_ERROR_TIME, jobs: BTreeSet::new(), has_recovered: false };
        self.timers.set(Timer::RetryQueue(instance.clone()), self.now + fault.error_time);
        self.queue_faults.insert(instance, fault);
    }

    /// Ends the error state. If the fault is still there, the next job brings it back.
    pub(crate) fn retry_queue(&mut self, instance: &QueueInstance) {
        if !self.switch_queue(instance, |switches| switches.error = None) {
            return;
        }
        for &id in self.queue_faults.get(instance).iter().flat_map(|fault| &fault.jobs) {
            if let Some(job) = self.jobs.edit(id) {
                job.start_failures.avoid(&instance.host, self.now + LEAD_TIME);
            }
        }
    }

    /// A job has run in its queue instance, and nothing of the site's has failed around it.
    pub(crate) fn note_healthy_run(&mut self, run: &Run) {
        let instance = run.allocation.master();
        let Some(fault) = self.queue_faults.get_mut(instance) else { return };
        if run.started > fault.since {
            fault.has_recovered = true;
            fault.jobs.retain(|&job| job != run.attempt.job && self.jobs.get(job).is_some());
            if fault.jobs.is_empty() {
                self.queue_faults.remove(instance);
            }
        }
    }
}
