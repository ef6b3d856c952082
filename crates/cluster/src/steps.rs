//! Tight integration: processes that a parallel job starts on its hosts through the scheduler.

use std::sync::Arc;

use model::accounting::{ExitStatus, Failure, LimitExceeded};
use model::api::{Caller, Notice, Refusal, StepOrder};
use model::exec::{Exit, Order, StepCommand};
use model::job::{EndedStep, Job, Run, Step};
use model::{JobId, Name, StepId};
use scheduler::TaskKey;

use crate::admit::check_payload;
use crate::finish::key_of;
use crate::{ClientId, Cluster, invalid};

/// An outage hides the ends of at most one step a slot. So many more may end before their clients have asked again.
const SPARE_ENDINGS: usize = 128;

fn started_by(run: &Run, token: u64) -> Option<StepId> {
    let live = run.steps.iter().map(|(&number, step)| (number, step.token));
    let mut all = live.chain(run.ended_steps.iter().map(|ended| (ended.number, ended.token)));
    all.find(|&(_, its)| its == Some(token)).map(|(step, _)| StepId { attempt: run.attempt, step })
}

fn remembers_all_after(run: &Run, number: u32) -> bool {
    let known = run.steps.keys().chain(run.ended_steps.iter().map(|ended| &ended.number));
    known.filter(|&&known| known > number).count() as u32 >= run.steps_started.saturating_sub(number)
}

/// Each step of a run that has not exited, with its host.
pub(crate) fn live_steps(run: &Run) -> Vec<(Name, StepId)> {
    let main = run.exit.is_none().then(|| (run.allocation.master().host.clone(), run.attempt.main_step()));
    let others =
        run.steps.iter().map(|(&step, known)| (known.instance.host.clone(), StepId { attempt: run.attempt, step }));
    main.into_iter().chain(others).collect()
}

/// Takes note of what a step that has just been taken out of `run.steps` needed, and of the limit that it was killed for.
fn note_finished_step(run: &mut Run, host: &Name, exit: &Exit) {
    // What the others on its host hold is reported late, so they are taken to be like it.
    let together = 1 + run.steps.values().filter(|step| step.instance.host == *host).count() as u64;
    let per_slot = exit.usage.peak_bytes().saturating_mul(together) / u64::from(run.allocation.slots_on(host).max(1));
    run.finished_steps_bytes_per_slot = run.finished_steps_bytes_per_slot.max(per_slot);
    if let Some(Failure::Limit(exceeded)) = &exit.failure
        && run.step_limit_exceeded.is_none()
    {
        let source = format!("{}, in step {} on {host}", exceeded.source, exit.step.step).into();
        run.step_limit_exceeded = Some(Box::new(LimitExceeded { source, ..LimitExceeded::clone(exceeded) }));
    }
}

/// A task ends by the limit that one of its steps was killed for, however its script went on.
pub(crate) fn take_over_step_limit(run: &Run, exit: &mut Exit) {
    const SIGKILL: i32 = 9;
    let Some(exceeded) = &run.step_limit_exceeded else { return };
    if exit.failure.is_some() {
        return;
    }
    exit.failure = Some(Failure::Limit(exceeded.clone()));
    if exit.status == Some(ExitStatus::Code(0)) {
        exit.status = Some(ExitStatus::Signal(SIGKILL));
    }
}

impl Cluster {
    pub(crate) fn start_step(
        &mut self,
        client: ClientId,
        caller: &Caller,
        StepOrder { job: id, task, host, payload, token, repeated_since }: StepOrder,
    ) -> Result<StepId, Refusal> {
        let job = self.own_job(caller, id)?;
        let key = (id, task.unwrap_or(job.spec.tasks().first));
        let Some(run) = self.runs.get(&key).filter(|run| run.stopping.is_none() && run.exit.is_none()).cloned() else {
            return invalid(format!("job {id} is not running"));
        };
        if run.allocation.slots_on(&caller.host) == 0 {
            self.require_submit_host(caller)?;
        }
        if let Some(step) = token.and_then(|token| started_by(&run, token)) {
            self.watch_step(client, step);
            return Ok(step);
        } else if repeated_since.is_some_and(|since| !remembers_all_after(&run, since)) {
            return invalid(format!("it is no longer known whether job {id} had started this process"));
        }
        let pe = run.allocation.pe.as_ref().and_then(|pe| self.config.pes.get(pe)).filter(|pe| pe.control_slaves);
        if pe.is_none() && !job.spec.lifecycle.steps_without_pe {
            return invalid(format!("job {id} does not run in a parallel environment with control_slaves TRUE"));
        }
        check_payload(&payload)?;
        let has_room = |(at, part): &(usize, &model::job::Part)| {
            let taken = run.steps.values().filter(|step| step.instance == part.instance).count() as u32;
            part.instance.host == host
                && taken + u32::from(*at == 0 && pe.is_some_and(|pe| pe.job_is_first_task)) < part.slots
        };
        let Some(instance) =
            run.allocation.parts.iter().enumerate().find(has_room).map(|(_, part)| part.instance.clone())
        else {
            return match run.allocation.slots_on(&host) {
                0 => invalid(format!("job {id} has no slots on {host}")),
                slots => invalid(format!("all {slots} slots of job {id} on {host} are in use")),
            };
        };
        let step = StepId { attempt: run.attempt, step: run.steps_started + 1 };
        let Some(launch) = self.launch(&run, step, &instance).filter(|_| self.is_connected(&host)) else {
            return Err(Refusal::Unavailable(format!("the execd on {host} is not connected to it")));
        };
        let started = self.now;
        self.edit_run(key, |run| {
            run.steps_started = step.step;
            run.steps.insert(step.step, Step { instance, started, usage: None, token });
        });
        self.order(&host, Order::Start { launch, payload });
        self.watchers.add_step(client, step);
        Ok(step)
    }

