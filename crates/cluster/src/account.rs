//! An attempt's usage as its hosts report it, and its accounting record.

use crate::finish::key_of;
use crate::limits::Share;
use crate::{Cluster, Timer};
use model::accounting::{Record, Usage};
use model::change::Change;
use model::config::Factor;
use model::exec::{Exit, HostLimit, LimitKind};
use model::job::{AccountingEvent, Allocation, Job, Run};
use model::{QueueInstance, Span, StepId, TaskRange};
use scheduler::{Claim, TaskKey};
use std::collections::BTreeMap;
use std::sync::Arc;

impl Cluster {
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
        let claim = Claim::new(self.jobs.get(step.attempt.job)?.owner.clone(), run.resources.clone());
        self.scheduler.charge(&claim, &before, total);
        let total = **total;
        if !self.timers.due.contains_key(&Timer::SaveShareUsage) {
            let delay = Span::from_seconds(if self.config.share_tree.is_some() { 1 } else { 60 });
            self.timers.set(Timer::SaveShareUsage, self.now + delay);
        }
        Some(total)
    }

    /// The limits that a task's owner cannot read off its request or its ending: those that were multiplied by its
    /// slots, and those that only make an allocation fail.
    pub(crate) fn limits_to_show(&mut self, (id, task): TaskKey, allocation: &Allocation) -> Vec<HostLimit> {
        let mut shown = Vec::new();
        let Some(job) = self.jobs.get(id) else { return shown };
        let all_slots = allocation.slots();
        let mut slots_by_host: BTreeMap<&str, u32> = BTreeMap::new();
        for part in &allocation.parts {
            *slots_by_host.entry(&part.instance.host).or_default() += part.slots;
        }
        for part in &allocation.parts {
            let Some(slots) = slots_by_host.remove(part.instance.host.as_str()) else { continue };
            let Some(queue) = self.scheduler.queue_settings(&part.instance) else { continue };
            let share = Share { queue: &part.instance.queue, slots, all_slots };
            for limit in share.limits(&self.config, queue, job, job.resources_of(task)) {
                let is_multiplied = all_slots > 1 && limit.on.is_per_slot();
                let leaves_no_trace = matches!(limit.on, LimitKind::Vmem | LimitKind::Data | LimitKind::Stack);
                let entry = HostLimit { slots, limit };
                if (is_multiplied || leaves_no_trace) && !shown.contains(&entry) {
                    shown.push(entry);
                }
            }
        }
        shown
    }

    pub(crate) fn sums_steps(&self, run: &Run) -> bool {
        self.jobs.get(run.attempt.job).is_some_and(|job| job.spec.lifecycle.steps_without_pe)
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
        self.chronicle(
            job.id,
            &TaskRange::single(run.attempt.task).into(),
            None,
            AccountingEvent::Ended(record.clone()),
        );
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
        let (owner, resources) = (&job.owner, &run.resources);
        Arc::new(Record {
            step: exit.step,
            is_array: job.spec.array.is_some(),
            is_final,
            name: job.spec.name.clone(),
            dialect: job.spec.dialect,
            user: owner.user.clone(),
            group: exit.group.unwrap_or_else(|| owner.group.clone()),
            account: job.spec.account.clone(),
            project: resources.project.clone(),
            department: self.config.department(&owner.user, &owner.group),
            priority: job.spec.resources.priority,
            requests: resources.requests().into_owned(),
            requested_queues: resources.hard_queues.clone(),
            shape: resources.shape.clone(),
            submission: job.spec.lifecycle.accounting_events.then(|| (job.submit_host.clone(), resources.clone())),
            reservation: resources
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
            original: None,
            limits: run.limits.cloned(),
            warning: exit.warning,
            all_steps: if exit.step.is_main() { run.all_steps().map(Box::new) } else { None },
        })
    }
}
