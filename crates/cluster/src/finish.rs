//! How an attempt ends: one accounting record, and then the task is over, back in the queue or in error.

use std::sync::Arc;

use model::accounting::{ExitStatus, Failure, Procedure, Record, Usage};
use model::api::Notice;
use model::change::Change;
use model::config::Factor;
use model::exec::{Exit, Signal};
use model::job::{EventKind, Job, Milestone, Restart, Retry, Run, Stop};
use model::{JobId, Name, QueueInstance, Span, StepId, TaskRange, TaskSet};
use scheduler::{Claim, TaskKey};

use crate::{Cluster, Occasion, Timer};

/// A task that keeps sending itself back to the queue waits this long between tries.
const COOLING: Span = Span::from_seconds(1);

enum Fate {
    Over,
    Requeue(Restart),
    Error,
}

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

    /// Takes in a step's usage so far, and returns the step's total. It is not stored: the host reports it again.
    pub(crate) fn take_usage(&mut self, host: &str, step: StepId, mut sample: Usage) -> Option<Usage> {
        self.run_awaiting(host, step)?;
        let factors = self.config.exec_hosts.get(host).map_or(&[][..], |host| &host.usage_scaling);
        for (name, figure) in
            [("cpu", &mut sample.cpu_us), ("mem", &mut sample.mem_kib_seconds), ("io", &mut sample.io_bytes)]
        {
            *figure = Factor::find(factors, name).map_or(*figure, |factor| (*figure as f64 * factor) as u64);
        }
        let run = Arc::make_mut(self.runs.get_mut(&key_of(step))?);
        let known = match run.steps.get_mut(&step.step) {
            Some(known) => &mut known.usage,
            None => &mut run.usage,
        };
        // What a task used before this master started has been charged by the one before.
        let before =
            known.as_deref().copied().unwrap_or(if run.started < self.started { sample } else { Usage::default() });
        let total = known.get_or_insert_default();
        total.advance(&sample);
        let claim = Claim { owner: self.jobs.get(step.attempt.job)?.owner.clone(), demand: run.demand.clone() };
        self.scheduler.charge(&claim, &before, total);
        let total = **total;
        if !self.timers.due.contains_key(&Timer::SaveShareUsage) {
            let delay = Span::from_seconds(if self.config.share_tree.is_some() { 1 } else { 60 });
            self.timers.set(Timer::SaveShareUsage, self.now + delay);
        }
        Some(total)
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

    pub(crate) fn is_rerunnable(&mut self, run: &Run) -> bool {
        let Some(job) = self.jobs.get(run.attempt.job).filter(|job| !job.spec.interactive) else { return false };
        let by_queue = self.scheduler.queue_settings(run.allocation.master()).is_some_and(|queue| queue.rerun);
        run.demand.checkpoint.is_some() || job.spec.rerun.unwrap_or(by_queue)
    }

    /// What an exit means, and whether the queue is to blame.
    fn judge(&mut self, job: &Job, run: &Run, exit: &Exit) -> (Option<Failure>, Fate, bool) {
        let again = if exit.status.is_some() { Restart::Rerun } else { run.restart };
        let is_warned = job.spec.notify || job.spec.dialect.customs().kill_delay.is_some();
        let ended_well = exit.failure.is_none() && exit.status == Some(ExitStatus::Code(0)) && !is_warned;
        let (may_requeue, may_err) = (!self.has_param("FORBID_RESCHEDULE"), !self.has_param("FORBID_APPERROR"));
        let heeds_status = job.spec.dialect.customs().special_statuses && !job.spec.interactive;
        let fate = match (&run.stopping, &exit.failure, exit.status) {
            (Some(Stop::Delete { .. } | Stop::Requeue), ..) if ended_well => Fate::Over,
            (Some(Stop::Delete { by }), ..) => return (Some(Failure::Deleted { by: by.clone() }), Fate::Over, false),
            (Some(Stop::Requeue), ..) => return (Some(Failure::Requeued), Fate::Requeue(Restart::Rerun), false),
            (Some(Stop::Migrate), ..) => {
                let environment = run.demand.checkpoint.as_ref().and_then(|name| self.config.checkpoints.get(name));
                let is_saved = environment.is_some_and(|it| it.migr_command.is_some() || it.restart_command.is_some());
                let restart = if is_saved { Restart::FromCheckpoint } else { Restart::Rerun };
                return (Some(Failure::Migrated), Fate::Requeue(restart), false);
            }
            (None, Some(Failure::File(_) | Failure::Directory(_) | Failure::Program(_) | Failure::User(_)), _) => {
                Fate::Error
            }
            (None, Some(Failure::Host(_)), _) => return (exit.failure.clone(), Fate::Requeue(again), true),
            (None, Some(Failure::Procedure { which, status }), _) => match (status, which) {
                (ExitStatus::Code(99), _) if may_requeue => Fate::Requeue(Restart::Rerun),
                (ExitStatus::Code(100), _) if may_err => Fate::Error,
                (_, Procedure::Prolog | Procedure::PeStart | Procedure::Epilog) => {
                    return (exit.failure.clone(), Fate::Requeue(run.restart), true);
                }
                (_, Procedure::PeStop) => return (exit.failure.clone(), Fate::Over, true),
            },
            (None, Some(Failure::Lost(_)), _) if self.is_rerunnable(run) => Fate::Requeue(Restart::Rerun),
            (None, Some(_), _) => Fate::Over,
            (None, None, Some(ExitStatus::Code(99))) if may_requeue && heeds_status => {
                return (Some(Failure::Requeued), Fate::Requeue(Restart::Rerun), false);
            }
            (None, None, Some(ExitStatus::Code(100))) if may_err && heeds_status => {
                return (Some(Failure::ApplicationError), Fate::Error, false);
            }
            (None, None, Some(ExitStatus::Signal(_))) => return (Some(Failure::Signalled), Fate::Over, false),
            (None, None, _) => Fate::Over,
        };
        (exit.failure.clone(), fate, false)
    }

    fn conclude(&mut self, key: TaskKey, mut exit: Exit) {
        let (id, task) = key;
        let (Some(run), Some(job)) = (self.runs.get(&key).cloned(), self.jobs.get(id).cloned()) else { return };
        let (failure, fate, blames_queue) = self.judge(&job, &run, &exit);
        let is_last = job.spec.interactive || (job.spec.no_error_state && matches!(fate, Fate::Error));
        let fate = if is_last { Fate::Over } else { fate };
        self.runs.remove(&key);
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
        if if record.failure.is_some() {
            job.spec.mail.abort || job.spec.mail.end && record.is_final
        } else {
            job.spec.mail.end
        } {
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

    pub(crate) fn sums_steps(&self, run: &Run) -> bool {
        self.jobs.get(run.attempt.job).is_some_and(|job| job.spec.dialect.customs().free_steps)
            || run.allocation.pe.as_ref().and_then(|pe| self.config.pes.get(pe)).is_some_and(|pe| pe.accounting_summary)
    }

    pub(crate) fn account(
        &mut self,
        job: &Job,
        run: &Run,
        instance: &QueueInstance,
        mut exit: Exit,
        is_final: bool,
    ) -> Arc<Record> {
        let series = exit.series.take();
        let record = self.record(job, run, instance, exit, is_final);
        if record.step.is_main() {
            let lengths = if record.succeeded() { &mut self.figures.successes } else { &mut self.figures.failures };
            lengths.observe((record.ended - record.started).duration());
            self.batch.changes.extend(series.map(|series| Change::Series(record.step.attempt, series)));
        }
        self.change(Change::Account(record.clone()));
        self.chronicle(job.id, &TaskRange::single(run.attempt.task).into(), None, Milestone::Ended(record.clone()));
        record
    }

    pub(crate) fn record(
        &self,
        job: &Job,
        run: &Run,
        instance: &QueueInstance,
        exit: Exit,
        is_final: bool,
    ) -> Arc<Record> {
        let (owner, demand) = (&job.owner, &run.demand);
        Arc::new(Record {
            step: exit.step,
            is_array: job.spec.array.is_some(),
            is_final,
            name: job.spec.name.clone(),
            dialect: job.spec.dialect,
            user: owner.user.clone(),
            group: owner.group.clone(),
            account: job.spec.account.clone(),
            project: demand.project.clone(),
            department: self.config.department(&owner.user, &owner.group),
            priority: job.spec.demand.priority,
            requests: demand.requests().into_owned(),
            requested_queues: demand.hard_queues.clone(),
            shape: demand.shape.clone(),
            submission: job.spec.dialect.customs().chronicled.then(|| (job.submit_host.clone(), demand.clone())),
            reservation: demand
                .reservation
                .map(|id| (id, self.reservations.get(&id).map_or(job.submitted, |known| known.submitted))),
            instance: instance.clone(),
            allocation: run.allocation.clone(),
            submitted: job.submitted,
            started: exit.started,
            ended: exit.ended,
            status: exit.status,
            failure: exit.failure,
            usage: exit.usage,
            rusage: exit.rusage,
        })
    }

    /// Ends waiting tasks on the scheduler's own account. `by` says who and why.
    pub(crate) fn cancel_waiting(&mut self, id: JobId, tasks: &TaskSet, by: String) {
        if !tasks.is_empty() {
            self.log(id, tasks.clone(), None, EventKind::Cancelled(by.clone()));
            self.chronicle(id, tasks, None, Milestone::Cancelled);
            self.drop_waiting(id, tasks, by.into());
        }
    }

    pub(crate) fn drop_waiting(&mut self, id: JobId, tasks: &TaskSet, by: Name) {
        if self.jobs.get(id).is_some_and(|job| job.spec.mail.abort) {
            self.mail(id, Occasion::Dropped(by.clone()));
        }
        if let Some(job) = self.jobs.edit(id) {
            job.waiting = job.waiting.without(tasks);
            job.dropped_by = Some(Box::new(by.clone()));
        }
        self.end_tasks(id, tasks, Some(Failure::Deleted { by }), None);
    }

    /// The tasks are neither waiting nor running any more.
    fn end_tasks(&mut self, id: JobId, tasks: &TaskSet, failure: Option<Failure>, record: Option<Arc<Record>>) {
        let status = record.as_ref().and_then(|record| record.status);
        let Some(job) = self.jobs.edit(id) else { return };
        if let Some(record) = &record {
            let ran = job.ran.get_or_insert_default();
            (ran.queue, ran.cpu_us) = (record.instance.queue.clone(), ran.cpu_us.saturating_add(record.usage.cpu_us));
        }
        if failure.is_some() || status != Some(ExitStatus::Code(0)) {
            match tasks.first().filter(|_| tasks.len() == 1) {
                Some(task) => job.failed.insert(task, job.spec.tasks().step),
                None => job.failed = job.failed.union(tasks),
            }
        }
        for set in
            job.holds.of_kinds(model::job::HoldKinds::ALL).chain([&mut job.blocked]).filter(|set| !set.is_empty())
        {
            *set = set.without(tasks);
        }
        job.errors.retain(|&task, _| !tasks.contains(task));
        job.retries.retain(|&task, _| !tasks.contains(task));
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
