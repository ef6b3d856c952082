//! Laying a task's slots over hosts. A serial task is the case of one host and one slot.

use fixedbitset::FixedBitSet;
use model::config::AllocationRule;
use model::job::{Allocation, Part};

use crate::counter::Debit;
use crate::matching::{Draft, Matcher, Miss};
use crate::reach::Reach;
use crate::site::{HostId, InstanceId, PeId, Site};
use crate::size_limits::SizeLimits;
use crate::wish::Wish;

/// One search for room, and what it learned on the way.
pub(crate) struct Search<'a, I> {
    pub wish: &'a Wish,
    reach: &'a Reach,
    /// The instances to try, best first.
    pub order: I,
    /// Instances that will have no room for this wish until something changes on their host.
    pub spent: Vec<InstanceId>,
    /// Some miss may pass with no change on its host.
    pub uncertain: bool,
    /// The wish cannot start before this counter has this much free.
    pub awaited: Option<Debit>,
    /// The most slots that were on offer.
    pub offered: u32,
    /// For a shape that spreads, the part that came up short in the best queue, and how much of it had room.
    pub short: Option<(usize, u32)>,
}

impl Site {
    pub(crate) fn allocation_rule(&self, pe: Option<PeId>) -> AllocationRule {
        pe.map_or(AllocationRule::OneHost, |pe| self.pes[pe].0.allocation_rule)
    }

    pub(crate) fn allocation(&self, draft: &Draft) -> Allocation {
        let mut places = std::collections::BTreeMap::new();
        let mut parts: Vec<Part> = Vec::with_capacity(1);
        for &(id, slots) in &draft.takes {
            let at = *places.entry(id).or_insert_with(|| {
                parts.push(Part { instance: self.instances[id].name.clone(), slots: 0 });
                parts.len() - 1
            });
            parts[at].slots += slots;
        }
        let pe = draft.pe.map(|pe| self.pes[pe].0.pe_name.clone());
        Allocation { pe, parts, slot_numbers: Vec::new(), grants: Vec::new(), bound: draft.bound.clone() }
    }
}

impl Wish {
    /// The parallel environments to try; for a serial wish, the lack of one.
    pub(crate) fn pe_choices(&self) -> impl Iterator<Item = Option<PeId>> + '_ {
        self.pes.iter().copied().map(Some).chain((!self.is_parallel()).then_some(None))
    }
}

/// Slots come in multiples of this.
pub(crate) fn unit(rule: AllocationRule) -> u32 {
    if let AllocationRule::PerHost(slots) = rule { slots.max(1) } else { 1 }
}

impl<'a, I: Iterator<Item = InstanceId> + Clone> Search<'a, I> {
    pub fn new(wish: &'a Wish, reach: &'a Reach, order: I) -> Self {
        Self { wish, reach, order, spent: Vec::new(), uncertain: false, awaited: None, offered: 0, short: None }
    }

    /// The draft with the most slots that the wish allows. The counters are left as they were.
    pub fn run(&mut self, matcher: &mut Matcher) -> Option<Draft> {
        let (wish, mut best) = (self.wish, None::<Draft>);
        for pe in wish.pe_choices() {
            if let Some((_, awaited)) = matcher.shared_shortage(wish, pe) {
                self.awaited = awaited.filter(|_| wish.pes.len() <= 1);
                self.uncertain = true;
                continue;
            }
            let found = if wish.spreads() { self.spread(matcher) } else { self.with_pe(matcher, pe) };
            if found.as_ref().map(|draft| draft.slots) > best.as_ref().map(|draft| draft.slots) {
                best = found;
            }
            if best.as_ref().is_some_and(|draft| Some(draft.slots) == wish.most_slots_within(u32::MAX, 1)) {
                break;
            }
        }
        matcher.bind(wish, best?)
    }

