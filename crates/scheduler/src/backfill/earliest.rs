//! When a blocked class could start, if running tasks end as expected and bookings are honoured.

use fixedbitset::FixedBitSet;
use model::api::QueueCondition;
use model::{Span, Timestamp};

use super::gallop::galloping_search;
use super::timeline::ReleaseTimeline;
use crate::ids::{ClassId, InstanceId};
use crate::place::filter::is_indefinite;
use crate::place::matcher::Scenario;
use crate::place::search::search;
use crate::place::tentative::TentativePlacement;
use crate::scheduler::Scheduler;
use crate::task::ClassKey;

/// Bookings make room come and go, so this many times are tried one by one before the search takes longer strides.
const LINEAR_STEPS: usize = 32;
/// A class that waits for a shared pool is first tried on the hosts of this many tasks.
const LATEST_ENDS: usize = 64;

impl Scheduler {
    /// Without bookings, room only grows with time, so the result is exact. Bookings can take room away again. Beyond
    /// the first [`LINEAR_STEPS`] times, the one that is found then fits, but may not be the earliest.
    pub(crate) fn earliest_start(&mut self, class: ClassId) -> Option<(Timestamp, TentativePlacement)> {
        // Finding this out along the timeline would take all of it, for each class whose hosts are down or too small.
        if !self.may_fit_once_all_has_ended(class, is_indefinite) {
            return None;
        }
        self.start_after_shared_shortage(class).or_else(|| self.start_along_timeline(class))
    }

    /// Whether a class could run, once all else has ended, in the queue instances that have no condition that `is_closed`.
    pub fn fits_open_queues(&mut self, key: &ClassKey, is_closed: impl Fn(&QueueCondition) -> bool) -> bool {
        let class = self.class(key);
        self.may_fit_once_all_has_ended(class, |condition| is_indefinite(condition) && is_closed(condition))
    }

    fn may_fit_once_all_has_ended(&mut self, class: ClassId, is_closed: impl Fn(&QueueCondition) -> bool) -> bool {
        let request = &*self.request_of(class);
        let (mut matcher, classes, _) = self.split(Scenario::Idle);
        let site = matcher.site;
        let availability = matcher.availability;
        let eligibility = &*classes.group_of(class).eligibility;
        let is_usable = |&id: &InstanceId| {
            eligibility.either.contains(id.0) && !availability.instance(id).conditions.iter().any(&is_closed)
        };
        let usable = site.instance_ids().filter(is_usable);
        if request.slots_on_one_host().is_some() {
            return search(&mut matcher, request, eligibility, usable).placement.is_some();
        }
        // Over several hosts, a search that fails may succeed in another order. So only the slots are counted.
        let mut slots = 0;
        for id in usable {
            slots += matcher.pools[site.instances[id].slots].capacity.to_u64();
            if slots >= request.min_slots().into() {
                return true;
            }
        }
        false
    }

    /// A class that waits for a quota or a licence cannot start before that is back, however many other tasks end.
    /// Mostly it fits just then, where the last of them ran.
    fn start_after_shared_shortage(&mut self, class: ClassId) -> Option<(Timestamp, TentativePlacement)> {
        let request = &*self.request_of(class);
        let (mut matcher, classes, running) = self.split(Scenario::Now);
        let site = matcher.site;
        let eligibility = &*classes.group_of(class).eligibility;
        let time = matcher.end_of_shared_shortage(request)?.max(matcher.now + Span(1));
        let mut candidates = Vec::new();
        let mut is_candidate = FixedBitSet::with_capacity(site.instances.len());
        for task in running.ending_by(time).take(LATEST_ENDS) {
            for host in running.allocation(task).parts.iter().filter_map(|part| site.host_id(&part.instance.host)) {
                for &id in &site.hosts[host].instances {
                    if eligibility.either.contains(id.0) && !is_candidate.put(id.0) {
                        candidates.push(id);
                    }
                }
            }
        }
        matcher.scenario = Scenario::At(time);
        let placement = search(&mut matcher, request, eligibility, candidates.iter().copied()).placement?;
        Some((time, placement))
    }

    fn start_along_timeline(&mut self, class: ClassId) -> Option<(Timestamp, TentativePlacement)> {
        let has_bookings =
            !self.backfill.is_empty() || !self.advance.is_empty() || !self.availability.calendars().is_empty();
        let linear_steps = if has_bookings { LINEAR_STEPS } else { 0 };
        let booking_ends = self.backfill.ends().chain(self.advance.ends()).collect();

        let request = &*self.request_of(class);
        let (mut matcher, classes, running) = self.split(Scenario::Now);
        let eligibility = &*classes.group_of(class).eligibility;
        let needed_slots = request.slots_on_one_host().unwrap_or(1);
        let mut timeline = ReleaseTimeline::new(&matcher, running, eligibility, needed_slots, booking_ends);
        galloping_search(&mut timeline, linear_steps, |timeline, position| {
            let (time, candidates) = timeline.point(position);
            matcher.scenario = Scenario::At(time);
            Some((time, search(&mut matcher, request, eligibility, candidates).placement?))
        })
    }
}
