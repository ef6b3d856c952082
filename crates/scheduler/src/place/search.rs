//! The placer: it lays a task's slots over hosts, as its layout says. A serial task is the case of one host and one slot.

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use model::Name;
use model::resource::{Distribution, LayoutPart};
use smallvec::SmallVec;

pub(crate) use super::assignment::ShortPart;
use super::assignment::assign_hosts;
use super::eligibility::Eligibility;
use super::matcher::Matcher;
use super::size_limits::SizeLimits;
use super::tentative::TentativePlacement;
use crate::ids::{HostId, InstanceId};
use crate::pools::pool::Debit;
use crate::request::{Choice, CompiledRequest};

/// What a search found, and what it learned on the way.
#[derive(Default)]
pub(crate) struct Outcome {
    pub placement: Option<TentativePlacement>,
    /// Instances that will have no room for this request until something changes on their host.
    pub exhausted: Vec<InstanceId>,
    /// Some rejection may pass with no change on its host.
    pub is_uncertain: bool,
    /// The request cannot start before this pool has this much free.
    pub awaited: Option<Debit>,
    /// The most slots that were found together.
    pub most_slots: u32,
    /// For a layout in a single queue, how far it got in the best one.
    pub short: Option<ShortPart>,
}

/// Finds the placement with the most slots that the request allows, among `order`, best first. It leaves the pools as
/// they were.
pub(crate) fn search(
    matcher: &mut Matcher,
    request: &CompiledRequest,
    eligibility: &Eligibility,
    order: impl Iterator<Item = InstanceId> + Clone,
) -> Outcome {
    let mut search = Search { matcher, request, eligibility, order, outcome: Outcome::default() };
    let placement = search.best_of_all_layouts();
    Outcome { placement, ..search.outcome }
}

struct Search<'s, 'm, I> {
    matcher: &'s mut Matcher<'m>,
    request: &'s CompiledRequest,
    eligibility: &'s Eligibility,
    order: I,
    outcome: Outcome,
}

/// One try at a layout, with the script on one instance.
struct Trial<'a> {
    choice: Choice<'a>,
    first: InstanceId,
    limits: SizeLimits,
    /// The part that each host is kept for, where that was decided beforehand.
    assignment: Option<&'a HashMap<HostId, usize>>,
    placement: TentativePlacement,
    /// In the order in which they were added.
    hosts: SmallVec<[HostId; 2]>,
    /// The first part that has fewer hosts or ranks than it needs.
    short: Option<ShortPart>,
}

impl Trial<'_> {
    fn has_exactly(&self, slots: u32) -> bool {
        self.short.is_none() && self.placement.slots == slots
    }
}

impl<I: Iterator<Item = InstanceId> + Clone> Search<'_, '_, I> {
    fn best_of_all_layouts(&mut self) -> Option<TentativePlacement> {
        let request = self.request;
        let mut best: Option<TentativePlacement> = None;
        for choice in request.choices() {
            if let Some((_, awaited)) = self.matcher.shared_shortage(request, choice.pe) {
                if request.choices().len() == 1 {
                    self.outcome.awaited = awaited;
                }
                self.outcome.is_uncertain = true;
                continue;
            }
            let Some(found) = self.place(choice) else { continue };
            let is_largest_possible = found.slots == choice.layout.max_slots();
            if best.as_ref().is_none_or(|best| found.slots > best.slots) {
                best = Some(found);
            }
            if is_largest_possible {
                break;
            }
        }
        self.matcher.bind(request, best?)
    }

