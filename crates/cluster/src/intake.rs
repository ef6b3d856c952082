//! Taking a job into the queue that it names: routing, defaults, bounds and access lists.
//!
//! A job that names no single queue is kept here from the queues that are full or closed to its submit host. The
//! scheduler keeps it out of each other queue that would not have taken it.

use std::borrow::Cow;
use std::sync::Arc;

use model::api::{Caller, Refusal};
use model::config::{Barrier, Intake, WHOLE_CLUSTER};
use model::job::{Demand, Job, JobSpec, Measure, Owner, Payload, Variable};
use model::{Name, Setting};
use scheduler::QueuePattern;

use crate::{Cluster, invalid};

fn refusal(intake: &Intake, barrier: Barrier) -> Refusal {
    Refusal::Intake { intake: intake.intake_name.clone(), barrier }
}

fn is_listed(demand: &Demand, queue: &str) -> bool {
    match demand.queue() {
        Some(only) => only == queue,
        None if demand.hard_queues.is_empty() => true,
        None => demand.hard_queues.iter().any(|text| QueuePattern::new(text).matches_queue(queue)),
    }
}

/// A waiting task counts in each queue that it may start in.
fn waits_in(intake: &Intake, owner: &Owner, demand: &Demand) -> bool {
    is_listed(demand, &intake.intake_name) && (demand.queue().is_some() || intake.admits(owner, demand, false).is_ok())
}

