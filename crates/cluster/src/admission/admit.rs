//! Admitting a job, whether it is submitted, altered or only verified.

use model::Name;
use model::api::{Caller, Refusal};
use model::job::{JobSpec, Owner, ResourceSpec, Shape};
use model::pattern::{Pattern, is_literal};
use scheduler::QueuePattern;

use super::checks::{self, invalid};
use super::routing::Router;
use crate::cluster::Cluster;

impl Cluster {
    /// Checks a specification and brings it into its normal form. `before` is what an alteration starts from.
    pub(crate) fn admit(
        &self,
        caller: &Caller,
        owner: &Owner,
        spec: &mut JobSpec,
        before: Option<&JobSpec>,
    ) -> Result<(), Refusal> {
        checks::check_texts(spec)?;
        if let Some(array) = spec.array
            && before.is_none()
        {
            checks::check_array(&self.config, array)?;
        }
        checks::limit_running_tasks(&self.config, spec)?;
        let before = before.map(|before| &*before.resources);
        if before == Some(&*spec.resources) {
            return Ok(());
        }

        spec.resources.check_bounds()?;
        self.router().route_and_admit(owner, &caller.host, spec, before)?;
        let resources = spec.resources_mut();
        if resources.shape == Shape::Serial && !resources.master_queues.is_empty() {
            return invalid("job rejected: a master queue is only for a parallel job");
        }
        if resources.project.is_none() {
            resources.project = self.config.users.get(&owner.user).and_then(|user| user.default_project.clone());
        }
        self.admit_resources(resources)?;
        checks::check_privileges(self.rights(caller), owner, resources, before)?;
        checks::check_project(&self.config, owner, resources.project.as_ref())?;
        if let Some(id) = resources.reservation {
            self.check_reservation_access(owner, id)?;
            self.check_reservation_length(&self.config.resolve(resources), id)?;
        }
        Ok(())
    }

    pub(crate) fn router(&self) -> Router<'_> {
        Router { config: &self.config, jobs: &self.jobs, runs: &self.runs, requests: &self.requests }
    }

    /// The part of admission that a reservation, and a question about a job, go through too.
    pub(crate) fn admit_resources(&self, resources: &mut ResourceSpec) -> Result<(), Refusal> {
        resources.check_bounds()?;
        for pattern in resources.queue_patterns() {
            self.check_queue_pattern(pattern)?;
        }
        self.config.normalise(resources)
    }

    /// What the submitter may not expect of a request, as it was typed.
    pub(crate) fn request_warnings(&self, resources: &ResourceSpec) -> Vec<String> {
        self.config.request_warnings(resources, |name| self.scheduler.is_load_value(name))
    }

    fn check_queue_pattern(&self, text: &Name) -> Result<(), Refusal> {
        if text.trim().is_empty() {
            return invalid("a queue's name is empty");
        }
        let (queue, host) = match text.split_once('@') {
            Some((queue, host)) => (queue, Some(host)),
            None => (text.as_str(), None),
        };
        for part in [queue, host.unwrap_or_default()] {
            if !part.is_empty()
                && let Err(error) = Pattern::parse(part)
            {
                return invalid(error.to_string());
            }
        }
        let pattern = QueuePattern::new(text);
        let queues = &self.config.queues;
        if !queues.keys().any(|queue| pattern.matches_queue(queue)) {
            return Err(Refusal::unknown("queue", queue, queues.keys().map(Name::as_str)));
        }
        if host.is_some_and(is_literal) && self.scheduler.instances_matching(&pattern).next().is_none() {
            return Err(Refusal::unknown("queue", text, []));
        }
        Ok(())
    }
}
