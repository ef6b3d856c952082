//! The recent failures of queue instances. They are not stored: a master that restarts gathers them anew.

use std::collections::{BTreeMap, BTreeSet};

use model::{JobId, QueueInstance, Span, Timestamp};

/// How long a queue instance stays in error: at first, and at most. The time doubles while it keeps failing.
const FIRST_ERROR_TIME: Span = Span::from_seconds(10);
const LONGEST_ERROR_TIME: Span = Span::from_seconds(60);

#[derive(Default)]
pub struct QueueFaults(BTreeMap<QueueInstance, QueueFault>);

pub struct QueueFault {
    /// When it last went into error, and for how long.
    pub since: Timestamp,
    error_time: Span,
    /// The jobs that have failed there, and have not run there since.
    pub jobs: BTreeSet<JobId>,
    /// A job that was started after `since` has run there.
    pub has_recovered: bool,
}

/// A queue instance's entry into the error state.
pub struct Closure {
    pub error_time: Span,
    /// It had been working until now, and is not just failing again after a retry.
    pub is_new_fault: bool,
}

impl QueueFaults {
    pub fn get(&self, instance: &QueueInstance) -> Option<&QueueFault> {
        self.0.get(instance)
    }

    /// In how many queue instances a job has failed, and has not run since.
    pub fn count_closed_by(&self, job: JobId) -> usize {
        self.0.values().filter(|fault| fault.jobs.contains(&job)).count()
    }

    /// Notes that a job has failed in an instance. `is_queued` says whether an earlier one is still worth remembering.
    pub fn add_job(&mut self, instance: &QueueInstance, job: JobId, now: Timestamp, is_queued: impl Fn(JobId) -> bool) {
        let fresh = QueueFault { since: now, error_time: FIRST_ERROR_TIME, jobs: BTreeSet::new(), has_recovered: true };
        let fault = self.0.entry(instance.clone()).or_insert(fresh);
        fault.jobs.retain(|&other| is_queued(other));
        fault.jobs.insert(job);
    }

    /// Follows [`Self::add_job`], if the instance was not in error yet.
    pub fn close(&mut self, instance: &QueueInstance, now: Timestamp) -> Option<Closure> {
        let fault = self.0.get_mut(instance)?;
        let is_new_fault = std::mem::take(&mut fault.has_recovered);
        fault.since = now;
        fault.error_time =
            if is_new_fault { FIRST_ERROR_TIME } else { Span(fault.error_time.0 * 2).min(LONGEST_ERROR_TIME) };
        Some(Closure { error_time: fault.error_time, is_new_fault })
    }

    /// For an instance that a restart finds in error. Returns how long it stays so.
    pub fn resume(&mut self, instance: QueueInstance, now: Timestamp) -> Span {
        let fault =
            QueueFault { since: now, error_time: FIRST_ERROR_TIME, jobs: BTreeSet::new(), has_recovered: false };
        self.0.insert(instance, fault);
        FIRST_ERROR_TIME
    }

    /// A job that was started at this time has run there, and nothing of the site's has failed around it.
    pub fn note_healthy_run(
        &mut self,
        instance: &QueueInstance,
        job: JobId,
        started: Timestamp,
        is_queued: impl Fn(JobId) -> bool,
    ) {
        let Some(fault) = self.0.get_mut(instance) else { return };
        if started > fault.since {
            fault.has_recovered = true;
            fault.jobs.retain(|&other| other != job && is_queued(other));
            if fault.jobs.is_empty() {
                self.0.remove(instance);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_time_doubles_until_a_job_has_run_there() {
        let instance = QueueInstance { queue: "all.q".into(), host: "n1".into() };
        let mut faults = QueueFaults::default();
        let fail = |faults: &mut QueueFaults, second| {
            faults.add_job(&instance, JobId(1), Timestamp::from_seconds(second), |_| true);
            faults.close(&instance, Timestamp::from_seconds(second)).unwrap().error_time.seconds()
        };
        assert_eq!([0, 10, 30, 70, 130].map(|second| fail(&mut faults, second)), [10, 20, 40, 60, 60]);
        faults.note_healthy_run(&instance, JobId(2), Timestamp::from_seconds(190), |_| true);
        assert_eq!(fail(&mut faults, 200), 10);
    }
}
