//! Taking a job into the queue that it names: routing, defaults, bounds and access lists.
//!
//! A job that names no single queue is kept here from the queues that are full or closed to its submit host. The
//! scheduler keeps it out of each other queue that would not have taken it.

use std::borrow::Cow;
use std::sync::Arc;

use model::api::{Caller, Refusal};
use model::config::{Admission, AdmissionError, WHOLE_CLUSTER};
use model::job::{Job, JobSpec, Owner, Payload, ResourceSpec, StandardResource, Variable};
use model::{Name, NameValue};
use scheduler::QueuePattern;

use crate::{Cluster, invalid};

fn refusal(intake: &Admission, barrier: AdmissionError) -> Refusal {
    Refusal::Admission { intake: intake.intake_name.clone(), barrier }
}

fn is_listed(resources: &ResourceSpec, queue: &str) -> bool {
    match resources.queue() {
        Some(only) => only == queue,
        None if resources.hard_queues.is_empty() => true,
        None => resources.hard_queues.iter().any(|text| QueuePattern::new(text).matches_queue(queue)),
    }
}

/// A waiting task counts in each queue that it may start in.
fn waits_in(intake: &Admission, owner: &Owner, resources: &ResourceSpec) -> bool {
    is_listed(resources, &intake.intake_name)
        && (resources.queue().is_some() || intake.admits(owner, resources, false).is_ok())
}

/// Who brings a job in.
struct Entrant<'a> {
    owner: &'a Owner,
    host: &'a Name,
    tasks: u64,
    /// What it asked for until now, if it is being altered.
    before: Option<&'a ResourceSpec>,
    /// The routing queues that it has been through. None is tried twice.
    passed: Vec<&'a Name>,
}

impl Cluster {
    pub(crate) fn take_in(
        &self,
        caller: &Caller,
        owner: &Owner,
        spec: &mut JobSpec,
        before: Option<&JobSpec>,
    ) -> Result<(), Refusal> {
        if self.config.intakes.is_empty() {
            return Ok(());
        }
        let cluster = self.config.intakes.get(WHOLE_CLUSTER);
        let lifecycle = spec.lifecycle;
        let before = before.map(|before| &*before.resources);
        let mut entrant = Entrant { owner, host: &caller.host, tasks: 1, before, passed: Vec::new() };
        let resources = spec.resources_mut();
        for request in &mut resources.hard {
            self.config.use_full_name(&mut request.name);
        }
        // A default for one way to ask for memory must not undo what the job asks in the other.
        let overruled = StandardResource::MEMORIES.map(|(total, each)| {
            let is_inherited = !lifecycle.per_process_limits
                && before.is_some_and(|before| before.amount(total) == resources.amount(total));
            match (resources.amount(total).filter(|_| !is_inherited), resources.amount(each)) {
                // What bounds each process alone leaves the sum to its default.
                (None, Some(_)) if lifecycle.per_process_limits && total == StandardResource::Vmem => None,
                (None, Some(_)) => Some(total),
                (Some(_), None) => Some(each),
                _ => None,
            }
        });
        if resources.hard_queues.is_empty() && lifecycle.default_queue {
            resources.hard_queues.extend(cluster.and_then(|cluster| cluster.destinations.first().cloned()));
        }
        if before.is_none_or(|before| before.hard_queues != resources.hard_queues) {
            self.narrow(resources, &entrant)?;
        }
        match resources.queue().and_then(|queue| self.config.intakes.get(queue)) {
            Some(intake) if before.is_some_and(|before| before.queue() == resources.queue()) => {
                intake.bounds(resources).map_err(|barrier| refusal(intake, barrier))?
            }
            Some(intake) => *resources = self.enter(intake, resources, cluster, &mut entrant)?,
            None => {}
        }
        if let Some(cluster) = cluster {
            cluster.fill_in(resources);
        }
        overruled.into_iter().flatten().for_each(|standard| resources.clear_amount(standard));
        let [left, own] = [before, Some(resources)].map(|resources| self.config.intakes.get(resources?.queue()?));
        resources
            .hard
            .retain(|request| left.is_none_or(|left| NameValue::find(&left.requests, &request.name).is_none()));
        own.iter().flat_map(|own| &own.requests).for_each(|request| resources.request(&request.name, &request.value));
        // A default that has now been overruled may have hidden what the job asks for.
        if let Some(own) = own {
            own.bounds(resources).map_err(|barrier| refusal(own, barrier))?;
        }
        let Some(cluster) = cluster else { return Ok(()) };
        // A queue's own bound stands in for the cluster's.
        let is_replaced = |bound: &NameValue| own.is_some_and(|own| NameValue::find(&own.most, &bound.name).is_some());
        let mut cluster = Cow::Borrowed(cluster);
        if cluster.most.iter().any(is_replaced) {
            cluster.to_mut().most.retain(|bound| !is_replaced(bound));
        }
        cluster.admits(owner, resources, false).map_err(|barrier| refusal(&cluster, barrier))
    }

