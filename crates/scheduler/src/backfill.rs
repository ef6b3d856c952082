//! Keeping room for jobs that wait. Others may use it meanwhile only if they will be gone in time.

use fixedbitset::FixedBitSet;
use model::config::Policy;
use model::job::ResourceSpec;
use model::reason::Holder;
use model::{JobId, Span, Timestamp};

use crate::class::ClassId;
use crate::counter::{Booking, CounterId, merged};
use crate::gates::lasts;
use crate::matching::{Draft, Matcher, Outlook};
use crate::place::Search;
use crate::site::InstanceId;
use crate::{Claim, Scheduler};

/// Bookings make room come and go, so this many times are tried one by one before the search takes longer strides.
const SINGLE_STEPS: usize = 32;
const LATEST_ENDS: usize = 64;

#[derive(Debug)]
pub(crate) struct Promise {
    job: JobId,
    until: Timestamp,
    counters: Vec<CounterId>,
}

/// The promises that one walk down the line may still make.
pub(crate) struct Promises {
    /// The policy gives one to the first job that is passed over, whether or not it asks.
    for_first: bool,
    /// What is left of `max_reservation`.
    on_request: u32,
    passed_over: Vec<ClassId>,
}

impl Promises {
    /// Whether the next job to be passed over would get a promise, if it asks for this.
    pub fn would_serve(&self, resources: &ResourceSpec) -> bool {
        self.count_for(resources) > 0
    }

    fn count_for(&self, resources: &ResourceSpec) -> u32 {
        let on_request = if resources.reserve { self.on_request } else { 0 };
        if resources.immediate || resources.reservation.is_some() { 0 } else { on_request.max(self.for_first.into()) }
    }

    pub fn passed_over(&mut self, class: ClassId) {
        if self.for_first || self.on_request > 0 {
            self.passed_over.push(class);
        }
    }
}

impl Scheduler {
    /// Drops all promises, to make them anew.
    pub(crate) fn new_promises(&mut self) -> Promises {
        for promise in self.promises.drain(..) {
            promise.counters.iter().for_each(|&counter| self.counters.all[counter].cancel(Holder::Job(promise.job)));
        }
        let config = &self.config.scheduler;
        Promises {
            for_first: config.policy() != Policy::Priority,
            on_request: config.max_reservation,
            passed_over: Vec::new(),
        }
    }

    /// Books room for the classes that were passed over, as far as the job `before`. Returns whether it booked any.
    pub(crate) fn keep_promises(&mut self, promises: &mut Promises, before: Option<JobId>) -> bool {
        let made = self.promises.len();
        for id in std::mem::take(&mut promises.passed_over) {
            let class = &self.classes[id];
            let (count, asks) = (promises.count_for(&class.wish.claim.resources), class.wish.claim.resources.reserve);
            if count == 0 || self.job_reason(id).is_some() {
                continue;
            }
            let jobs = class.jobs.iter().take_while(|(job, _)| Some(**job) != before);
            let tasks =
                jobs.flat_map(|(&job, offer)| offer.tasks.iter().take(offer.allowance as usize).map(move |_| job));
            for job in tasks.take(count as usize).collect::<Vec<_>>() {
                let Some((from, draft)) = self.earliest(id) else { break };
                self.promise(job, from, draft);
                promises.for_first = false;
                promises.on_request = promises.on_request.saturating_sub(asks.into());
            }
        }
        self.promises.len() > made
    }

    fn promise(&mut self, job: JobId, from: Timestamp, draft: Draft) {
        let (until, debits) = (from + draft.length, merged(draft.debits));
        for &(counter, amount) in &debits {
            self.counters.all[counter].book(Booking { holder: Holder::Job(job), from, until, amount });
        }
        self.promises.push(Promise { job, until, counters: debits.into_iter().map(|(counter, _)| counter).collect() });
    }

    /// The first time at which a class fits, if running tasks end as expected and bookings are honoured.
    pub(crate) fn earliest(&mut self, id: ClassId) -> Option<(Timestamp, Draft)> {
        if !self.may_fit_once_all_has_ended(id) {
            return None;
        }
        self.once_shared_room_is_back(id).or_else(|| self.first_fit_along_ends(id))
    }

    /// Whether a claim could run, once all else has ended, with no host or queue having to come back into service.
    pub fn fits_hosts_in_service(&mut self, claim: &Claim) -> bool {
        let id = self.class(claim);
        self.may_fit_once_all_has_ended(id)
    }

    /// Finding out by a walk along the ends would take all of them, for each class whose hosts are down or too small.
    fn may_fit_once_all_has_ended(&mut self, id: ClassId) -> bool {
        let (mut matcher, classes) = self.split(Outlook::Idle);
        let (site, availability) = (matcher.site, matcher.availability);
        let (wish, memory) = classes[id].memory(site, availability);
        let is_in_service = |&id: &InstanceId| !availability.instances[id].conditions.iter().any(lasts);
        let places = site.instance_ids().filter(|id| memory.reach.either.contains(id.0)).filter(is_in_service);
        if wish.slots_together(site).is_some() {
            return Search::new(wish, &memory.reach, places).run(&mut matcher).is_some();
        }
        // Over several hosts, a search that fails may succeed in another order. So only the slots are counted.
        let mut wanted = u64::from(wish.fewest_slots());
        places.map(|id| matcher.counters.all[site.instances[id].slots].capacity.to_u64()).any(|slots| {
            wanted = wanted.saturating_sub(slots);
            wanted == 0
        })
    }