    /// Tries each instance in turn for the script, until the layout has all the slots that it could use.
    fn place(&mut self, choice: Choice) -> Option<TentativePlacement> {
        let site = self.matcher.site;
        let layout = choice.layout;
        let most = layout.max_slots_within(u32::MAX)?;
        let is_on_one_host = self.request.slots_on_one_host().is_some();
        let mut best: Option<(u32, InstanceId)> = None;
        let mut tried_queues: Vec<&Name> = Vec::new();
        if layout.single_queue {
            self.outcome.short = Some(ShortPart::default());
        }
        for first in self.order.clone() {
            let instance = &site.instances[first];
            if !self.eligibility.script.contains(first.0) || tried_queues.contains(&&instance.name.queue) {
                continue;
            }
            if is_on_one_host && self.matcher.is_plainly_full(self.request, instance.host) {
                self.matcher.pools.probes += 1;
                self.outcome.exhausted.push(first);
                continue;
            }

            let was_uncertain = std::mem::take(&mut self.outcome.is_uncertain);
            let mut trial = self.gather(choice, first, most, None);
            let slots = trial.placement.slots;
            if trial.has_exactly(most) {
                return Some(trial.placement);
            }
            if slots > 0 && layout.parts.len() > 1 {
                // An earlier part may have taken the only hosts that suit a later one.
                match self.gather_by_assignment(choice, &instance.name.queue) {
                    Ok(placement) => return Some(placement),
                    Err(short) => trial.short = Some(short),
                }
            }
            let usable = if trial.short.is_none() { layout.max_slots_within(slots) } else { None };
            if let Some(usable) = usable
                && best.is_none_or(|(known, _)| usable > known)
            {
                best = Some((usable, first));
            }
            let is_only_way = layout.is_one_host() && self.request.choices().len() == 1;
            if usable.is_none() && is_only_way && !self.outcome.is_uncertain {
                self.outcome.exhausted.push(first);
            }
            self.outcome.is_uncertain |= was_uncertain;
            self.outcome.most_slots = self.outcome.most_slots.max(slots);

            // Over several hosts the total is the same whichever of them runs the script.
            if layout.single_queue && slots > 0 {
                self.outcome.short = self.outcome.short.max(trial.short);
                tried_queues.push(&instance.name.queue);
            } else if !layout.is_one_host() && slots > 0 && self.eligibility.script.is_subset(&self.eligibility.slots) {
                break;
            }
        }
        let (slots, first) = best?;
        let trial = self.gather(choice, first, slots, None);
        if trial.has_exactly(slots) { Some(trial.placement) } else { None }
    }

