//! How an attempt ends: one accounting record, and then the task is over, back in the queue or in error.

use std::sync::Arc;

use model::accounting::{Failure, Record};
use model::api::Notice;
use model::change::Change;
use model::exec::{Exit, StepCommand};
use model::job::{EventKind, Job, Retry, Run, Stop};
use model::{AttemptId, Span, StepId, TaskRange, TaskSet};
use scheduler::TaskKey;

use crate::verdict::{Fate, Verdict, separate_cleanup_failure};
use crate::{Cluster, MailEvent, Timer, mail};

/// A task that keeps sending itself back to the queue waits this long between tries.
const COOLING: Span = Span::from_seconds(1);
/// A task that keeps putting queues into error waits this long, so that it does not close them all at once.
const QUEUE_ERROR_COOLING: Span = Span::from_seconds(5);

pub(crate) fn key_of(step: StepId) -> TaskKey {
    (step.attempt.job, step.attempt.task)
}

impl Cluster {
    /// The run that a step belongs to, if the step is still awaited from this host.
    pub(crate) fn run_awaiting(&self, host: &str, step: StepId) -> Option<&Arc<Run>> {
        self.runs.get(&key_of(step)).filter(|run| {
            run.attempt == step.attempt
                && match run.steps.get(&step.step) {
                    Some(known) => known.instance.host == host,
                    None => step.is_main() && run.exit.is_none() && run.allocation.master().host == host,
                }
        })
    }

    /// An exit that is not awaited from this host has been dealt with before, or is not the host's to report.
    pub(crate) fn exited(&mut self, host: &str, mut exit: Exit) {
        let Some(usage) = self.take_usage(host, exit.step, exit.usage) else { return };
        exit.usage = usage;
        separate_cleanup_failure(&mut exit);
        let key = key_of(exit.step);
        if !exit.step.is_main() {
            self.step_exited(exit);
        } else if self.runs[&key].steps.is_empty() {
            return self.conclude(key, exit);
        } else {
            self.edit_run(key, |run| run.exit = Some(Box::new(exit)));
            self.signal(key, StepCommand::Kill);
        }
        self.conclude_without_lost_steps(key);
    }

    /// Once a run's script has exited, it waits only for the steps on hosts that are in reach.
    pub(crate) fn conclude_without_lost_steps(&mut self, key: TaskKey) {
        let may_yet_call = self.timers.due.contains_key(&Timer::LostSteps(key));
        if !may_yet_call && self.runs.get(&key).is_some_and(|run| run.exit.is_some()) {
            self.abandon_steps(key, false);
        }
        if let Some(exit) = self.runs.get(&key).filter(|run| run.steps.is_empty()).and_then(|run| run.exit.clone()) {
            self.conclude(key, *exit);
        }
    }

    /// Puts a task that no host could start into the error state. No host has heard of the attempt, so it has no record.
    pub(crate) fn take_back_launch(&mut self, attempt: model::AttemptId, why: String) {
        let key @ (id, task) = (attempt.job, attempt.task);
        let Some(run) = self.runs.get(&key).filter(|run| run.attempt == attempt) else { return };
        if run.stopping.is_some() {
            return self.abandon(key, Failure::Program(why));
        }
        self.runs.remove(&key);
        self.jobs.count_running(id, -1);
        self.scheduler.release(key, None);
        self.change(Change::RunEnded(id, task));
        if let Some(job) = self.jobs.edit(id) {
            job.add_waiting_task(task);
            job.errors.insert(task, why.clone());
        }
        self.notify(id, || Notice::Error { job: id, task, message: why.clone() });
        self.log(id, TaskRange::single(task).into(), None, EventKind::Error(why));
    }

    /// Ends a run without word from its host. Should the host return, it is told to kill what is left.
    pub(crate) fn abandon(&mut self, key: TaskKey, failure: Failure) {
        self.signal(key, StepCommand::Kill);
        self.abandon_steps(key, true);
        if let Some(run) = self.runs.get(&key) {
            let usage = run.usage.as_deref().copied().unwrap_or_default();
            let unheard = || Exit { usage, ..Exit::failed(run.attempt.main_step(), run.started, self.now, failure) };
            self.conclude(key, run.exit.as_deref().cloned().unwrap_or_else(unheard));
        }
    }

