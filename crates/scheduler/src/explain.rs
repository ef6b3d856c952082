//! Why a job waits and why a slot is free. It costs nothing until it is asked, and uses the matching code itself.

use std::collections::BTreeMap;

use model::config::AllocationRule;
use model::job::Shape;
use model::reason::*;
use model::{JobId, Span, Timestamp};

use crate::class::ClassId;
use crate::matching::{Matcher, Outlook};
use crate::place::{Search, unit};
use crate::priority::{Rank, Scale};
use crate::progress::{Closeness, Progress, closeness, progress};
use crate::site::{InstanceId, PeId};
use crate::wish::Wish;
use crate::{Claim, Offer, Scheduler, UNBOUNDED};

/// How many examples a reason gives.
pub(crate) const EXAMPLES: usize = 4;
/// In counting the jobs that are ahead, only one in this many is ranked.
const STRIDE: usize = 256;

impl Scheduler {
    /// Nothing if the claim fits an idle cluster; otherwise why it does not.
    pub fn never_fits(&mut self, claim: &Claim) -> Option<Fit> {
        let id = self.class(claim);
        if !self.classes[id].known_possible {
            let (mut matcher, classes) = self.split(Outlook::Idle);
            let (wish, memory) = classes[id].memory(matcher.site, matcher.availability);
            let found = Search::new(
                wish,
                &memory.reach,
                memory.reach.either.ones().map(InstanceId).collect::<Vec<_>>().into_iter(),
            )
            .run(&mut matcher);
            classes[id].known_possible = found.is_some();
        }
        (!self.classes[id].known_possible).then(|| self.verify(claim, true))
    }

    /// How a job that is not in the queue would fit an idle cluster, or this one behind all that waits.
    pub fn verify(&mut self, claim: &Claim, idle: bool) -> Fit {
        if !idle {
            return self.explain(JobId(u64::MAX), claim, self.now).fit;
        }
        let id = self.class(claim);
        let wish = self.classes[id].wish.clone();
        let fit = self.fit_of(&wish, Outlook::Idle);
        Fit { possible: fit.allocation.is_some(), remedy: self.remedy(&wish, &fit, Outlook::Idle), ..fit }
    }

    /// Everything but the blockers, which are the cluster's to know.
    pub fn explain(&mut self, job: JobId, claim: &Claim, submitted: Timestamp) -> Waiting {
        let id = self.class(claim);
        let scale = self.scale();
        let place = self.classes[id].jobs_before(job);
        let rank = self.rank(&scale, &self.classes[id], job, submitted, place);
        let mut waiting = self.ahead_of(&scale, rank);

        let mut promises = self.new_promises();
        let line = self.line(&scale).into_sorted_vec();
        line.iter().rev().take_while(|(head, _)| *head > rank).for_each(|&(_, class)| promises.passed_over(class));
        self.keep_promises(&mut promises, Some(job));

        let wish = self.classes[id].wish.clone();
        let idle = self.fit_of(&wish, Outlook::Idle);
        let possible = idle.allocation.is_some();
        let mut fit = if possible { self.fit_of(&wish, Outlook::Now) } else { idle };
        match self.job_reason(id).filter(|_| possible) {
            Some(job_reason) => (fit.allocation, fit.job_reason) = (None, Some(job_reason)),
            None => fit.remedy = self.remedy(&wish, &fit, Outlook::Now),
        }
        if let Some(JobReason::ReservationNotOpen { start, .. }) = fit.job_reason {
            waiting.forecast = Some(start);
        } else if possible && fit.allocation.is_none() && self.job_reason(id).is_none() {
            let start = self.earliest(id).map(|(start, _)| start);
            let is_offered = self.classes.of_job(job).is_some();
            waiting.reserved = start.is_some() && is_offered && promises.would_serve(&wish.claim.resources);
            waiting.forecast = start.filter(|&start| start - self.now < Span(UNBOUNDED.0 / 2));
        }
        self.new_promises();
        Waiting { fit: Fit { possible, ..fit }, ..waiting }
    }

