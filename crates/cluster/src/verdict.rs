//! What an exit means: whether the task failed, what becomes of it, and whether its queue is to blame.

use crate::Cluster;
use model::accounting::{ExitStatus, Failure, Procedure};
use model::config::parameters::{FORBID_APPERROR, FORBID_RESCHEDULE};
use model::exec::Exit;
use model::job::{Job, Restart, Run, Stop};

pub(crate) enum Fate {
    Over,
    Requeue(Restart),
    Error,
}

pub(crate) struct Verdict {
    pub failure: Option<Failure>,
    pub fate: Fate,
    pub blames_queue: bool,
}

impl Cluster {
    pub(crate) fn is_rerunnable(&mut self, run: &Run) -> bool {
        let Some(job) = self.jobs.get(run.attempt.job).filter(|job| !job.spec.interactive) else { return false };
        let by_queue = self.scheduler.queue_settings(run.allocation.master()).is_some_and(|queue| queue.rerun);
        run.demand.checkpoint.is_some() || job.spec.rerun.unwrap_or(by_queue)
    }

    pub(crate) fn judge(&mut self, job: &Job, run: &Run, exit: &Exit) -> Verdict {
        let of_task = |failure, fate| Verdict { failure, fate, blames_queue: false };
        let of_queue = |failure, fate| Verdict { failure, fate, blames_queue: true };
        let again = if exit.status.is_some() { Restart::Rerun } else { run.restart };
        let is_warned = job.spec.notify || job.spec.dialect.customs().kill_delay.is_some();
        let ended_well = exit.failure.is_none() && exit.status == Some(ExitStatus::Code(0)) && !is_warned;
        let may_requeue = !FORBID_RESCHEDULE.is_on(&self.config.global.qmaster_params);
        let may_err = !FORBID_APPERROR.is_on(&self.config.global.qmaster_params);
        let heeds_status = job.spec.dialect.customs().special_statuses && !job.spec.interactive;
        let fate = match (&run.stopping, &exit.failure, exit.status) {
            (Some(Stop::Delete { .. } | Stop::Requeue), ..) if ended_well => Fate::Over,
            (Some(Stop::Delete { by }), ..) => return of_task(Some(Failure::Deleted { by: by.clone() }), Fate::Over),
            (Some(Stop::Requeue), ..) => return of_task(Some(Failure::Requeued), Fate::Requeue(Restart::Rerun)),
            (Some(Stop::Migrate), ..) => {
                let environment = run.demand.checkpoint.as_ref().and_then(|name| self.config.checkpoints.get(name));
                let is_saved = environment.is_some_and(|it| it.migr_command.is_some() || it.restart_command.is_some());
                let restart = if is_saved { Restart::FromCheckpoint } else { Restart::Rerun };
                return of_task(Some(Failure::Migrated), Fate::Requeue(restart));
            }
            (None, Some(Failure::File(_) | Failure::Directory(_) | Failure::Program(_) | Failure::User(_)), _) => {
                Fate::Error
            }
            (None, Some(Failure::Host(_) | Failure::ProcedureError { .. }), _) => {
                return of_queue(exit.failure.clone(), Fate::Requeue(again));
            }
            (None, Some(Failure::Procedure { which, status }), _) => match (status, which) {
                (ExitStatus::Code(99), _) if may_requeue => Fate::Requeue(Restart::Rerun),
                (ExitStatus::Code(100), _) if may_err => Fate::Error,
                (_, Procedure::Prolog | Procedure::PeStart | Procedure::Epilog) => {
                    return of_queue(exit.failure.clone(), Fate::Requeue(run.restart));
                }
                (_, Procedure::PeStop) => return of_queue(exit.failure.clone(), Fate::Over),
            },
            (None, Some(Failure::Lost(_)), _) if self.is_rerunnable(run) => Fate::Requeue(Restart::Rerun),
            (None, Some(_), _) => Fate::Over,
            (None, None, Some(ExitStatus::Code(99))) if may_requeue && heeds_status => {
                return of_task(Some(Failure::Requeued), Fate::Requeue(Restart::Rerun));
            }
            (None, None, Some(ExitStatus::Code(100))) if may_err && heeds_status => {
                return of_task(Some(Failure::ApplicationError), Fate::Error);
            }
            (None, None, Some(ExitStatus::Signal(_))) => return of_task(Some(Failure::Signalled), Fate::Over),
            (None, None, _) => Fate::Over,
        };
        of_task(exit.failure.clone(), fate)
    }
}