    fn own_job(&self, caller: &Caller, id: JobId) -> Result<&Arc<Job>, Refusal> {
        let (job, user) = (self.jobs.require(id)?, &caller.owner.user);
        if !job.owner.is_same_account(&caller.owner) {
            let owner = job.owner.name_for(&caller.owner);
            return Err(Refusal::Denied(format!("denied: job {id} belongs to {owner}, not to {user}")));
        }
        Ok(job)
    }

    pub(crate) fn watch_steps(&mut self, client: ClientId, caller: &Caller, steps: &[StepId]) -> Result<(), Refusal> {
        for &step in steps {
            self.own_job(caller, step.attempt.job)?;
            if self.runs.get(&key_of(step)).is_some_and(|run| run.allocation.slots_on(&caller.host) == 0) {
                self.require_trusted_host(caller)?;
            }
            self.watch_step(client, step);
        }
        Ok(())
    }

    fn watch_step(&mut self, client: ClientId, step: StepId) {
        self.watchers.add_step(client, step);
        let run = self.runs.get(&key_of(step)).filter(|run| run.attempt == step.attempt);
        if run.is_none_or(|run| !run.steps.contains_key(&step.step)) {
            let ended = run.and_then(|run| run.ended_steps.iter().find(|ended| ended.number == step.step));
            let unknown = || (None, Some(Failure::Lost("how it ended is no longer known".into())));
            let (status, failure) = ended.map_or_else(unknown, |ended| ended.ending.clone());
            self.notify_step(step, Notice::StepEnded { step, status, failure });
        }
    }

    pub(crate) fn step_exited(&mut self, exit: Exit) {
        let key = key_of(exit.step);
        let step = self.edit_run(key, |run| {
            let total = run.finished_steps_usage.get_or_insert_default();
            **total = total.plus(&model::accounting::Usage { vmem_bytes: 0, rss_bytes: 0, ..exit.usage });
            let (number, kept) = (exit.step.step, run.allocation.slots() as usize + SPARE_ENDINGS);
            let step = run.steps.remove(&number)?;
            note_finished_step(run, &step.instance.host, &exit);
            let ended = &mut *run.ended_steps;
            ended.push(EndedStep { number, token: step.token, ending: (exit.status, exit.failure.clone()) });
            ended.drain(..ended.len().saturating_sub(kept));
            Some(step)
        });
        let (Some(Some(step)), Some(run), Some(job)) =
            (step, self.runs.get(&key).cloned(), self.jobs.get(key.0).cloned())
        else {
            return;
        };
        self.notify_step(
            exit.step,
            Notice::StepEnded { step: exit.step, status: exit.status, failure: exit.failure.clone() },
        );
        let is_ending = run.exit.is_some() || run.stopping.is_some();
        if matches!(exit.failure, Some(Failure::Limit(_))) && !is_ending {
            self.signal(key, StepCommand::Kill);
        }
        if !self.sums_steps(&run) {
            self.account(&job, &run, &step.instance, exit, false);
        }
    }

    /// Stops waiting for a run's steps: all of them, or those on hosts that are out of reach.
    pub(crate) fn abandon_steps(&mut self, key: TaskKey, all: bool) {
        let Some(run) = self.runs.get(&key).cloned() else { return };
        for (&number, step) in &run.steps {
            if all || !self.is_connected(&step.instance.host) {
                let failure = Failure::Lost(format!("its job ended without word from {}", step.instance.host));
                let exit = Exit::failed(StepId { attempt: run.attempt, step: number }, step.started, self.now, failure);
                self.step_exited(Exit { usage: step.usage.as_deref().copied().unwrap_or_default(), ..exit });
            }
        }
    }

    /// Sends a signal to every step of a run. Only its script is migrated; the others end with it.
    pub(crate) fn signal(&mut self, key: TaskKey, signal: StepCommand) {
        for (host, step) in self.runs.get(&key).map_or(Vec::new(), |run| live_steps(run)) {
            if step.is_main() || signal != StepCommand::Migrate {
                self.order(&host, Order::Signal { step, signal });
            }
        }
    }
}