    fn ahead_of(&self, scale: &Scale, rank: Rank) -> Waiting {
        let (mut ahead, mut first) = (0, Vec::new());
        for class in self.classes.waiting.iter().map(|&id| &self.classes[id]) {
            let ranked = |(place, (&job, offer)): (usize, (&JobId, &Offer))| {
                (self.rank(scale, class, job, offer.submitted, place as u32), job)
            };
            let is_higher = |(other, _): &(Rank, JobId)| *other > rank;
            let mut rest = class.jobs.iter().enumerate();
            first.extend(rest.clone().map(ranked).take_while(is_higher).take(EXAMPLES));
            // Ranks fall along a class, so one job speaks for all before it.
            if class.jobs.iter().enumerate().next_back().map(ranked).is_some_and(|last| is_higher(&last)) {
                ahead += class.jobs.len() as u64;
                continue;
            }
            let mut probe = rest.clone();
            while probe.nth(STRIDE - 1).map(ranked).is_some_and(|other| is_higher(&other)) {
                (ahead, rest) = (ahead + STRIDE as u64, probe.clone());
            }
            ahead += rest.map(ranked).take_while(is_higher).count() as u64;
        }
        first.sort_unstable_by(|a, b| b.cmp(a));
        Waiting {
            ahead,
            first_ahead: first.into_iter().take(EXAMPLES).map(|(_, job)| job).collect(),
            ..Waiting::default()
        }
    }

    /// Where a wish would go, or the funnel that stops it.
    pub(crate) fn fit_of(&mut self, wish: &Wish, outlook: Outlook) -> Fit {
        let mut matcher = self.matcher(outlook);
        let site = matcher.site;
        let reach = wish.reach(site);
        let order = matcher.by_preference(wish, reach.either.ones().map(InstanceId));
        let mut search = Search::new(wish, &reach, order.iter().copied());
        let considered = site.hosts.iter().filter(|host| !host.instances.is_empty()).count() as u32;
        if let Some(draft) = search.run(&mut matcher) {
            return Fit { allocation: Some(site.allocation(&draft)), considered, possible: true, ..Fit::default() };
        }

        // The hosts are judged as the part of the shape that came up short would judge them.
        let (whole, wish) = (wish, search.short.and_then(|(part, _)| wish.parts.get(part)).unwrap_or(wish));
        let mut stages: BTreeMap<Progress, (Closeness, Stage)> = BTreeMap::new();
        for host in &site.hosts {
            let mut missed = Vec::new();
            for &id in &host.instances {
                missed.push(
                    matcher
                        .host_reason(wish, id)
                        .map(|host_reason| (progress(&host_reason), closeness(&host_reason), id, host_reason)),
                );
            }
            // A host with a queue that lacks nothing is not what stops the job.
            let furthest = missed
                .into_iter()
                .collect::<Option<Vec<_>>>()
                .and_then(|missed| missed.into_iter().max_by_key(|miss| (miss.0.clone(), miss.1)));
            let Some((progress, closeness, id, host_reason)) = furthest else { continue };
            let (best, stage) = stages.entry(progress).or_insert_with(|| {
                (closeness, Stage { host_reason: host_reason.clone(), closest: Vec::new(), hosts: 0 })
            });
            stage.hosts += 1;
            if closeness > *best {
                (*best, stage.host_reason, stage.closest) = (closeness, host_reason, Vec::new());
            }
            if closeness == *best && stage.closest.len() < EXAMPLES {
                stage.closest.push(site.instances[id].name.clone());
            }
        }

        let job_reason = match (&whole.claim.resources.shape, wish.pes.first()) {
            _ if considered == 0 => Some(JobReason::NoQueues),
            (Shape::Serial, _) => None,
            (Shape::Hosts(parts), _) => search.short.map(|(at, found)| JobReason::TooFewPlaces {
                wanted: parts[at].hosts,
                slots: parts[at].slots,
                found,
                distinct_hosts: true,
            }),
            (&Shape::Chunks { count, slots }, _) => search.short.map(|(_, found)| JobReason::TooFewPlaces {
                wanted: count,
                slots,
                found,
                distinct_hosts: false,
            }),
            (Shape::Parallel { pe, .. }, None) => Some(JobReason::NoSuchPe { pe: pe.clone() }),
            (Shape::Parallel { pe, .. }, Some(&first)) => match site.allocation_rule(Some(first)) {
                rule if wish.most_slots_within(u32::MAX, unit(rule)).is_none() => {
                    Some(JobReason::NotAMultiple { pe: pe.clone(), per_host: unit(rule) })
                }
                _ if search.offered > 0 && !is_one_host(&matcher, wish) => Some(JobReason::TooFewSlots {
                    pe: pe.clone(),
                    wanted: wish.fewest_slots(),
                    offered: search.offered,
                }),
                _ => None,
            },
        };
        let lacks_master =
            !wish.claim.resources.master_queues.is_empty() && search.offered == 0 && search.awaited.is_none();
        let job_reason = job_reason.or(lacks_master.then_some(JobReason::NoMasterQueue));
        Fit { considered, funnel: stages.into_values().map(|(_, stage)| stage).collect(), job_reason, ..Fit::default() }
    }

