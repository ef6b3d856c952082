//! The priorities of jobs, for a listing that goes through them in the order of their ids.

use foldhash::HashMap;
use model::api::Ranking;
use model::{Amount, JobId, Name, Timestamp, Value};

use super::class::Class;
use super::group::Group;
use super::priority::urgency_of;
use super::ranking::{Normalisation, PRECISION};
use crate::ids::ClassId;
use crate::request::Constraint;
use crate::scheduler::Scheduler;
use crate::task::ClassKey;

/// Remembers how far into each class a listing has come.
pub struct Listing {
    scale: Normalisation,
    running_tickets: f64,
    /// The last job that was listed of each class, and how many come before it.
    positions: HashMap<ClassId, (JobId, u32)>,
    has_gaps: bool,
}

impl Listing {
    /// For one that passes over none of an owner's jobs, so that there are none to count.
    pub fn without_gaps(self) -> Self {
        Self { has_gaps: false, ..self }
    }

    fn advance(&mut self, id: ClassId, class: &Class, job: JobId) {
        let (last, before) = self.positions.entry(id).or_insert((JobId(0), 0));
        if *last >= job {
            return;
        }
        if *last == JobId(0) {
            *before += class.jobs_before(job);
        } else if self.has_gaps {
            *before += class.jobs().range(*last..job).count() as u32;
        } else {
            *before += 1;
        }
        *last = job;
    }
}

impl Scheduler {
    /// Starts a listing of priorities.
    pub fn listing(&mut self) -> Listing {
        let scale = self.normalisation();
        let mut running_tickets = 0.0;
        for group in self.classes.groups_in_use() {
            running_tickets += self.ranker().tickets(&scale, group, 0).total() * group.counts.running as f64;
        }
        Listing { scale, running_tickets, positions: HashMap::default(), has_gaps: true }
    }

    /// The priority of a job that is ready or running. Waiting jobs must be asked for in the order of their ids.
    pub fn listed_priority(&self, listing: &mut Listing, job: JobId, submitted: Timestamp) -> Option<f64> {
        if let Some(id) = self.classes.of_job(job)
            && self.classes[id].jobs().len() > 1
        {
            listing.advance(id, &self.classes[id], job);
        }
        let (group, more) = self.listed(listing, job)?;
        let ranker = self.ranker();
        Some(ranker.priority(&ranker.terms(&listing.scale, group, submitted, more)))
    }

    /// A job's group, and how many slots after the running ones it comes.
    fn listed(&self, listing: &Listing, job: JobId) -> Option<(&Group, u32)> {
        let Some(id) = self.classes.of_job(job) else {
            return Some((self.classes.group_of(self.running.class_of(job)?), 0));
        };
        let before = listing.positions.get(&id).map_or(0, |(_, before)| *before);
        let group = self.classes.group_of(id);
        Some((group, group.factors.slots_after(before)))
    }

    /// The terms of the priority that [`Self::listed_priority`] has just given, with the urgency of each of `resources`.
    pub fn listed_ranking<'a>(
        &self,
        listing: &Listing,
        job: JobId,
        key: &ClassKey,
        submitted: Timestamp,
        resources: impl Iterator<Item = &'a Name>,
    ) -> Ranking {
        let mut ranking = Ranking {
            department: self.site.config.department(&key.owner.user, &key.owner.group),
            request_urgencies: resources.map(|resource| self.urgency_of_resource(key, resource)).collect(),
            ..Ranking::default()
        };
        let Some((group, more)) = self.listed(listing, job) else { return ranking };
        let ranker = self.ranker();
        let terms = ranker.terms(&listing.scale, group, submitted, more);
        ranking.normalised_priority = terms.posix;
        ranking.normalised_urgency = terms.urgency;
        ranking.normalised_tickets = terms.tickets;
        let urgency = ranker.urgency(group, submitted);
        ranking.resource_urgency = urgency.resources;
        ranking.waiting_urgency = urgency.waiting;
        ranking.deadline_urgency = urgency.deadline;
        let tickets = ranker.tickets(&listing.scale, group, more);
        ranking.override_tickets = tickets.overriding;
        ranking.functional_tickets = tickets.functional;
        ranking.share_tickets = tickets.share_tree;
        let all_tickets = if more == 0 { listing.running_tickets } else { listing.scale.all_tickets };
        ranking.share = (tickets.total() / all_tickets.max(PRECISION)).min(1.0);
        ranking
    }

    fn urgency_of_resource(&self, key: &ClassKey, resource: &str) -> f64 {
        let site = &self.site;
        let constraint = if site.complex_id(resource) == Some(site.slots) {
            Some(Constraint::new(site, site.slots, Value::Number(Amount::ONE)))
        } else {
            key.request.unsplit(resource).and_then(|requirement| Constraint::of(site, requirement))
        };
        constraint.map_or(0.0, |constraint| urgency_of(&constraint, key.request.min_slots(), site))
    }
}
