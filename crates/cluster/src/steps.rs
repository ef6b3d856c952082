//! Tight integration: processes that a parallel job starts on its hosts through the scheduler.

use std::sync::Arc;

use model::accounting::Failure;
use model::api::{Caller, Notice, Refusal};
use model::exec::{Exit, Order, Signal};
use model::job::{Payload, Run, Step};
use model::{JobId, Name, StepId, TaskId};
use scheduler::TaskKey;

use crate::admit::check_payload;
use crate::finish::key_of;
use crate::{ClientId, Cluster, invalid};

/// Each step of a run that has not exited, with its host.
pub(crate) fn live_steps(run: &Run) -> Vec<(Name, StepId)> {
    let main = run.exit.is_none().then(|| (run.allocation.master().host.clone(), run.attempt.main_step()));
    let others =
        run.steps.iter().map(|(&step, known)| (known.instance.host.clone(), StepId { attempt: run.attempt, step }));
    main.into_iter().chain(others).collect()
}

impl Cluster {
    pub(crate) fn start_step(
        &mut self,
        client: ClientId,
        caller: &Caller,
        (id, task): (JobId, Option<TaskId>),
        host: &Name,
        payload: Arc<Payload>,
    ) -> Result<StepId, Refusal> {
        let job = self.jobs.require(id)?;
        if job.owner.user != caller.owner.user {
            return Err(Refusal::Denied(format!(
                "denied: job {id} belongs to {}, not to {}",
                job.owner.user, caller.owner.user
            )));
        }
        let key = (id, task.unwrap_or(job.spec.tasks().first));
        let Some(run) = self.runs.get(&key).filter(|run| run.stopping.is_none() && run.exit.is_none()).cloned() else {
            return invalid(format!("job {id} is not running"));
        };
        if run.allocation.slots_on(&caller.host) == 0 {
            self.require_submit_host(caller)?;
        }
        let pe = run.allocation.pe.as_ref().and_then(|pe| self.config.pes.get(pe)).filter(|pe| pe.control_slaves);
        if pe.is_none() && !job.spec.dialect.customs().free_steps {
            return invalid(format!("job {id} does not run in a parallel environment with control_slaves TRUE"));
        }
        check_payload(&payload)?;
        let has_room = |(at, part): &(usize, &model::job::Part)| {
            let taken = run.steps.values().filter(|step| step.instance == part.instance).count() as u32;
            part.instance.host == *host
                && taken + u32::from(*at == 0 && pe.is_some_and(|pe| pe.job_is_first_task)) < part.slots
        };
        let Some(instance) =
            run.allocation.parts.iter().enumerate().find(has_room).map(|(_, part)| part.instance.clone())
        else {
            return match run.allocation.slots_on(host) {
                0 => invalid(format!("job {id} has no slots on {host}")),
                slots => invalid(format!("all {slots} slots of job {id} on {host} are in use")),
            };
        };
        let step = StepId { attempt: run.attempt, step: run.steps_started + 1 };
        let Some(launch) = self.launch(&run, step, &instance).filter(|_| self.is_connected(host)) else {
            return invalid(format!("the execd on {host} is not connected"));
        };
        let started = self.now;
        self.edit_run(key, |run| {
            run.steps_started = step.step;
            run.steps.insert(step.step, Step { instance, started, usage: None });
        });
        self.order(host, Order::Start { launch, payload });
        self.watchers.add_step(client, step);
        Ok(step)
    }

    pub(crate) fn step_exited(&mut self, exit: Exit) {
        let key = key_of(exit.step);
        let step = self.edit_run(key, |run| {
            let total = run.finished_steps_usage.get_or_insert_default();
            **total = total.plus(&model::accounting::Usage { vmem_bytes: 0, rss_bytes: 0, ..exit.usage });
            run.steps.remove(&exit.step.step)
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
    pub(crate) fn signal(&mut self, key: TaskKey, signal: Signal) {
        for (host, step) in self.runs.get(&key).map_or(Vec::new(), |run| live_steps(run)) {
            if step.is_main() || signal != Signal::Migrate {
                self.order(&host, Order::Signal { step, signal });
            }
        }
    }
}