    /// For each queue instance of a host, why its free slots are free. Nothing if the host is unknown.
    pub fn idle_slots_of(&mut self, host: &str) -> Option<Vec<IdleSlots>> {
        self.compile();
        let instances = self.site.hosts[self.site.host_id(host)?].instances.clone();
        let idle_slots = |&id: &InstanceId| {
            let slots = self.counters.all[self.site.instances[id].slots].capacity.to_u64() as u32;
            let free = slots.saturating_sub(self.availability.instances[id].used);
            IdleSlots { instance: self.site.instances[id].name.clone(), slots, free, passed_over: Vec::new() }
        };
        let mut idle_slots_of: Vec<IdleSlots> = instances.iter().map(idle_slots).collect();
        let scale = self.scale();
        let mut promises = self.new_promises();
        for (_, class) in self.line(&scale).into_sorted_vec().into_iter().rev() {
            for (&id, idle_slots) in
                instances.iter().zip(&mut idle_slots_of).filter(|(_, idle_slots)| idle_slots.free > 0)
            {
                let Some(why) = self.refusal(class, id) else { continue };
                let jobs = &self.classes[class].jobs;
                match (idle_slots.passed_over.iter_mut().find(|known| known.why == why), jobs.keys().next()) {
                    (Some(known), _) => known.jobs += jobs.len() as u64,
                    (None, Some(&example)) => {
                        idle_slots.passed_over.push(PassedOver { jobs: jobs.len() as u64, example, why })
                    }
                    (None, None) => {}
                }
            }
            promises.passed_over(class);
            self.keep_promises(&mut promises, None);
        }
        self.new_promises();
        Some(idle_slots_of)
    }

    fn refusal(&mut self, class: ClassId, id: InstanceId) -> Option<PassedOverReason> {
        let wish = self.classes[class].wish.clone();
        let mut matcher = self.matcher(Outlook::Now);
        let usable = !is_one_host(&matcher, &wish)
            && wish.exclusion(matcher.site, id).is_ok()
            && matcher.probe(&wish, matcher.pe_for(&wish, id), id, 1).0 > 0;
        let here = matcher.host_reason(&wish, id).map(PassedOverReason::Here);
        if here.is_some() && !usable {
            return here;
        }
        self.job_reason(class)
            .or_else(|| self.fit_of(&wish, Outlook::Now).job_reason)
            .map(PassedOverReason::Everywhere)
            .or(here)
    }
}

fn is_one_host(matcher: &Matcher, wish: &Wish) -> bool {
    !wish.spreads() && wish.pe_choices().all(|pe| matcher.site.allocation_rule(pe) == AllocationRule::OneHost)
}

impl Matcher<'_> {
    fn pe_for(&self, wish: &Wish, id: InstanceId) -> Option<PeId> {
        let offered = &self.site.instances[id].profile.settings.pe_list;
        wish.pes.iter().copied().find(|&pe| offered.contains(&self.site.pes[pe].0.pe_name))
    }

    fn probe(&mut self, wish: &Wish, pe: Option<PeId>, id: InstanceId, slots: u32) -> (u32, Option<HostReason>) {
        let mut draft = self.draft(wish, pe, id);
        let (granted, miss) = self.take(wish, &mut draft, id, slots);
        self.lift(&draft);
        (granted, miss.map(|miss| miss.host_reason))
    }

    /// What keeps an instance from giving its part. A lack that would outlast the running jobs is named first.
    pub(crate) fn host_reason(&mut self, wish: &Wish, id: InstanceId) -> Option<HostReason> {
        if let Err(host_reason) = wish.exclusion(self.site, id) {
            return Some(host_reason);
        }
        let pe = self.pe_for(wish, id);
        let (needed, wanted) = match self.site.allocation_rule(pe) {
            _ if wish.spreads() => (wish.least_on_a_host(), wish.least_on_a_host()),
            AllocationRule::OneHost => (wish.fewest_slots(), wish.fewest_slots()),
            AllocationRule::FillUp | AllocationRule::RoundRobin => (1, wish.fewest_slots()),
            rule => (unit(rule), unit(rule)),
        };
        let outlook = std::mem::replace(&mut self.outlook, Outlook::Idle);
        let lasting = self.probe(wish, pe, id, needed).1;
        self.outlook = outlook;
        lasting.or_else(|| self.shared_shortage(wish, pe).map(|(miss, _)| miss.host_reason)).or_else(|| {
            // Where slots may spread, the evidence is about the first one that does not fit.
            let (granted, _) = self.probe(wish, pe, id, wanted);
            self.probe(wish, pe, id, (granted + 1).clamp(needed, wanted)).1
        })
    }
}