    /// Adds to a job's origin the queue that it is sent to, before any routing.
    pub(crate) fn note_first_queue(&self, spec: &JobSpec, payload: &mut Arc<Payload>) {
        let default = || self.config.intakes.get(WHOLE_CLUSTER)?.destinations.first();
        let first = spec.resources.hard_queues.first().or_else(default);
        if let Some(queue) = first.filter(|_| spec.lifecycle.default_queue) {
            Arc::make_mut(payload).environment.origin.push(Variable::new("QUEUE", queue.as_str()));
        }
    }

    /// Leaves a job that may run in several queues only those whose doors are open to it.
    fn narrow(&self, resources: &mut ResourceSpec, entrant: &Entrant) -> Result<(), Refusal> {
        if resources.queue().is_some() {
            return Ok(());
        }
        let (mut open, mut last_refusal) = (Vec::new(), None);
        for queue in self.config.queues.keys().filter(|queue| is_listed(resources, queue)) {
            match self.config.intakes.get(queue).map_or(Ok(()), |intake| self.check_door(intake, entrant)) {
                Ok(()) => open.push(queue),
                Err(refused) => last_refusal = Some(refused),
            }
        }
        let Some(refused) = last_refusal else { return Ok(()) };
        let takes = |queue: &&Name| {
            self.config.intakes.get(*queue).is_none_or(|intake| intake.admits(entrant.owner, resources, false).is_ok())
        };
        if !open.iter().any(takes) {
            return Err(refused);
        }
        let patterns = if resources.hard_queues.is_empty() { vec!["*".into()] } else { resources.hard_queues.clone() };
        let spelled_out = patterns.iter().flat_map(|text| {
            let (pattern, hosts) = (QueuePattern::new(text), text.find('@').map_or("", |at| &text[at..]));
            open.iter().filter(move |queue| pattern.matches_queue(queue)).map(move |queue| format!("{queue}{hosts}"))
        });
        resources.hard_queues = spelled_out.map(Name::from).collect();
        Ok(())
    }

    /// The checks that the scheduler cannot make later.
    fn check_door(&self, intake: &Admission, entrant: &Entrant) -> Result<(), Refusal> {
        let is_its_host = |entry: &Name| self.config.full_names.matches(entry, entrant.host);
        if !intake.submit_hosts.is_empty() && !intake.submit_hosts.iter().any(is_its_host) {
            return Err(refusal(intake, AdmissionError::SubmitHost(entrant.host.clone())));
        }
        let is_counted = entrant.before.is_some_and(|before| waits_in(intake, entrant.owner, before));
        if is_counted { Ok(()) } else { self.check_room(intake, entrant.owner, entrant.tasks) }
    }