    /// A class that waits for a quota or a licence cannot start before that is back, however many other tasks end.
    /// Mostly it fits just then, where the last of them ran.
    fn once_shared_room_is_back(&mut self, id: ClassId) -> Option<(Timestamp, Draft)> {
        let (mut matcher, classes) = self.split(Outlook::Now);
        let time = matcher.end_of_shared_shortage(&classes[id].wish)?.max(matcher.now + Span(1));
        let latest = self.ends.range(..(time + Span(1), (JobId(0), 0))).rev().take(LATEST_ENDS);
        let parts = latest.flat_map(|(_, key)| &self.holdings[key].allocation.parts);
        let hosts = parts.filter_map(|part| self.site.host_id(&part.instance.host));
        let mut places: Vec<InstanceId> = hosts.flat_map(|host| &self.site.hosts[host].instances).copied().collect();

        let (mut matcher, classes) = self.split(Outlook::At(time));
        let (wish, memory) = classes[id].memory(matcher.site, matcher.availability);
        let mut listed = FixedBitSet::with_capacity(matcher.site.instances.len());
        places.retain(|id| memory.reach.either.contains(id.0) && !listed.put(id.0));
        Some((time, Search::new(wish, &memory.reach, places.iter().copied()).run(&mut matcher)?))
    }

    fn first_fit_along_ends(&mut self, id: ClassId) -> Option<(Timestamp, Draft)> {
        let openings = self.calendar_openings();
        let soonest = self.now + Span(1);
        let booked = self.promises.iter().map(|promise| promise.until);
        let reserved = self.advance.values().map(|advance| advance.reservation.spec.end);
        let mut other_times: Vec<Timestamp> = booked.chain(reserved).chain(openings.iter().copied()).collect();
        other_times.sort_unstable();

        let (site, availability) = (&self.site, &self.availability);
        let (wish, memory) = self.classes[id].memory(site, availability);
        let reach = &memory.reach;
        // Candidates in the order in which their hosts come to have the slots, and for each time how many there are by
        // then. `free` counts a host's slots as its tasks end.
        let needed = i64::from(wish.slots_together(site).unwrap_or(1));
        let free_in = |id: InstanceId| self.counters.all[site.instances[id].slots].free_now().to_u64() as i64;
        let mut free = vec![0; site.hosts.len()];
        reach.either.ones().map(InstanceId).for_each(|id| free[site.instances[id].host] += free_in(id));
        let has_room = |&id: &InstanceId| free[site.instances[id].host] >= needed;
        let mut candidates: Vec<InstanceId> = reach.either.ones().map(InstanceId).filter(has_room).collect();
        let mut known: FixedBitSet = FixedBitSet::with_capacity(site.instances.len());
        known.extend(candidates.iter().map(|id| id.0));
        let mut times: Vec<(Timestamp, usize)> = Vec::new();
        let (mut ends, mut other_times) = (self.ends.iter().peekable(), other_times.into_iter().peekable());
        let mut next_time = |candidates: &mut Vec<InstanceId>| {
            let time =
                ends.peek().map(|(time, _)| *time).into_iter().chain(other_times.peek().copied()).min()?.max(soonest);
            while other_times.next_if(|&other| other <= time).is_some() {}
            while let Some((_, key)) = ends.next_if(|(end, _)| *end <= time) {
                for part in &self.holdings[key].allocation.parts {
                    let Some(host) = site.host_id(&part.instance.host) else { continue };
                    let is_reached = |id: &InstanceId| reach.either.contains(id.0);
                    // A task that is alone on its host may hold more of it than its slots.
                    free[host] += if availability.hosts[host].tasks.len() == 1 { needed } else { part.slots.into() };
                    if free[host] >= needed {
                        let instances = site.hosts[host].instances.iter().copied().filter(is_reached);
                        candidates.extend(instances.filter(|id| !known.put(id.0)));
                    }
                }
            }
            Some((time, candidates.len()))
        };

        let has_bookings = !self.promises.is_empty() || !self.advance.is_empty() || !availability.calendars.is_empty();
        let (advance, zone, now) = (&self.advance, &self.zone, self.now);
        let mut matcher =
            Matcher { site, availability, advance, counters: &mut self.counters, zone, now, outlook: Outlook::Now };
        // Room that is still busy is promised first, which leaves what is idle to others.
        let mut fit = |candidates: &[InstanceId], (time, count): (Timestamp, usize)| {
            matcher.outlook = Outlook::At(time);
            Search::new(wish, reach, candidates[..count].iter().rev().copied())
                .run(&mut matcher)
                .map(|draft| (time, draft))
        };

        let (mut failed, mut stride) = (0, 1);
        let mut best = loop {
            // A calendar may have closed again by the end of a stride, so none goes past an opening.
            for _ in 0..stride {
                let Some(next) = next_time(&mut candidates) else { break };
                times.push(next);
                if openings.binary_search(&next.0).is_ok() {
                    break;
                }
            }
            if let Some(found) = fit(&candidates, *times[failed..].last()?) {
                break found;
            }
            failed = times.len();
            stride = if has_bookings && failed < SINGLE_STEPS { 1 } else { failed };
        };
        let mut fits = times.len() - 1;
        while failed < fits {
            let middle = failed.midpoint(fits);
            match fit(&candidates, times[middle]) {
                Some(found) => (best, fits) = (found, middle),
                None => failed = middle + 1,
            }
        }
        Some(best)
    }
}
