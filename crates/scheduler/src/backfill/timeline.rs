//! The times at which room may come free for one class, each with the queue instances that are worth testing by then.

use std::collections::btree_set;
use std::iter::Peekable;

use fixedbitset::FixedBitSet;
use model::{Span, Timestamp};

use super::gallop::LazySequence;
use crate::hosts::availability::Availability;
use crate::ids::{HostId, InstanceId};
use crate::place::eligibility::Eligibility;
use crate::place::matcher::Matcher;
use crate::running::RunningTasks;
use crate::site::tables::Site;
use crate::task::TaskKey;

pub(super) struct ReleaseTimeline<'a> {
    site: &'a Site,
    availability: &'a Availability,
    running: &'a RunningTasks,
    eligibility: &'a Eligibility,
    /// An overdue task is expected to end at this time.
    soonest: Timestamp,
    task_ends: Peekable<btree_set::Iter<'a, (Timestamp, TaskKey)>>,
    /// The ends of bookings and the openings of calendars, the latest first.
    other_times: Vec<Timestamp>,
    calendar_openings: &'a [Timestamp],
    /// What a host must have free to be a candidate, and what each has as far as the timeline has come.
    needed_slots: u64,
    free_slots: Vec<u64>,
    /// In the order in which their hosts come to have the slots.
    candidates: Vec<InstanceId>,
    is_candidate: FixedBitSet,
    /// Each time, with how many candidates there are by then.
    points: Vec<(Timestamp, usize)>,
}

impl<'a> ReleaseTimeline<'a> {
    pub fn new<'m: 'a>(
        matcher: &Matcher<'m>,
        running: &'a RunningTasks,
        eligibility: &'a Eligibility,
        needed_slots: u32,
        booking_ends: Vec<Timestamp>,
    ) -> Self {
        let site = matcher.site;
        let calendar_openings = matcher.availability.calendars().openings(&site.config, matcher.now);
        let mut other_times = booking_ends;
        other_times.extend(calendar_openings);
        other_times.sort_unstable_by(|a, b| b.cmp(a));
        let mut free_slots = vec![0; site.hosts.len()];
        for instance in eligibility.instances().map(|id| &site.instances[id]) {
            free_slots[instance.host] += matcher.pools[instance.slots].free_now().to_u64();
        }
        let has_room = |&id: &InstanceId| free_slots[site.instances[id].host] >= u64::from(needed_slots);
        let candidates: Vec<InstanceId> = eligibility.instances().filter(has_room).collect();
        let mut is_candidate = FixedBitSet::with_capacity(site.instances.len());
        is_candidate.extend(candidates.iter().map(|id| id.0));
        Self {
            site,
            availability: matcher.availability,
            running,
            eligibility,
            soonest: matcher.now + Span(1),
            task_ends: running.ends().iter().peekable(),
            other_times,
            calendar_openings,
            needed_slots: needed_slots.into(),
            free_slots,
            candidates,
            is_candidate,
            points: Vec::new(),
        }
    }

    /// A point's time and candidates. Room that is still busy comes first, which leaves what is idle to others.
    pub fn point(&self, position: usize) -> (Timestamp, impl Iterator<Item = InstanceId> + Clone) {
        let (time, count) = self.points[position];
        (time, self.candidates[..count].iter().rev().copied())
    }

    fn add_point(&mut self) -> Option<Timestamp> {
        let next_end = self.task_ends.peek().map(|(time, _)| *time);
        let time = next_end.into_iter().chain(self.other_times.last().copied()).min()?.max(self.soonest);
        while self.other_times.last().is_some_and(|&other| other <= time) {
            self.other_times.pop();
        }
        while let Some(&(_, task)) = self.task_ends.next_if(|(end, _)| *end <= time) {
            for part in &self.running.allocation(task).parts {
                if let Some(host) = self.site.host_id(&part.instance.host) {
                    self.release(host, part.slots);
                }
            }
        }
        self.points.push((time, self.candidates.len()));
        Some(time)
    }

    fn release(&mut self, host: HostId, slots: u32) {
        // A task that is alone on its host may hold more of it than its slots.
        let is_alone = self.availability.host(host).tasks.len() == 1;
        self.free_slots[host] += if is_alone { self.needed_slots } else { slots.into() };
        if self.free_slots[host] < self.needed_slots {
            return;
        }
        for &id in &self.site.hosts[host].instances {
            if self.eligibility.either.contains(id.0) && !self.is_candidate.put(id.0) {
                self.candidates.push(id);
            }
        }
    }
}

impl LazySequence for ReleaseTimeline<'_> {
    fn extend(&mut self, count: usize) -> usize {
        for _ in 0..count {
            let Some(time) = self.add_point() else { break };
            // A calendar may have closed again by the end of a stride, so none goes past an opening.
            if self.calendar_openings.binary_search(&time).is_ok() {
                break;
            }
        }
        self.points.len()
    }
}