/// Who brings a job in.
struct Entrant<'a> {
    owner: &'a Owner,
    host: &'a Name,
    tasks: u64,
    /// What it asked for until now, if it is being altered.
    before: Option<&'a Demand>,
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
        let customs = spec.dialect.customs();
        let before = before.map(|before| &*before.demand);
        let mut entrant = Entrant { owner, host: &caller.host, tasks: 1, before, passed: Vec::new() };
        let demand = spec.demand_mut();
        for request in &mut demand.hard {
            self.config.use_full_name(&mut request.name);
        }
        // A default for one way to ask for memory must not undo what the job asks in the other.
        let overruled = Measure::MEMORIES.map(|(total, each)| {
            let is_inherited = !customs.limits_processes
                && before.is_some_and(|before| before.measure(total) == demand.measure(total));
            match (demand.measure(total).filter(|_| !is_inherited), demand.measure(each)) {
                // What bounds each process alone leaves the sum to its default.
                (None, Some(_)) if customs.limits_processes && total == Measure::Vmem => None,
                (None, Some(_)) => Some(total),
                (Some(_), None) => Some(each),
                _ => None,
            }
        });
        if demand.hard_queues.is_empty() && customs.default_queue {
            demand.hard_queues.extend(cluster.and_then(|cluster| cluster.destinations.first().cloned()));
        }
        if before.is_none_or(|before| before.hard_queues != demand.hard_queues) {
            self.narrow(demand, &entrant)?;
        }
        match demand.queue().and_then(|queue| self.config.intakes.get(queue)) {
            Some(intake) if before.is_some_and(|before| before.queue() == demand.queue()) => {
                intake.bounds(demand).map_err(|barrier| refusal(intake, barrier))?
            }
            Some(intake) => *demand = self.enter(intake, demand, cluster, &mut entrant)?,
            None => {}
        }
        if let Some(cluster) = cluster {
            cluster.fill_in(demand);
        }
        overruled.into_iter().flatten().for_each(|measure| demand.clear_measure(measure));
        let [left, own] = [before, Some(demand)].map(|demand| self.config.intakes.get(demand?.queue()?));
        demand.hard.retain(|request| left.is_none_or(|left| Setting::find(&left.requests, &request.name).is_none()));
        own.iter().flat_map(|own| &own.requests).for_each(|request| demand.request(&request.name, &request.value));
        // A default that has now been overruled may have hidden what the job asks for.
        if let Some(own) = own {
            own.bounds(demand).map_err(|barrier| refusal(own, barrier))?;
        }
        let Some(cluster) = cluster else { return Ok(()) };
        // A queue's own bound stands in for the cluster's.
        let is_replaced = |bound: &Setting| own.is_some_and(|own| Setting::find(&own.most, &bound.name).is_some());
        let mut cluster = Cow::Borrowed(cluster);
        if cluster.most.iter().any(is_replaced) {
            cluster.to_mut().most.retain(|bound| !is_replaced(bound));
        }
        cluster.admits(owner, demand, false).map_err(|barrier| refusal(&cluster, barrier))
    }

    /// Adds to a job's origin the queue that it is sent to, before any routing.
    pub(crate) fn note_first_queue(&self, spec: &JobSpec, payload: &mut Arc<Payload>) {
        let default = || self.config.intakes.get(WHOLE_CLUSTER)?.destinations.first();
        let first = spec.demand.hard_queues.first().or_else(default);
        if let Some(queue) = first.filter(|_| spec.dialect.customs().default_queue) {
            Arc::make_mut(payload).environment.origin.push(Variable::new("QUEUE", queue.as_str()));
        }
    }

    /// Leaves a job that may run in several queues only those whose doors are open to it.
    fn narrow(&self, demand: &mut Demand, entrant: &Entrant) -> Result<(), Refusal> {
        if demand.queue().is_some() {
            return Ok(());
        }
        let (mut open, mut last_refusal) = (Vec::new(), None);
        for queue in self.config.queues.keys().filter(|queue| is_listed(demand, queue)) {
            match self.config.intakes.get(queue).map_or(Ok(()), |intake| self.check_door(intake, entrant)) {
                Ok(()) => open.push(queue),
                Err(refused) => last_refusal = Some(refused),
            }
        }
        let Some(refused) = last_refusal else { return Ok(()) };
        let takes = |queue: &&Name| {
            self.config.intakes.get(*queue).is_none_or(|intake| intake.admits(entrant.owner, demand, false).is_ok())
        };
        if !open.iter().any(takes) {
            return Err(refused);
        }
        let patterns = if demand.hard_queues.is_empty() { vec!["*".into()] } else { demand.hard_queues.clone() };
        let spelled_out = patterns.iter().flat_map(|text| {
            let (pattern, hosts) = (QueuePattern::new(text), text.find('@').map_or("", |at| &text[at..]));
            open.iter().filter(move |queue| pattern.matches_queue(queue)).map(move |queue| format!("{queue}{hosts}"))
        });
        demand.hard_queues = spelled_out.map(Name::from).collect();
        Ok(())
    }

    /// The checks that the scheduler cannot make later.
    fn check_door(&self, intake: &Intake, entrant: &Entrant) -> Result<(), Refusal> {
        let is_its_host = |entry: &Name| self.config.full_names.matches(entry, entrant.host);
        if !intake.submit_hosts.is_empty() && !intake.submit_hosts.iter().any(is_its_host) {
            return Err(refusal(intake, Barrier::SubmitHost(entrant.host.clone())));
        }
        let is_counted = entrant.before.is_some_and(|before| waits_in(intake, entrant.owner, before));
        if is_counted { Ok(()) } else { self.check_room(intake, entrant.owner, entrant.tasks) }
    }

    /// The demand as the queue in which it ends up leaves it.
    fn enter<'a>(
        &'a self,
        intake: &'a Intake,
        demand: &Demand,
        cluster: Option<&Intake>,
        entrant: &mut Entrant<'a>,
    ) -> Result<Demand, Refusal> {
        let mut demand = demand.clone();
        intake.fill_in(&mut demand);
        cluster.into_iter().filter(|_| !intake.routes).for_each(|cluster| cluster.fill_in(&mut demand));
        intake
            .admits(entrant.owner, &demand, !entrant.passed.is_empty())
            .map_err(|barrier| refusal(intake, barrier))?;
        self.check_door(intake, entrant)?;
        if !intake.routes {
            return Ok(demand);
        }
        entrant.passed.push(&intake.intake_name);
        let mut last_refusal = refusal(intake, Barrier::NoRoute);
        for destination in &intake.destinations {
            demand.hard_queues = vec![destination.clone()];
            match self.config.intakes.get(destination) {
                _ if entrant.passed.contains(&destination) => {}
                Some(next) => match self.enter(next, &demand, cluster, entrant) {
                    Ok(taken) => return Ok(taken),
                    Err(refused) => last_refusal = refused,
                },
                None if self.config.queues.contains_key(destination) => return Ok(demand),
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
            let mut demand = Demand::clone(&job.spec.demand);
            self.narrow(&mut demand, &entrant)?;
            job.spec.demand = self.jobs.intern(demand.into());
        }
        let intakes = job.spec.demand.queue().into_iter().chain([WHOLE_CLUSTER]);
        let mut intakes = intakes.filter_map(|name| self.config.intakes.get(name));
        intakes.try_for_each(|intake| self.check_room(intake, &job.owner, tasks))
    }

    fn check_room(&self, intake: &Intake, owner: &Owner, more: u64) -> Result<(), Refusal> {
        for (limit, per_user) in [(intake.max_user_tasks, true), (intake.max_tasks, false)] {
            let Some(limit) = limit else { continue };
            let jobs = self.jobs.of_users(&[if per_user { owner.user.clone() } else { "*".into() }]);
            if jobs.into_iter().map(|job| self.tasks_in(intake, job)).sum::<u64>() + more > limit.into() {
                return Err(refusal(intake, Barrier::Full { limit, per_user }));
            }
        }
        Ok(())
    }

    fn tasks_in(&self, intake: &Intake, job: &Job) -> u64 {
        let (name, running) = (&intake.intake_name, self.jobs.running(job.id));
        if name == WHOLE_CLUSTER {
            return job.waiting.len() + u64::from(running);
        }
        let waits_here = !job.waiting.is_empty() && waits_in(intake, &job.owner, &job.spec.demand);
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
