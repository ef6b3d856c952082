//! Altering a job. A running task keeps what it was started with, except in some dialects its run time. The change
//! holds for whatever starts later.

use model::api::{Alteration, Caller, Refusal};
use model::config::Consumable;
use model::exec::{LimitKind, Order, StepCommand};
use model::job::{EventKind, Job, JobSpec, ResourceSpec, Run, StandardResource, Variant};
use model::{Name, NameValue, Span, TaskSet};
use scheduler::Claim;

use crate::admit::{check_payload, pick_tasks};
use crate::{Cluster, invalid};

impl Cluster {
    pub(crate) fn alter(&mut self, caller: &Caller, alteration: Alteration) -> Result<Vec<String>, Refusal> {
        let Alteration { job: id, revision, mut spec, mut payload, tasks, namesakes } = alteration;
        let old = self.jobs.require(id)?.clone();
        self.require_control(caller, &old)?;
        if revision != old.revision {
            return Err(Refusal::Conflict);
        }
        spec.lifecycle = old.spec.lifecycle;
        if let Some(tasks) = tasks {
            if payload.is_some() || (JobSpec { resources: old.spec.resources.clone(), ..spec.clone() }) != old.spec {
                return invalid(format!(
                    "only the resources, the priority and the queue of single tasks of job {id} can be changed"
                ));
            }
            return self.alter_tasks(caller, &old, &tasks, spec).map(|()| Vec::new());
        }
        if let Some(payload) = &payload {
            if !old.owner.is_same_account(&caller.owner) {
                self.require_manager(caller, "change what another user's job runs")?;
            }
            check_payload(payload)?;
        }
        if spec.array != old.spec.array || spec.dialect != old.spec.dialect || spec.interactive != old.spec.interactive
        {
            return invalid(format!("the task range and the kind of job {id} cannot be changed"));
        }
        let has_new_requests =
            (&spec.resources.hard, &spec.resources.soft) != (&old.spec.resources.hard, &old.spec.resources.soft);
        let mut warnings = if has_new_requests { self.request_warnings(&spec.resources) } else { Vec::new() };
        if let Some(payload) = &mut payload {
            warnings.extend(self.config.resolve_host_paths(payload));
        }
        self.admit(caller, &old.owner, &mut spec, Some(&old.spec))?;
        let is_running = self.jobs.running(id) > 0;
        if let Some(name) = self
            .changed_consumable(&old.spec.resources, &spec.resources)
            .filter(|_| is_running && old.waiting.is_empty())
        {
            return invalid(format!("job {id} is running, so its request for the consumable {name} cannot be changed"));
        }
        let run_time = self.run_time_for_running(caller, &old, &spec)?;
        spec.resources = self.jobs.intern(spec.resources);

        let mut changed = differences(&old.spec, &spec);
        changed.extend(payload.is_some().then_some("command or environment".into()));
        let mut job = Job { spec, revision: old.revision + 1, ..Job::clone(&old) };
        if job.spec.dependencies != old.spec.dependencies {
            job.predecessors = self.resolve_dependencies(&job, &namesakes)?.into();
        }
        let lasting = |job: &Job| {
            let requests =
                job.spec.resources.hard.iter().filter(|request| run_time.is_none() || request.name != "h_rt");
            (requests.cloned().collect::<Vec<_>>(), job.spec.resources.totals.clone())
        };
        let starts_differently = is_running && (payload.is_some() || lasting(&job) != lasting(&old));
        self.unlink(&old);
        if let Some(stored) = self.jobs.edit(id) {
            *stored = job;
        }
        self.link(id);
        run_time.into_iter().for_each(|seconds| self.set_run_time(&old, seconds));
        payload.into_iter().for_each(|payload| self.store_payload(id, payload));
        self.log(id, TaskSet::default(), Some(&caller.signature()), EventKind::Altered(changed));
        if starts_differently {
            warnings.push(format!("job {id} is running; the change holds for tasks that start from now on"));
        }
        Ok(warnings)
    }

    /// The new limit for its running tasks. Only an operator gives them more time, which others may be waiting for.
    fn run_time_for_running(&self, caller: &Caller, old: &Job, spec: &JobSpec) -> Result<Option<u64>, Refusal> {
        let (was, is) =
            (old.spec.resources.amount(StandardResource::RunTime), spec.resources.amount(StandardResource::RunTime));
        if was == is || self.jobs.running(old.id) == 0 || !spec.lifecycle.live_time_limit {
            return Ok(None);
        }
        let gains = |run: &Run| run.resources.amount(StandardResource::RunTime).is_some_and(|own| Some(own) < is);
        if !self.runs_of(old.id).any(|run| gains(run)) || self.is_operator(caller) {
            Ok(is)
        } else if old.waiting.is_empty() {
            self.require_operator(caller, "give a running job more time").map(|()| is)
        } else {
            Ok(None)
        }
    }