    /// The demand as the queue in which it ends up leaves it.
    fn enter<'a>(
        &'a self,
        intake: &'a Admission,
        resources: &ResourceSpec,
        cluster: Option<&Admission>,
        entrant: &mut Entrant<'a>,
    ) -> Result<ResourceSpec, Refusal> {
        let mut resources = resources.clone();
        intake.fill_in(&mut resources);
        cluster.into_iter().filter(|_| !intake.routes).for_each(|cluster| cluster.fill_in(&mut resources));
        intake
            .admits(entrant.owner, &resources, !entrant.passed.is_empty())
            .map_err(|barrier| refusal(intake, barrier))?;
        self.check_door(intake, entrant)?;
        if !intake.routes {
            return Ok(resources);
        }
        entrant.passed.push(&intake.intake_name);
        let mut last_refusal = refusal(intake, AdmissionError::NoRoute);
        for destination in &intake.destinations {
            resources.hard_queues = vec![destination.clone()];
            match self.config.intakes.get(destination) {
                _ if entrant.passed.contains(&destination) => {}
                Some(next) => match self.enter(next, &resources, cluster, entrant) {
                    Ok(taken) => return Ok(taken),
                    Err(refused) => last_refusal = refused,
                },
                None if self.config.queues.contains_key(destination) => return Ok(resources),
                None => {}
            }
        }
        Err(last_refusal)
    }

    /// For a new job, once all its tasks are known.
    pub(crate) fn check_room_in_intakes(&mut self, job: &mut Job) -> Result<(), Refusal> {
        let tasks = job.waiting.len();
        if tasks > 1 && !self.config.intakes.is_empty() {
            let entrant =
                Entrant { owner: &job.owner, host: &job.submit_host, tasks, before: None, passed: Vec::new() };
            let mut resources = ResourceSpec::clone(&job.spec.resources);
            self.narrow(&mut resources, &entrant)?;
            job.spec.resources = self.jobs.intern(resources.into());
        }
        let intakes = job.spec.resources.queue().into_iter().chain([WHOLE_CLUSTER]);
        let mut intakes = intakes.filter_map(|name| self.config.intakes.get(name));
        intakes.try_for_each(|intake| self.check_room(intake, &job.owner, tasks))
    }

    fn check_room(&self, intake: &Admission, owner: &Owner, more: u64) -> Result<(), Refusal> {
        for (limit, per_user) in [(intake.max_user_tasks, true), (intake.max_tasks, false)] {
            let Some(limit) = limit else { continue };
            let jobs = self.jobs.of_users(&[if per_user { owner.user.clone() } else { "*".into() }]);
            if jobs.into_iter().map(|job| self.tasks_in(intake, job)).sum::<u64>() + more > limit.into() {
                return Err(refusal(intake, AdmissionError::Full { limit, per_user }));
            }
        }
        Ok(())
    }

    fn tasks_in(&self, intake: &Admission, job: &Job) -> u64 {
        let (name, running) = (&intake.intake_name, self.jobs.running(job.id));
        if name == WHOLE_CLUSTER {
            return job.waiting.len() + u64::from(running);
        }
        let waits_here = !job.waiting.is_empty() && waits_in(intake, &job.owner, &job.spec.resources);
        let runs = (running > 0).then(|| self.runs_of(job.id)).into_iter().flatten();
        runs.filter(|run| run.allocation.master().queue == *name).count() as u64
            + if waits_here { job.waiting.len() } else { 0 }
    }

    pub(crate) fn limit_array(&self, spec: &mut JobSpec) -> Result<(), Refusal> {
        let cluster = self.config.intakes.get(WHOLE_CLUSTER).filter(|_| spec.array.is_some());
        match (cluster.and_then(|cluster| cluster.max_array_running), spec.max_running) {
            (Some(limit), Some(asked)) if asked > limit => {
                return invalid(format!(
                    "at most {limit} tasks of an array may run at once, and the job asks for {asked}"
                ));
            }
            (limit, asked) => spec.max_running = asked.or(limit),
        }
        Ok(())
    }
}
