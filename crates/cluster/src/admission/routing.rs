//! Taking a job into the queue that it names: routing, defaults, bounds and access lists.
//!
//! A job that names no single queue is kept here from the queues that are full or closed to its submit host. The
//! scheduler keeps it out of each other queue that would not have taken it.

use std::borrow::Cow;
use std::ops::Deref;

use model::api::Refusal;
use model::config::{Admission, AdmissionError, Config, WHOLE_CLUSTER};
use model::job::{Job, JobSpec, Owner, ResourceSpec, StandardResource};
use model::resource::ResourceRequest;
use model::{Name, NameValue};
use scheduler::QueuePattern;

use crate::state::task_counts::TaskCounts;

/// Applies the queues' admission rules.
pub struct Router<'a> {
    pub config: &'a Config,
    pub counts: &'a TaskCounts,
}

/// The job that is to be admitted, apart from its request.
struct Applicant<'a> {
    owner: &'a Owner,
    submit_host: &'a Name,
    tasks: u64,
    /// What it has asked for until now, if it is being altered.
    before: Option<&'a ResourceSpec>,
    /// The routing queues that it has been through. None is tried twice.
    passed: Vec<Name>,
}

/// The admission rules of a queue or of the cluster, with its name.
pub struct Rules<'a> {
    pub name: Name,
    admission: &'a Admission,
}

impl<'a> Rules<'a> {
    pub fn of(config: &'a Config, name: &str) -> Option<Self> {
        Some(Self { admission: config.admission(name)?, name: name.into() })
    }
}

impl Deref for Rules<'_> {
    type Target = Admission;

    fn deref(&self) -> &Admission {
        self.admission
    }
}

pub fn refusal(rules: &Rules, error: AdmissionError) -> Refusal {
    Refusal::Admission { queue: rules.name.clone(), error }
}

