//! How an attempt ends: one accounting record, and then the task is over, back in the queue or in error.

use std::sync::Arc;

use model::accounting::Failure;
use model::api::Notice;
use model::change::Change;
use model::exec::{Exit, Signal};
use model::job::{EventKind, Retry, Run, Stop};
use model::{Span, StepId, TaskRange, TaskSet};
use scheduler::TaskKey;

use crate::verdict::{Fate, Verdict};
use crate::{Cluster, Occasion, Timer};

/// A task that keeps sending itself back to the queue waits this long between tries.
const COOLING: Span = Span::from_seconds(1);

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
        let key = key_of(exit.step);
        if !exit.step.is_main() {
            self.step_exited(exit);
        } else if self.runs[&key].steps.is_empty() {
            return self.conclude(key, exit);
        } else {
            self.edit_run(key, |run| run.exit = Some(Box::new(exit)));
            self.signal(key, Signal::Kill);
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

    /// Ends a run without word from its host. Should the host return, it is told to kill what is left.
    pub(crate) fn abandon(&mut self, key: TaskKey, failure: Failure) {
        self.signal(key, Signal::Kill);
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
        crate::steps::take_over_step_breach(&run, &mut exit);
        let Verdict { failure, fate, blames_queue } = self.judge(&job, &run, &exit);
        let is_last = job.spec.interactive || (job.spec.no_error_state && matches!(fate, Fate::Error));
        let fate = if is_last { Fate::Over } else { fate };
        self.runs.remove(&key);
        self.timers.cancel(&Timer::LostSteps(key));
        self.jobs.count_running(id, -1);
        self.scheduler.release(key, exit.status.map(|_| exit.ended - exit.started));
        self.change(Change::RunEnded(id, task));

        if let Some(steps) = run.finished_steps_usage.as_ref().filter(|_| self.sums_steps(&run)) {
            exit.usage = exit.usage.plus(steps);
        }
        let record =
            self.account(&job, &run, run.allocation.master(), Exit { failure, ..exit }, matches!(fate, Fate::Over));
        let why = || record.failure.as_ref().map(Failure::to_string).unwrap_or_default();
        if blames_queue {
            let error = format!("job {id} failed on {}: {}", record.instance.host, why());
            self.switch_queue(&record.instance, |switches| switches.error = Some(error));
        }
        let mail = &job.spec.mail;
        let for_end = mail.end || mail.fail && !record.succeeded();
        if if record.failure.is_some() { mail.abort || for_end && record.is_final } else { for_end } {
            self.mail(id, Occasion::Ended(record.clone()));
        }

        let step = job.spec.tasks().step;
        let tasks = TaskSet::from(TaskRange { first: task, last: task, step });
        drop(job);
        let restart = match fate {
            Fate::Over => return self.end_tasks(id, &tasks, record.failure.clone(), Some(record)),
            Fate::Requeue(restart) => restart,
            Fate::Error => run.restart,
        };
        let Some(job) = self.jobs.edit(id) else { return };
        job.waiting.insert(task, step);
        job.retries.insert(task, Retry { attempt: run.attempt.number.saturating_add(1), restart });
        if let Fate::Error = fate {
            job.errors.insert(task, why());
            self.notify(id, || Notice::Error { job: id, task, message: why() });
            return self.log(id, tasks, None, EventKind::Error(why()));
        }
        if run.attempt.number > 0 && run.stopping.is_none() && !blames_queue {
            self.timers.set(Timer::Cooled(key), self.now + COOLING);
        }
        if run.stopping != Some(Stop::Requeue) {
            self.log(id, tasks, None, EventKind::Requeued(why()));
        }
    }
}