    fn conclude(&mut self, key: TaskKey, mut exit: Exit) {
        let (id, task) = key;
        let (Some(run), Some(job)) = (self.runs.get(&key).cloned(), self.jobs.get(id).cloned()) else { return };
        crate::steps::take_over_step_limit(&run, &mut exit);
        let Verdict { failure, mut fate, queue_failure } = self.judge(&job, &run, &exit);
        if job.spec.interactive || (job.spec.no_error_state && fate == Fate::Error) {
            fate = Fate::Over;
        }
        self.runs.remove(&key);
        self.timers.cancel(&Timer::LostSteps(key));
        self.jobs.count_running(id, -1);
        self.scheduler.release(key, exit.status.map(|_| exit.ended - exit.started));
        self.change(Change::RunEnded(id, task));

        let tasks = TaskSet::from(TaskRange { first: task, last: task, step: job.spec.tasks().step });
        if let Some(cleanup) = exit.cleanup_failure.take().filter(|cleanup| failure.as_ref() != Some(cleanup)) {
            self.log(id, tasks.clone(), None, EventKind::CleanupFailed(cleanup.to_string()));
        }
        match &queue_failure {
            Some(failure) => self.put_queue_in_error(&run, failure),
            None if exit.status.is_some() => self.note_healthy_run(&run),
            None => {}
        }
        if let Some(steps) = run.finished_steps_usage.as_ref().filter(|_| self.sums_steps(&run)) {
            exit.usage = exit.usage.plus(steps);
        }
        let record = self.account(&job, &run, run.allocation.master(), Exit { failure, ..exit }, fate == Fate::Over);
        self.mail_end(&job, &record, fate);
        drop(job);
        if fate == Fate::Over {
            return self.end_tasks(id, &tasks, record.failure.clone(), Some(record));
        }
        self.hold_if_restored(&run);
        self.return_to_queue(&run, tasks, &record, fate);
        let cooling = match run.attempt.number {
            _ if run.stopping.is_some() || fate == Fate::Error => None,
            2.. if queue_failure.is_some() => Some(QUEUE_ERROR_COOLING),
            1.. if queue_failure.is_none() => Some(COOLING),
            _ => None,
        };
        if let Some(cooling) = cooling {
            self.timers.set(Timer::Cooled(key), self.now + cooling);
        }
    }

    fn mail_end(&mut self, job: &Job, record: &Arc<Record>, fate: Fate) {
        if mail::is_due(&job.spec.mail, record) {
            let mail_event = if matches!(fate, Fate::Requeue(_)) { MailEvent::Requeued } else { MailEvent::Ended };
            self.mail(job.id, mail_event(record.clone()));
        }
        // Once for a job, however many of its tasks follow.
        if fate == Fate::Error && record.status.is_none() && job.errors.is_empty() {
            self.mail_administrators(job.id, MailEvent::Ended(record.clone()));
        }
    }

    /// Makes the run's task a waiting one again, in the error state if that is its fate.
    fn return_to_queue(&mut self, run: &Run, tasks: TaskSet, record: &Record, fate: Fate) {
        let AttemptId { job: id, task, number } = run.attempt;
        let Some(job) = self.jobs.edit(id) else { return };
        job.waiting.insert(task, job.spec.tasks().step);
        if let Some(failures) = job.start_failures.if_used().filter(|_| record.status.is_some()) {
            failures.forget(&tasks);
        }
        let was_lost = matches!(record.failure, Some(Failure::Lost(_)));
        let lost = job.retries.get(&task).map_or(0, |retry| retry.lost).saturating_add(was_lost.into());
        let attempt = number.saturating_add(1);
        let mut why = record.failure.as_ref().map(Failure::to_string).unwrap_or_default();
        if let Fate::Requeue(restart) = fate {
            job.retries.insert(task, Retry { attempt, restart, lost });
            if run.stopping != Some(Stop::Requeue) {
                self.log(id, tasks, None, EventKind::Requeued(why));
            }
            return;
        }
        if was_lost {
            why = format!("{lost} of its attempts have been lost; the last was {why}");
        }
        job.retries.insert(task, Retry { attempt, restart: run.restart, lost: 0 });
        job.errors.insert(task, why.clone());
        self.notify(id, || Notice::Error { job: id, task, message: why.clone() });
        self.log(id, tasks, None, EventKind::Error(why));
    }
}