impl Router<'_> {
    /// Leaves the job in the queue that takes it, with that queue's and the cluster's defaults. All of `tasks` go
    /// to one queue, which must have room for them.
    pub fn route_and_admit(
        &self,
        owner: &Owner,
        submit_host: &Name,
        spec: &mut JobSpec,
        before: Option<&ResourceSpec>,
        tasks: u64,
    ) -> Result<(), Refusal> {
        if !self.config.has_admission_rules() {
            return Ok(());
        }
        let mut applicant = Applicant { owner, submit_host, tasks, before, passed: Vec::new() };
        let lifecycle = spec.lifecycle;
        let resources = spec.resources_mut();
        for request in &mut resources.hard {
            self.config.use_full_name(&mut request.name);
        }
        let overruled = overruled_defaults(resources, before, lifecycle.per_process_limits);
        if resources.hard_queues.is_empty() && lifecycle.default_queue {
            resources.hard_queues.extend(self.config.default_queue().cloned());
        }
        if before.is_none_or(|before| before.hard_queues != resources.hard_queues) {
            self.keep_open_queues(resources, &applicant)?;
        }

        if let Some(rules) = self.rules_of(resources) {
            if before.is_some_and(|before| before.queue() == resources.queue()) {
                self.check_bounds(&rules, resources)?;
            } else {
                *resources = self.enter(&rules, resources, &mut applicant)?;
            }
        }
        if let Some(cluster) = self.config.admission(WHOLE_CLUSTER) {
            cluster.fill_in(resources);
        }
        for standard in overruled {
            resources.clear_amount(standard);
        }
        if let Some(left) = before.and_then(|before| self.rules_of(before)) {
            resources.hard.retain(|request| NameValue::find(&left.requests, &request.name).is_none());
        }
        let own = self.rules_of(resources);
        if let Some(own) = &own {
            for request in &own.requests {
                resources.request(&request.name, &request.value);
            }
            // A default that has now been overruled may have hidden what the job asks for.
            self.check_bounds(own, resources)?;
        }
        self.check_cluster_rules(owner, resources, own.as_deref())
    }

    /// For a new job. One that is altered has been counted in the cluster all along.
    pub fn check_room_in_cluster(&self, job: &Job) -> Result<(), Refusal> {
        match Rules::of(self.config, WHOLE_CLUSTER) {
            Some(rules) => self.check_room(&rules, &job.owner, job.waiting.len()),
            None => Ok(()),
        }
    }

    /// Those of the queue that it names, if it names just one.
    pub fn rules_of(&self, resources: &ResourceSpec) -> Option<Rules<'_>> {
        Rules::of(self.config, resources.queue()?)
    }

    fn check_bounds(&self, rules: &Rules, resources: &ResourceSpec) -> Result<(), Refusal> {
        rules.bounds(&self.config.resolve(resources)).map_err(|error| refusal(rules, error))
    }

    fn check_cluster_rules(
        &self,
        owner: &Owner,
        resources: &ResourceSpec,
        own: Option<&Admission>,
    ) -> Result<(), Refusal> {
        let Some(rules) = Rules::of(self.config, WHOLE_CLUSTER) else { return Ok(()) };
        // A queue's own bound stands in for the cluster's.
        let is_replaced = |bound: &NameValue| match (own, StandardResource::read(bound)) {
            (Some(own), Some((standard, _))) => standard.find_in(&own.most).is_some(),
            _ => false,
        };
        let mut cluster = Cow::Borrowed(rules.admission);
        if cluster.most.iter().any(is_replaced) {
            cluster.to_mut().most.retain(|bound| !is_replaced(bound));
        }
        cluster.admits(owner, &self.config.resolve(resources), false).map_err(|error| refusal(&rules, error))
    }

    /// Leaves a job that may run in several queues only those that have room for it and admit its submit host.
    fn keep_open_queues(&self, resources: &mut ResourceSpec, applicant: &Applicant) -> Result<(), Refusal> {
        if resources.queue().is_some() {
            return Ok(());
        }
        let request = self.config.resolve(resources);
        let mut open = Vec::new();
        let mut last_refusal = None;
        for queue in self.config.queues.keys().filter(|queue| is_listed(&request, queue)) {
            match Rules::of(self.config, queue).map(|rules| self.check_host_and_room(&rules, applicant)) {
                Some(Err(refused)) => last_refusal = Some(refused),
                _ => open.push(queue),
            }
        }
        let Some(refused) = last_refusal else { return Ok(()) };
        let takes_it = |queue: &&Name| {
            self.config.admission(queue).is_none_or(|rules| rules.admits(applicant.owner, &request, false).is_ok())
        };
        if !open.iter().any(takes_it) {
            return Err(refused);
        }

        let patterns = if request.hard_queues.is_empty() { vec!["*".into()] } else { request.hard_queues };
        resources.hard_queues.clear();
        for text in &patterns {
            let pattern = QueuePattern::new(text);
            let hosts = text.find('@').map_or("", |at| &text[at..]);
            for queue in open.iter().filter(|queue| pattern.matches_queue(queue)) {
                resources.hard_queues.push(format!("{queue}{hosts}").into());
            }
        }
        Ok(())
    }

    /// The request as the queue in which it ends up leaves it.
    fn enter(
        &self,
        rules: &Rules,
        resources: &ResourceSpec,
        applicant: &mut Applicant,
    ) -> Result<ResourceSpec, Refusal> {
        let mut resources = resources.clone();
        rules.fill_in(&mut resources);
        let routing = self.config.routing_queues.get(&rules.name);
        if let Some(cluster) = self.config.admission(WHOLE_CLUSTER)
            && routing.is_none()
        {
            cluster.fill_in(&mut resources);
        }
        let by_route = !applicant.passed.is_empty();
        rules
            .admits(applicant.owner, &self.config.resolve(&resources), by_route)
            .map_err(|error| refusal(rules, error))?;
        self.check_host_and_room(rules, applicant)?;
        let Some(routing) = routing else { return Ok(resources) };

        applicant.passed.push(rules.name.clone());
        let mut last_refusal = refusal(rules, AdmissionError::NoRoute);
        for destination in &routing.destinations {
            if applicant.passed.contains(destination) {
                continue;
            }
            resources.hard_queues = vec![destination.clone()];
            match Rules::of(self.config, destination) {
                Some(next) => match self.enter(&next, &resources, applicant) {
                    Ok(taken) => return Ok(taken),
                    Err(refused) => last_refusal = refused,
                },
                None if self.config.queues.contains_key(destination) => return Ok(resources),
                None => {}
            }
        }
        Err(last_refusal)
    }

    /// The checks that the scheduler cannot make later.
    fn check_host_and_room(&self, rules: &Rules, applicant: &Applicant) -> Result<(), Refusal> {
        let is_its_host = |entry: &Name| self.config.full_names.matches(entry, applicant.submit_host);
        if !rules.submit_hosts.is_empty() && !rules.submit_hosts.iter().any(is_its_host) {
            return Err(refusal(rules, AdmissionError::SubmitHost(applicant.submit_host.clone())));
        }
        if applicant.before.is_some_and(|before| waits_in(rules, applicant.owner, &self.config.resolve(before))) {
            return Ok(());
        }
        self.check_room(rules, applicant.owner, applicant.tasks)
    }

    pub fn check_room(&self, rules: &Rules, owner: &Owner, more: u64) -> Result<(), Refusal> {
        if let Some(limit @ 1..) = rules.max_user_tasks {
            let tasks = self.counts.of_user(rules.name.as_ref(), &owner.user);
            if tasks + more > limit.into() {
                return Err(refusal(rules, AdmissionError::Full { limit, per_user: true }));
            }
        }
        if let Some(limit @ 1..) = rules.max_tasks {
            let tasks: u64 = self.counts.in_queue(rules.name.as_ref());
            if tasks + more > limit.into() {
                return Err(refusal(rules, AdmissionError::Full { limit, per_user: false }));
            }
        }
        Ok(())
    }
}

/// Memory is asked for in total or for each slot. A default for the one way must not undo what the job asks in the other.
fn overruled_defaults(
    resources: &ResourceSpec,
    before: Option<&ResourceSpec>,
    per_process_limits: bool,
) -> Vec<StandardResource> {
    let mut overruled = Vec::new();
    for (total, each) in StandardResource::MEMORIES {
        let is_inherited =
            !per_process_limits && before.is_some_and(|before| before.amount(total) == resources.amount(total));
        let asks_total = resources.amount(total).is_some() && !is_inherited;
        let asks_each = resources.amount(each).is_some();
        // What bounds each process alone leaves the sum to its default.
        let bounds_each_process = per_process_limits && total == StandardResource::Vmem;
        if asks_total && !asks_each {
            overruled.push(each);
        } else if asks_each && !asks_total && !bounds_each_process {
            overruled.push(total);
        }
    }
    overruled
}

fn is_listed(request: &ResourceRequest, queue: &str) -> bool {
    match request.queue() {
        Some(only) => only == queue,
        None if request.hard_queues.is_empty() => true,
        None => request.hard_queues.iter().any(|text| QueuePattern::new(text).matches_queue(queue)),
    }
}

/// A waiting task counts in each queue that it may start in.
pub fn waits_in(rules: &Rules, owner: &Owner, request: &ResourceRequest) -> bool {
    is_listed(request, &rules.name) && (request.queue().is_some() || rules.admits(owner, request, false).is_ok())
}