    fn set_run_time(&mut self, job: &Job, seconds: u64) {
        for run in self.runs_of(job.id).cloned().collect::<Vec<_>>() {
            let (key, mut resources) = ((job.id, run.attempt.task), ResourceSpec::clone(&run.resources));
            resources.set_amount(StandardResource::RunTime, seconds);
            let mut run = Run { resources: self.jobs.intern(resources.into()), ..Run::clone(&run) };
            let Some(queue) = self.scheduler.queue_settings(run.allocation.master()) else { continue };
            let limit = seconds.min(queue.limit(LimitKind::RunTime, true).to_u64());
            run.altered_run_time = Some(limit);
            run.expected = Span::from_seconds(limit.try_into().unwrap_or(i64::MAX)).min(scheduler::UNBOUNDED);
            let claim = Claim::new(job.owner.clone(), run.resources.clone());
            self.scheduler.release(key, None);
            self.scheduler.restore(&claim, &run);
            let order = Order::Signal { step: run.attempt.main_step(), signal: StepCommand::RunTime(limit) };
            self.order(&run.allocation.master().host, order);
            self.edit_run(key, |stored| *stored = run);
        }
    }

    fn alter_tasks(&mut self, caller: &Caller, old: &Job, tasks: &TaskSet, mut spec: JobSpec) -> Result<(), Refusal> {
        let mut waiting = TaskSet::default();
        for range in tasks.ranges() {
            waiting = waiting.union(&pick_tasks(&old.waiting, range)?);
        }
        let Some(first) = waiting.first() else {
            return invalid(format!("none of these tasks of job {} waits", old.id));
        };
        let before = JobSpec { resources: old.resources_of(first).clone(), ..old.spec.clone() };
        self.admit(caller, &old.owner, &mut spec, Some(&before))?;
        let changed = differences(&before, &spec);
        let resources = self.jobs.intern(spec.resources);
        if let Some(job) = self.jobs.edit(old.id) {
            let others = old.variants.iter().map(|it| Variant { tasks: it.tasks.without(&waiting), ..it.clone() });
            let own = Variant { tasks: waiting.clone(), resources };
            job.variants = others.filter(|variant| !variant.tasks.is_empty()).chain([own]).collect();
            job.revision += 1;
        }
        self.log(old.id, waiting, Some(&caller.signature()), EventKind::Altered(changed));
        Ok(())
    }

    fn changed_consumable<'a>(&self, old: &'a ResourceSpec, new: &'a ResourceSpec) -> Option<&'a Name> {
        old.hard.iter().chain(&new.hard).map(|setting| &setting.name).find(|name| {
            let amount = |resources: &ResourceSpec| {
                self.config.complex(name)?.kind.parse_amount(NameValue::find(&resources.hard, name)?).ok()
            };
            self.config.complex(name).is_some_and(|complex| complex.consumable != Consumable::No)
                && amount(old) != amount(new)
        })
    }
}

fn differences(old: &JobSpec, new: &JobSpec) -> Vec<Name> {
    let (was, is) = (&old.resources, &new.resources);
    let parts = [
        ("name", old.name != new.name),
        ("resources", (&was.hard, &was.soft, &was.totals) != (&is.hard, &is.soft, &is.totals)),
        (
            "queues",
            (&was.hard_queues, &was.soft_queues, &was.master_queues)
                != (&is.hard_queues, &is.soft_queues, &is.master_queues),
        ),
        ("slots", (&was.shape, &was.properties, was.whole_hosts) != (&is.shape, &is.properties, is.whole_hosts)),
        ("project", was.project != is.project),
        (
            "priority",
            (was.priority, was.job_share, was.override_tickets, was.deadline)
                != (is.priority, is.job_share, is.override_tickets, is.deadline),
        ),
        ("reservation", (was.reserve, was.reservation) != (is.reserve, is.reservation)),
        ("checkpointing", (&was.checkpoint, old.checkpoint_when) != (&is.checkpoint, new.checkpoint_when)),
        ("running tasks", old.max_running != new.max_running),
        ("start time", old.start_after != new.start_after),
        ("dependencies", old.dependencies != new.dependencies),
        ("account", old.account != new.account),
        ("context", old.context != new.context),
        ("mail", old.mail != new.mail),
        ("rerun", old.rerun != new.rerun),
        ("notify", old.notify != new.notify),
    ];
    parts.into_iter().filter(|(_, differs)| *differs).map(|(name, _)| name.into()).collect()
}
