//! Deleting, holding, suspending and requeueing jobs.

use std::sync::Arc;

use model::accounting::Failure;
use model::api::{Caller, JobAction, JobOutcome, Refusal, Selection};
use model::config::parameters::ENABLE_FORCED_QDEL;
use model::exec::StepCommand;
use model::job::{AccountingEvent, EventKind, HoldKinds, Run, Stop};
use model::{JobId, Name, TaskId, TaskRange, TaskSet};
use scheduler::TaskKey;

use crate::admit::pick_tasks;
use crate::{Cluster, invalid};

/// The tasks of one job that an action is aimed at.
struct Target {
    job: JobId,
    waiting: TaskSet,
    running: TaskSet,
    /// The request named tasks, so the outcome does too.
    by_task: bool,
    is_array: bool,
}

impl Target {
    fn all(&self) -> TaskSet {
        self.waiting.union(&self.running)
    }

    fn keys(&self) -> impl Iterator<Item = TaskKey> + '_ {
        self.running.iter().map(|task| (self.job, task))
    }

    /// `is_of_tasks` names an array's changed tasks even if the request did not.
    fn outcome(&self, changed: TaskSet, is_of_tasks: bool) -> JobOutcome {
        if changed.is_empty() {
            JobOutcome::Unchanged { job: self.job, tasks: self.by_task.then(|| self.all()) }
        } else {
            JobOutcome::Done { job: self.job, tasks: (self.by_task || is_of_tasks && self.is_array).then_some(changed) }
        }
    }
}

impl Cluster {
    pub(crate) fn control_jobs(
        &mut self,
        caller: &Caller,
        selection: &Selection,
        action: JobAction,
    ) -> Result<Vec<JobOutcome>, Refusal> {
        let selected = self.select(selection, &caller.owner.user);
        match action {
            JobAction::Hold(kinds) => self.check_hold_rights(caller, kinds)?,
            // Releasing a hold that is not set takes no right.
            JobAction::Release(kinds) => {
                let jobs = || selected.iter().flatten().filter_map(|&(id, _)| self.jobs.get(id));
                let operator = kinds.operator && jobs().any(|job| !job.holds.operator.is_empty());
                let system = kinds.system && jobs().any(|job| !job.holds.system.is_empty());
                self.check_hold_rights(caller, HoldKinds { operator, system, ..kinds })?
            }
            JobAction::Delete { force: true } if !ENABLE_FORCED_QDEL.is_on(&self.config.global.qmaster_params) => {
                self.require_manager(caller, "force a deletion")?
            }
            JobAction::Requeue { force: true } => self.require_manager(caller, "force a job to run again")?,
            _ => {}
        }
        let by = caller.signature();
        let mut outcomes = Vec::new();
        for selected in selected {
            let target = selected.and_then(|(job, tasks)| {
                self.require_control(caller, self.jobs.require(job)?)?;
                self.target(job, tasks)
            });
            if let Err(refusal) = target.and_then(|target| self.act(&target, action, &by, &mut outcomes)) {
                outcomes.push(JobOutcome::Refused(refusal));
            }
        }
        Ok(outcomes)
    }

    pub(crate) fn check_hold_rights(&self, caller: &Caller, kinds: HoldKinds) -> Result<(), Refusal> {
        match kinds {
            HoldKinds { system: true, .. } => self.require_manager(caller, "set or release a system hold"),
            HoldKinds { operator: true, .. } => self.require_operator(caller, "set or release an operator hold"),
            _ => Ok(()),
        }
    }

    fn target(&self, id: JobId, tasks: Option<TaskRange>) -> Result<Target, Refusal> {
        let job = self.jobs.require(id)?;
        let (is_array, range) =
            (job.spec.array.is_some(), tasks.unwrap_or(TaskRange { first: 0, last: TaskId::MAX, step: 1 }));
        let mut running = TaskSet::default();
        let tasks_running = self.runs_of(id).map(|run| run.attempt.task).filter(|&task| range.contains(task));
        tasks_running.for_each(|task| running.insert(task, job.spec.tasks().step));
        let target = Target {
            job: id,
            waiting: pick_tasks(&job.waiting, range)?,
            running,
            by_task: is_array && tasks.is_some(),
            is_array,
        };
        match tasks {
            _ if !target.waiting.is_empty() || !target.running.is_empty() => Ok(target),
            Some(tasks) => Err(Refusal::NoSuchTasks { job: id, tasks }),
            None => Err(Refusal::NoSuchJob(model::api::JobKey::Id(id))),
        }
    }