    /// As many slots as the layout gets, up to `target`, with the script on `first`.
    fn gather<'t>(
        &mut self,
        choice: Choice<'t>,
        first: InstanceId,
        target: u32,
        assignment: Option<&'t HashMap<HostId, usize>>,
    ) -> Trial<'t> {
        let limits = SizeLimits::of(self.matcher.site, self.request, first);
        let placement = self.matcher.begin(self.request, choice.pe, first);
        let mut trial = Trial { choice, first, limits, assignment, placement, hosts: SmallVec::new(), short: None };
        let parts = &choice.layout.parts;
        for (index, part) in parts.iter().enumerate() {
            let slots_before = trial.placement.slots;
            let hosts_before = trial.hosts.len();
            let wanted = if parts.len() == 1 { target.min(limits.slots) } else { part.min_slots() };
            self.gather_part(&mut trial, index, slots_before + wanted);
            let slots = trial.placement.slots - slots_before;
            if slots < part.min_slots() || trial.hosts.len() - hosts_before < part.hosts.min as usize {
                trial.short = Some(ShortPart { part: index, found: slots / part.slot_step() });
                break;
            }
        }
        self.matcher.undo(&trial.placement);
        trial
    }

    /// Adds hosts for one part until the placement has `target` slots, or no host is left.
    fn gather_part(&mut self, trial: &mut Trial, index: usize, target: u32) {
        let site = self.matcher.site;
        let part = &trial.choice.layout.parts[index];
        let earlier_hosts = trial.hosts.len();
        let max_hosts = earlier_hosts + part.hosts.max.min(trial.limits.hosts) as usize;
        if index == 0 {
            self.add_first_host(trial, self.share(trial, part, 0, target));
            if trial.hosts.is_empty() {
                return;
            }
        }
        if trial.placement.slots < target && trial.hosts.len() < max_hosts {
            let mut seen = FixedBitSet::with_capacity(site.hosts.len());
            seen.extend(trial.hosts.iter().map(|host| host.0));
            for id in self.order.clone() {
                let host = site.instances[id].host;
                let is_kept_for_another = trial.assignment.is_some_and(|parts| parts.get(&host) != Some(&index));
                if !self.is_in_its_queue(trial, id) || is_kept_for_another || seen.put(host.0) {
                    continue;
                }
                let mark = trial.placement.mark();
                let share = self.share(trial, part, trial.hosts.len() - earlier_hosts, target);
                if self.fill(trial, index, host, share) < part.slot_step() {
                    self.matcher.roll_back(&mut trial.placement, mark);
                    continue;
                }
                trial.hosts.push(host);
                if trial.placement.slots >= target || trial.hosts.len() >= max_hosts {
                    break;
                }
            }
        }
        if trial.choice.layout.distribution == Distribution::Cyclic && part.ranks_per_host.is_none() {
            self.deal_further_rounds(trial, index, target);
        }
    }

    /// The slots to ask of the next host of a part that has `hosts` already.
    fn share(&self, trial: &Trial, part: &LayoutPart, hosts: usize, target: u32) -> u32 {
        let missing = target - trial.placement.slots;
        let share = if part.ranks_per_host.is_some() || trial.choice.layout.distribution == Distribution::Cyclic {
            part.slot_step()
        } else {
            // Each host that it must still have is left a rank.
            let later_hosts = part.hosts.min.saturating_sub(hosts as u32 + 1);
            missing.saturating_sub(later_hosts.saturating_mul(part.slot_step()))
        };
        share.min(missing).min(trial.limits.slots_per_host)
    }

    /// The script's instance comes first, and then the other queues of its host.
    fn add_first_host(&mut self, trial: &mut Trial, share: u32) {
        let first = trial.first;
        let host = self.matcher.site.instances[first].host;
        let mark = trial.placement.mark();
        let wanted = if self.eligibility.slots.contains(first.0) { share } else { 1 };
        let mut taken = self.take(trial, 0, first, wanted);
        if taken == 0 {
            return;
        }
        taken += self.fill(trial, 0, host, share.saturating_sub(taken));
        if taken < trial.choice.layout.parts[0].slot_step() {
            self.matcher.roll_back(&mut trial.placement, mark);
        } else {
            trial.hosts.push(host);
        }
    }

    /// Gives each host one more rank in turn, for as long as any takes one.
    fn deal_further_rounds(&mut self, trial: &mut Trial, index: usize, target: u32) {
        if trial.placement.slots >= target {
            return;
        }
        let site = self.matcher.site;
        let step = trial.choice.layout.parts[index].slot_step();
        // In these rounds the script's host waits for its turn, which a list of master queues may have put after others.
        let first_host = site.instances[trial.first].host;
        let ahead = self.order.clone().map(|id| site.instances[id].host).take_while(|&host| host != first_host);
        let ahead: FixedBitSet = ahead.map(|host| host.0).collect();
        let mut hosts = trial.hosts.clone();
        hosts.sort_by_key(|host| !ahead.contains(host.0));
        let mut rounds = 1;
        while !hosts.is_empty() && rounds < trial.limits.slots_per_host / step {
            rounds += 1;
            hosts.retain(|host| trial.placement.slots < target && self.fill(trial, index, *host, step) == step);
        }
    }

    /// Takes up to `wanted` slots from a host's queues. Returns how many.
    fn fill(&mut self, trial: &mut Trial, index: usize, host: HostId, wanted: u32) -> u32 {
        let mut taken = 0;
        for &id in &self.matcher.site.hosts[host].instances {
            if taken < wanted && self.eligibility.slots.contains(id.0) && self.is_in_its_queue(trial, id) {
                taken += self.take(trial, index, id, wanted - taken);
            }
        }
        taken
    }

    fn is_in_its_queue(&self, trial: &Trial, id: InstanceId) -> bool {
        let instances = &self.matcher.site.instances;
        !trial.choice.layout.single_queue || instances[id].name.queue == instances[trial.first].name.queue
    }

    fn take(&mut self, trial: &mut Trial, index: usize, id: InstanceId, wanted: u32) -> u32 {
        let request = self.request.of_part(index);
        if request.own_part().is_some() && request.check_eligible(self.matcher.site, id).is_err() {
            return 0;
        }
        let room = self.matcher.take(request, &mut trial.placement, id, wanted);
        self.outcome.is_uncertain |= room.rejection.is_some_and(|rejection| !rejection.is_local);
        room.slots
    }

    /// For a layout of several parts, decides first which hosts of a queue go to which.
    fn gather_by_assignment(&mut self, choice: Choice, queue: &Name) -> Result<TentativePlacement, ShortPart> {
        let site = self.matcher.site;
        let parts = &choice.layout.parts;
        let instances: Vec<InstanceId> =
            self.order.clone().filter(|&id| site.instances[id].name.queue == *queue).collect();
        let mut suitable = vec![Vec::new(); parts.len()];
        for (index, part) in parts.iter().enumerate() {
            let request = self.request.of_part(index);
            for (position, &id) in instances.iter().enumerate() {
                if request.check_eligible(site, id).is_ok() {
                    let room = self.matcher.probe(request, choice.pe, id, part.slot_step());
                    self.outcome.is_uncertain |= room.rejection.is_some_and(|rejection| !rejection.is_local);
                    if room.slots == part.slot_step() {
                        suitable[index].push(position);
                    }
                }
            }
        }
        let wanted: Vec<u32> = parts.iter().map(|part| part.hosts.min).collect();
        let owners = assign_hosts(&suitable, &wanted, instances.len())?;

        let mut assignment = HashMap::default();
        let mut first = None;
        for (&id, owner) in instances.iter().zip(owners) {
            if let Some(part) = owner {
                assignment.insert(site.instances[id].host, part);
            }
            if owner == Some(0) {
                first = first.or(Some(id));
            }
        }
        let first = first.ok_or(ShortPart::default())?;
        let trial = self.gather(choice, first, choice.layout.min_slots(), Some(&assignment));
        match trial.short {
            Some(short) => Err(short),
            None => Ok(trial.placement),
        }
    }
}