    fn with_pe(&mut self, matcher: &mut Matcher, pe: Option<PeId>) -> Option<Draft> {
        let (wish, reach, rule) = (self.wish, self.reach, matcher.site.allocation_rule(pe));
        let most = wish.most_slots_within(u32::MAX, unit(rule))?;
        let mut best: Option<(u32, InstanceId)> = None;
        let together = wish.slots_together(matcher.site);
        for master in self.order.clone().filter(|id| reach.master.contains(id.0)) {
            if together.is_some_and(|slots| matcher.is_plainly_full(wish, matcher.site.instances[master].host, slots)) {
                matcher.counters.probes += 1;
                self.spent.push(master);
                continue;
            }
            let was_uncertain = std::mem::take(&mut self.uncertain);
            let draft = self.gather(matcher, pe, master, most);
            if draft.slots == most {
                return Some(draft);
            }
            self.offered = self.offered.max(draft.slots);
            let count = wish.most_slots_within(draft.slots, unit(rule));
            if count > best.map(|(count, _)| count) {
                best = count.map(|count| (count, master));
            }
            if count.is_none() && rule == AllocationRule::OneHost && wish.pes.len() <= 1 && !self.uncertain {
                self.spent.push(master);
            }
            self.uncertain |= was_uncertain;
            // Over several hosts the total is the same whichever of them runs the script.
            if rule != AllocationRule::OneHost && draft.slots > 0 && reach.master.is_subset(&reach.slots) {
                break;
            }
        }
        let (count, master) = best?;
        Some(self.gather(matcher, pe, master, count)).filter(|draft| draft.slots == count)
    }

    /// As many slots as the rule gives, up to `target`, with the script on `master`.
    fn gather(&mut self, matcher: &mut Matcher, pe: Option<PeId>, master: InstanceId, target: u32) -> Draft {
        let (site, rule) = (matcher.site, matcher.site.allocation_rule(pe));
        let mut draft = matcher.draft(self.wish, pe, master);
        let limits = SizeLimits::of(site, self.wish, master);
        let target = target.min(limits.slots);
        let share = match rule {
            AllocationRule::OneHost | AllocationRule::FillUp => target,
            AllocationRule::RoundRobin | AllocationRule::PerHost(_) => unit(rule),
        };
        let share = share.min(limits.slots_per_host);
        let home = site.instances[master].host;
        let first = if self.reach.slots.contains(master.0) { share } else { 1 };
        let (taken, miss) = matcher.take(self.wish, &mut draft, master, first);
        self.note(miss);
        if taken > 0 && taken + self.fill(matcher, &mut draft, home, share - taken) < unit(rule) {
            matcher.roll_back(&mut draft, (0, 0));
        }

        if rule != AllocationRule::OneHost && (1..target).contains(&draft.slots) {
            let mut seen = FixedBitSet::with_capacity(site.hosts.len());
            seen.insert(home.0);
            let mut used = vec![home];
            for host in self.order.clone().map(|id| site.instances[id].host).filter(|host| !seen.put(host.0)) {
                if used.len() >= limits.hosts as usize {
                    break;
                }
                let (mark, wanted) = ((draft.takes.len(), draft.debits.len()), share.min(target - draft.slots));
                if self.fill(matcher, &mut draft, host, wanted) < unit(rule) {
                    matcher.roll_back(&mut draft, mark);
                } else if draft.slots < target {
                    used.push(host);
                } else {
                    break;
                }
            }
            if rule == AllocationRule::RoundRobin && draft.slots < target {
                // In later rounds the script's host waits for its turn, which `-masterq` may have put after others.
                let ahead = self.order.clone().map(|id| site.instances[id].host).take_while(|&host| host != home);
                let ahead: FixedBitSet = ahead.map(|host| host.0).collect();
                used.sort_by_key(|host| !ahead.contains(host.0));
            }
            let mut rounds = 1;
            while rule == AllocationRule::RoundRobin && !used.is_empty() && rounds < limits.slots_per_host {
                rounds += 1;
                used.retain(|&host| draft.slots < target && self.fill(matcher, &mut draft, host, 1) == 1);
            }
        }
        matcher.lift(&draft);
        draft
    }

    /// Takes up to `wanted` slots from a host's queues.
    fn fill(&mut self, matcher: &mut Matcher, draft: &mut Draft, host: HostId, wanted: u32) -> u32 {
        let mut taken = 0;
        for &id in &matcher.site.hosts[host].instances {
            if taken < wanted && self.reach.slots.contains(id.0) {
                let (slots, miss) = matcher.take(self.wish, draft, id, wanted - taken);
                self.note(miss);
                taken += slots;
            }
        }
        taken
    }

    pub fn note(&mut self, miss: Option<Miss>) {
        self.uncertain |= miss.is_some_and(|miss| !miss.local);
    }
}