    fn act(
        &mut self,
        target: &Target,
        action: JobAction,
        by: &Name,
        outcomes: &mut Vec<JobOutcome>,
    ) -> Result<(), Refusal> {
        let id = target.job;
        let (changed, event) = match action {
            JobAction::Delete { force } => {
                self.delete(target, force, by, outcomes);
                return Ok(());
            }
            JobAction::Hold(kinds) => (self.edit_holds(target, kinds, TaskSet::union), Some(EventKind::Held(kinds))),
            JobAction::Release(kinds) => {
                (self.edit_holds(target, kinds, TaskSet::without), Some(EventKind::Released(kinds)))
            }
            JobAction::Suspend | JobAction::Resume => {
                let changed = target.keys().filter(|&key| {
                    self.set_suspension(key, Some(by), |state| state.job = action == JobAction::Suspend)
                });
                (changed.map(|(_, task)| task).collect(), None)
            }
            JobAction::Requeue { force } => {
                let requeued = target.keys().map(|key| Ok(self.requeue(key, force, by)?.then_some(key.1)));
                (requeued.collect::<Result<Vec<_>, Refusal>>()?.into_iter().flatten().collect(), None)
            }
            JobAction::Signal(number) => (self.signal_tasks(target, StepCommand::Raise(number)), None),
            JobAction::KillDelay(seconds) => (self.signal_tasks(target, StepCommand::KillDelay(seconds)), None),
            JobAction::ClearError => {
                let cleared: TaskSet = self
                    .jobs
                    .require(id)?
                    .errors
                    .keys()
                    .copied()
                    .filter(|&task| target.waiting.contains(task))
                    .collect();
                if let Some(job) = self.jobs.edit_if(id, !cleared.is_empty()) {
                    job.errors.retain(|&task, _| !cleared.contains(task));
                }
                (cleared, Some(EventKind::ErrorCleared))
            }
        };
        if let Some(event) = event.filter(|_| !changed.is_empty()) {
            self.log(id, changed.clone(), Some(by), event);
        }
        let is_of_tasks = matches!(action, JobAction::Suspend | JobAction::Resume | JobAction::ClearError);
        outcomes.push(target.outcome(changed, is_of_tasks));
        Ok(())
    }

    /// Returns the tasks whose hosts could be told.
    fn signal_tasks(&mut self, target: &Target, signal: StepCommand) -> TaskSet {
        let is_in_reach =
            |key: &TaskKey| self.runs.get(key).is_some_and(|run| self.is_connected(&run.allocation.master().host));
        let keys: Vec<TaskKey> = target.keys().filter(is_in_reach).collect();
        keys.iter().for_each(|&key| self.signal(key, signal));
        keys.into_iter().map(|(_, task)| task).collect()
    }

    /// Returns the tasks that it was aimed at, or none if nothing changed.
    fn edit_holds(&mut self, target: &Target, kinds: HoldKinds, change: fn(&TaskSet, &TaskSet) -> TaskSet) -> TaskSet {
        let (tasks, old) = (target.all(), self.jobs.get(target.job).map(|job| job.holds.cloned()).unwrap_or_default());
        let mut holds = old.clone();
        holds.of_kinds(kinds).for_each(|held| *held = change(held, &tasks));
        if kinds.user {
            holds.restore = holds.restore.without(&tasks);
        }
        let Some(job) = self.jobs.edit_if(target.job, holds != old) else { return TaskSet::default() };
        job.holds = holds.into();
        tasks
    }

    fn delete(&mut self, target: &Target, force: bool, by: &Name, outcomes: &mut Vec<JobOutcome>) {
        let id = target.job;
        self.log(id, target.all(), Some(by), EventKind::Deleted);
        self.chronicle(id, &target.all(), Some(by), AccountingEvent::Deleted);
        let (mut stopping, mut gone) = (TaskSet::default(), target.waiting.clone());
        for key in target.keys() {
            // An earlier deletion may hang, in an epilog for one.
            let is_stuck = |run: &Arc<Run>| {
                matches!(run.stopping, Some(Stop::Delete { .. })) || !self.is_connected(&run.allocation.master().host)
            };
            self.delete_run(key, by, force && self.runs.get(&key).is_some_and(is_stuck));
            if self.runs.contains_key(&key) { &mut stopping } else { &mut gone }.insert(key.1, 1);
        }
        if !target.waiting.is_empty() {
            self.drop_waiting(id, &target.waiting, by.clone());
        }
        let names_tasks = target.by_task || !stopping.is_empty();
        if !stopping.is_empty() {
            outcomes.push(JobOutcome::Stopping { job: id, tasks: target.is_array.then_some(stopping) });
        }
        if !gone.is_empty() {
            outcomes.push(JobOutcome::Done { job: id, tasks: names_tasks.then_some(gone) });
        }
    }

    pub(crate) fn delete_run(&mut self, key: TaskKey, by: &Name, without_waiting: bool) {
        self.edit_run(key, |run| run.stopping = Some(Stop::Delete { by: by.clone() }));
        if without_waiting {
            self.abandon(key, Failure::Deleted { by: by.clone() });
        } else {
            self.signal(key, StepCommand::Kill);
        }
    }

    /// Returns false if the task is already being stopped.
    pub(crate) fn requeue(&mut self, key: TaskKey, force: bool, by: &Name) -> Result<bool, Refusal> {
        let Some(run) = self.runs.get(&key).filter(|run| run.stopping.is_none()).cloned() else { return Ok(false) };
        if self.jobs.require(key.0)?.spec.interactive {
            return invalid(format!("job {} is interactive, and cannot run again", key.0));
        } else if !force && !self.is_rerunnable(&run) {
            return invalid(format!("job {} is not rerunnable; submit it with -r y, or have a manager use -f", key.0));
        }
        self.edit_run(key, |run| run.stopping = Some(Stop::Requeue));
        self.log(key.0, TaskRange::single(key.1).into(), Some(by), EventKind::Requeued("on request".into()));
        if force && !self.is_connected(&run.allocation.master().host) {
            self.abandon(key, Failure::Requeued);
        } else {
            self.signal(key, StepCommand::Kill);
        }
        Ok(true)
    }
}
