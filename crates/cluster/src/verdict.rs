//! What an exit means: whether the task failed, what becomes of it, and what is to blame.

use model::accounting::{ExitStatus, Failure, HookKind};
use model::config::parameters::{FORBID_APPERROR, FORBID_RESCHEDULE};
use model::exec::Exit;
use model::job::{Job, Restart, Run, Stop};

use crate::Cluster;

/// The exit status by which a job or a procedure asks that the task be run again.
const REQUEUE_STATUS: i32 = 99;
/// The exit status by which it asks for the error state.
const ERROR_STATUS: i32 = 100;
/// A task that has been lost this often may be what brings its hosts down, so it goes into error.
const MAX_LOST_ATTEMPTS: u8 = 5;

/// What becomes of a task when one of its attempts has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fate {
    Over,
    Requeue(Restart),
    Error,
}

/// The meaning of an attempt's end.
pub(crate) struct Verdict {
    /// What its accounting record says.
    pub failure: Option<Failure>,
    pub fate: Fate,
    /// The failure for which its queue goes into error.
    pub queue_failure: Option<Failure>,
}

impl Verdict {
    fn new(failure: Option<Failure>, fate: Fate) -> Self {
        Self { failure, fate, queue_failure: None }
    }
}

/// A shepherd that was started before an upgrade reports a failed clean-up in place of the job's own end.
pub(crate) fn separate_cleanup_failure(exit: &mut Exit) {
    let is_cleanup =
        |failure: &mut Failure| matches!(failure, Failure::Hook { which: HookKind::PeStop | HookKind::Epilog, .. });
    if let Some(failure) = exit.failure.take_if(is_cleanup) {
        exit.cleanup_failure = Some(failure);
    }
}

impl Cluster {
    pub(crate) fn is_rerunnable(&mut self, run: &Run) -> bool {
        let Some(job) = self.jobs.get(run.attempt.job).filter(|job| !job.spec.interactive) else { return false };
        let by_queue = self.scheduler.queue_settings(run.allocation.master()).is_some_and(|queue| queue.rerun);
        run.resources.checkpoint.is_some() || job.spec.rerun.unwrap_or(by_queue)
    }

    pub(crate) fn judge(&mut self, job: &Job, run: &Run, exit: &Exit) -> Verdict {
        let mut verdict = match &run.stopping {
            Some(stop) => self.judge_stopped(job, run, exit, stop),
            None => self.judge_own_end(job, run, exit),
        };
        // A clean-up after a job that never ran may fail for that very reason.
        let Some(cleanup) = exit.cleanup_failure.as_ref().filter(|_| exit.status.is_some()) else { return verdict };
        match self.fate_asked_by(cleanup) {
            Some(fate) if run.stopping.is_none() => verdict = Verdict::new(Some(cleanup.clone()), fate),
            Some(_) => {}
            // It belongs to the parallel environment, which the queue's other jobs do not use.
            None if cleanup.hook() == Some(HookKind::PeStop) => {}
            None => verdict.queue_failure = Some(cleanup.clone()),
        }
        verdict
    }

    /// For an attempt that had been told to end.
    fn judge_stopped(&self, job: &Job, run: &Run, exit: &Exit, stop: &Stop) -> Verdict {
        // A job that is warned may exit with 0 because of the warning.
        let is_warned = job.spec.notify || job.spec.lifecycle.kill_delay.is_some();
        let ended_well = exit.failure.is_none() && exit.status == Some(ExitStatus::Code(0)) && !is_warned;
        match stop {
            Stop::Delete { .. } | Stop::Requeue if ended_well => Verdict::new(None, Fate::Over),
            Stop::Delete { by } => Verdict::new(Some(Failure::Deleted { by: by.clone() }), Fate::Over),
            Stop::Requeue => Verdict::new(Some(Failure::Requeued), Fate::Requeue(Restart::Rerun)),
            Stop::Migrate => {
                let environment = run.resources.checkpoint.as_ref().and_then(|name| self.config.checkpoints.get(name));
                let is_saved = environment.is_some_and(|it| it.migr_command.is_some() || it.restart_command.is_some());
                let restart = if is_saved { Restart::FromCheckpoint } else { Restart::Rerun };
                Verdict::new(Some(Failure::Migrated), Fate::Requeue(restart))
            }
        }
    }

    fn judge_own_end(&mut self, job: &Job, run: &Run, exit: &Exit) -> Verdict {
        let Some(failure) = &exit.failure else { return self.judge_status(job, exit.status) };
        let verdict = |fate| Verdict::new(Some(failure.clone()), fate);
        if let Some(fate) = self.fate_asked_by(failure) {
            return verdict(fate);
        }
        match failure {
            Failure::Lost(_) => verdict(self.fate_of_lost(job, run)),
            // The job has run, so its result stands.
            Failure::Host(_) if exit.status.is_some() => {
                Verdict { queue_failure: Some(failure.clone()), ..self.judge_status(job, exit.status) }
            }
            _ if matches!(failure, Failure::Host(_)) || failure.hook() == Some(HookKind::Prolog) => {
                if self.others_start_where_it_fails(run) {
                    verdict(self.fate_of_unstarted(job, run, failure))
                } else {
                    Verdict { queue_failure: Some(failure.clone()), ..verdict(Fate::Requeue(run.restart)) }
                }
            }
            Failure::File(_) | Failure::Directory(_) | Failure::Program(_) | Failure::User(_) => {
                verdict(self.fate_of_unstarted(job, run, failure))
            }
            _ if failure.hook() == Some(HookKind::PeStart) => verdict(self.fate_of_unstarted(job, run, failure)),
            _ => verdict(Fate::Over),
        }
    }

    /// For a job that ran to its own end.
    fn judge_status(&self, job: &Job, status: Option<ExitStatus>) -> Verdict {
        let heeds_status = !job.spec.lifecycle.plain_exit_status && !job.spec.interactive;
        let asked = if heeds_status { status.and_then(|status| self.fate_of_status(status)) } else { None };
        match (asked, status) {
            (Some(Fate::Error), _) => Verdict::new(Some(Failure::ApplicationError), Fate::Error),
            (Some(requeue), _) => Verdict::new(Some(Failure::Requeued), requeue),
            (None, Some(ExitStatus::Signal(_))) => Verdict::new(Some(Failure::Signalled), Fate::Over),
            (None, _) => Verdict::new(None, Fate::Over),
        }
    }

    /// What a procedure asks for by its exit status.
    fn fate_asked_by(&self, failure: &Failure) -> Option<Fate> {
        let Failure::Hook { status, .. } = failure else { return None };
        self.fate_of_status(*status)
    }

    fn fate_of_status(&self, status: ExitStatus) -> Option<Fate> {
        let parameters = &self.config.global.qmaster_params;
        match status {
            ExitStatus::Code(REQUEUE_STATUS) if !FORBID_RESCHEDULE.is_on(parameters) => {
                Some(Fate::Requeue(Restart::Rerun))
            }
            ExitStatus::Code(ERROR_STATUS) if !FORBID_APPERROR.is_on(parameters) => Some(Fate::Error),
            _ => None,
        }
    }

    fn fate_of_lost(&mut self, job: &Job, run: &Run) -> Fate {
        let lost_before = job.retries.get(&run.attempt.task).map_or(0, |retry| retry.lost);
        if !self.is_rerunnable(run) {
            Fate::Over
        } else if lost_before + 1 >= MAX_LOST_ATTEMPTS {
            Fate::Error
        } else {
            Fate::Requeue(Restart::Rerun)
        }
    }
}
