//! How much room one queue instance has for one wish. Placements and reasons both come from here.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use model::binding::Bound;
use model::config::{Consumable, GLOBAL_HOST, Relation};
use model::reason::{HostReason, InsufficientResource, Origin};
use model::{Amount, ReservationId, Span, Timestamp, Value};
use smallvec::SmallVec;

use crate::advance::Advance;
use crate::availability::Availability;
use crate::counter::{CounterId, Counters, Debit};
use crate::site::{HostId, InstanceId, PeId, Site, value_of, whole_place};
use crate::wish::{Need, Wish};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outlook {
    Now,
    /// Running tasks have ended as expected, and what passes by itself (load, subordination) has passed.
    At(Timestamp),
    /// Nothing runs, and every queue is open.
    Idle,
}

pub(crate) struct Matcher<'a> {
    pub site: &'a Site,
    pub availability: &'a Availability,
    pub advance: &'a BTreeMap<ReservationId, Advance>,
    pub counters: &'a mut Counters,
    pub zone: &'a TimeZone,
    pub now: Timestamp,
    pub outlook: Outlook,
}

/// A placement in the making. What it has taken stands in the counters' `drafted` until it is rolled back.
#[derive(Clone, Debug, Default)]
pub(crate) struct Draft {
    pub pe: Option<PeId>,
    /// The first holds the script. An instance may stand more than once.
    pub takes: Vec<(InstanceId, u32)>,
    pub debits: Vec<Debit>,
    pub slots: u32,
    pub length: Span,
    pub bound: Option<Box<Bound>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Miss {
    pub host_reason: HostReason,
    /// It holds until something changes on that very host.
    pub local: bool,
}

impl Miss {
    pub fn local(host_reason: HostReason) -> Self {
        Self { host_reason, local: true }
    }
}

/// One counter that a slot here would draw on.
#[derive(Clone, Copy)]
struct Charge {
    counter: CounterId,
    need: Need,
    /// What is taken whatever the number of slots, unless the draft has already paid it.
    once: Amount,
}

impl Charge {
    fn per_slot(&self) -> Amount {
        if self.need.per == Consumable::PerSlot { self.need.each } else { Amount::ZERO }
    }

    fn for_slots(&self, slots: u32) -> Amount {
        self.once + self.per_slot().times(slots)
    }

    fn slots_within(&self, free: Amount) -> u32 {
        if self.for_slots(1) == Amount::ZERO { u32::MAX } else { (free - self.once).holds(self.per_slot()) }
    }
}

impl Matcher<'_> {
    pub fn start(&self) -> Timestamp {
        if let Outlook::At(time) = self.outlook { time } else { self.now }
    }

    /// An empty draft for a task whose script would run on `master`.
    pub fn draft(&self, wish: &Wish, pe: Option<PeId>, master: InstanceId) -> Draft {
        let reservation = wish.claim.resources.reservation.and_then(|id| self.advance.get(&id));
        let left = reservation.map_or(Span::FOREVER, |advance| advance.reservation.spec.end - self.start());
        let length =
            if wish.must_last { wish.run_time } else { self.site.instances[master].bound(wish.run_time.min(left)) };
        Draft { pe, length, ..Draft::default() }
    }

    /// Adds up to `wanted` slots on an instance to the draft. Returns how many, and if too few, what ran out.
    pub fn take(&mut self, wish: &Wish, draft: &mut Draft, id: InstanceId, wanted: u32) -> (u32, Option<Miss>) {
        self.counters.probes += 1;
        if let Err(miss) = self.check_open(wish, draft, id) {
            return (0, Some(miss));
        }
        let charges = self.charges(wish, draft, Some(id));
        let (mut granted, mut miss) = self.load_room(wish, draft, id, wanted);
        for charge in charges.iter().chain(&self.whole_host(wish, id)) {
            if let Some((fewer, found)) = self.shortage(charge, draft.length, granted, wanted) {
                (granted, miss) = (fewer, Some(found));
            }
        }
        if wish.binding.is_some()
            && let Some((fewer, found)) =
                self.core_shortage(wish, self.site.instances[id].host, draft.length, granted, wanted)
        {
            (granted, miss) = (fewer, Some(found));
        }
        if granted > 0 {
            self.apply(draft, id, granted, &charges);
            self.take_rest_of_host(wish, draft, id);
        }
        (granted, miss)
    }

    /// Adds slots to the draft whether or not there is room, for what is already running or promised.
    pub fn force(&mut self, wish: &Wish, draft: &mut Draft, id: InstanceId, slots: u32) {
        let charges = self.charges(wish, draft, Some(id));
        self.apply(draft, id, slots, &charges);
        self.take_rest_of_host(wish, draft, id);
    }

    /// For a wish that shares no host, all of each counter of slots there.
    fn whole_host(&self, wish: &Wish, id: InstanceId) -> Vec<Charge> {
        if !wish.claim.resources.whole_hosts {
            return Vec::new();
        }
        let (site, host) = (self.site, &self.site.hosts[self.site.instances[id].host]);
        let reserved = wish.claim.resources.reservation.and_then(|id| self.advance.get(&id));
        let counters = host.instances.iter().map(|&id| site.instances[id].slots).chain(host.layer.counter(site.slots));
        let all_of = |counter: CounterId| {
            let once = self.counters.all[counter].capacity;
            Charge { counter, need: Need { complex: site.slots, each: once, per: Consumable::PerHost }, once }
        };
        counters.map(|counter| reserved.map_or(counter, |advance| advance.stand_in_for(counter))).map(all_of).collect()
    }

    fn take_rest_of_host(&mut self, wish: &Wish, draft: &mut Draft, id: InstanceId) {
        for Charge { counter, once, .. } in self.whole_host(wish, id) {
            let rest = (once - self.counters.all[counter].drafted).max(Amount::ZERO);
            self.counters.all[counter].drafted += rest;
            draft.debits.push((counter, rest));
        }
    }

    fn apply(&mut self, draft: &mut Draft, id: InstanceId, slots: u32, charges: &[Charge]) {
        for charge in charges.iter().filter(|charge| charge.for_slots(slots) > Amount::ZERO) {
            self.counters.all[charge.counter].drafted += charge.for_slots(slots);
            draft.debits.push((charge.counter, charge.for_slots(slots)));
        }
        draft.takes.push((id, slots));
        draft.slots += slots;
    }

    /// Undoes all but the first `takes` takes, which made the first `debits` debits.
    pub fn roll_back(&mut self, draft: &mut Draft, (takes, debits): (usize, usize)) {
        for (counter, amount) in draft.debits.drain(debits..) {
            self.counters.all[counter].drafted -= amount;
        }
        draft.slots -= draft.takes.drain(takes..).map(|(_, slots)| slots).sum::<u32>();
    }

    /// Leaves the counters as they were before the draft, and the draft as it is.
    pub fn lift(&mut self, draft: &Draft) {
        draft.debits.iter().for_each(|&(counter, _)| self.counters.all[counter].drafted = Amount::ZERO);
    }

    /// What the cluster, the parallel environment or a quota lacks for the fewest slots, wherever they would lie.
    /// Also gives the counter and the amount to wait for, if waiting is all that helps.
    pub fn shared_shortage(&mut self, wish: &Wish, pe: Option<PeId>) -> Option<(Miss, Option<Debit>)> {
        let slots = wish.fewest_slots();
        self.charges(wish, &Draft { pe, ..Draft::default() }, None).iter().find_map(|charge| {
            let (_, miss) = self.shortage(charge, Span(1), slots, slots)?;
            let awaited = matches!(miss.host_reason, HostReason::Consumable(_));
            Some((miss, awaited.then_some((charge.counter, charge.for_slots(slots)))))
        })
    }

    /// If the cluster, the parallel environment or a quota lacks room for the fewest slots: when they all will have it.
    pub fn end_of_shared_shortage(&mut self, wish: &Wish) -> Option<Timestamp> {
        let end_with = |pe| {
            let charges = self.charges(wish, &Draft { pe, ..Draft::default() }, None);
            let ends =
                charges.iter().map(|it| self.counters.all[it.counter].comes_free(it.for_slots(wish.fewest_slots())));
            ends.max()?
        };
        wish.pe_choices().map(end_with).min()?
    }

    /// The counters that a slot on `instance` draws on; with no instance, those that it draws on wherever it lies.
    fn charges(&mut self, wish: &Wish, draft: &Draft, instance: Option<InstanceId>) -> SmallVec<[Charge; 8]> {
        let site = self.site;
        let rules: SmallVec<[_; 4]> = site.quota_rules(wish, draft.pe, instance).collect();
        let place = instance.map(|id| &site.instances[id]);
        let reserved = wish.claim.resources.reservation.and_then(|id| self.advance.get(&id));
        let mut charges = SmallVec::new();
        for &need in &wish.needs {
            let local = place.into_iter().flat_map(|place| [&place.layer, &site.hosts[place.host].layer]);
            let mut counters: SmallVec<[CounterId; 8]> =
                local.chain([&site.global]).filter_map(|layer| layer.counter(need.complex)).collect();
            counters.extend(draft.pe.filter(|_| need.complex == site.slots).map(|pe| site.pes[pe].1));
            counters.extend(
                rules.iter().filter_map(|&rule| self.quota_counter(rule, need.complex, wish, draft.pe, instance)),
            );
            for counter in counters {
                let counter = reserved.map_or(counter, |advance| advance.stand_in_for(counter));
                let paid = match need.per {
                    Consumable::No | Consumable::PerSlot => true,
                    Consumable::PerJob => !draft.takes.is_empty(),
                    Consumable::PerHost if need.each == whole_place() => {
                        self.counters.all[counter].drafted > Amount::ZERO
                    }
                    Consumable::PerHost => place.is_some_and(|place| self.drafted_on(wish, place.host) > 0),
                };
                charges.push(Charge { counter, need, once: if paid { Amount::ZERO } else { need.each } });
            }
        }
        charges
    }

    /// Read from the counters, since a draft may have a take for each of its slots.
    pub fn drafted_on(&self, wish: &Wish, host: HostId) -> u32 {
        let reserved = wish.claim.resources.reservation.and_then(|id| self.advance.get(&id));
        let counters = self.site.hosts[host].instances.iter().map(|&id| self.site.instances[id].slots);
        let counters = counters.map(|counter| reserved.map_or(counter, |advance| advance.stand_in_for(counter)));
        counters.map(|counter| self.counters.all[counter].drafted.to_u64() as u32).sum()
    }

    /// The slots that a counter has room for, if fewer than `granted`, and the evidence in terms of `wanted`.
    fn shortage(&self, charge: &Charge, length: Span, granted: u32, wanted: u32) -> Option<(u32, Miss)> {
        let counter = &self.counters.all[charge.counter];
        let (free, booking) = match self.outlook {
            Outlook::Idle => (counter.capacity, None),
            // The timeline of a counter that the whole cluster shares is long, and seldom matters.
            _ if charge.slots_within(counter.surely_free() - counter.drafted) >= granted => return None,
            _ => counter.free(self.now, self.start(), self.start() + length),
        };
        let slots = charge.slots_within(free - counter.drafted);
        if slots >= granted {
            return None;
        }
        let complex = &self.site.complexes[counter.complex];
        let unbooked = if booking.is_some() { counter.free_now() } else { free } - counter.drafted;
        let local =
            booking.is_none() && matches!(counter.origin, Origin::Host(_) | Origin::Detected(_) | Origin::Queue(_));
        let host_reason = match booking.filter(|_| charge.slots_within(unbooked) >= wanted) {
            Some(booking) => HostReason::Reserved { holder: booking.holder, from: booking.from },
            None if complex.relation == Relation::Exclusive => HostReason::Exclusive {
                complex: complex.name.clone(),
                job_wants_it: charge.need.each == whole_place(),
                set_by: counter.origin.clone(),
            },
            None => self.lack(charge, wanted, unbooked, counter.capacity, counter.origin.clone()),
        };
        Some((slots, Miss { host_reason, local }))
    }

    fn lack(&self, charge: &Charge, slots: u32, free: Amount, capacity: Amount, set_by: Origin) -> HostReason {
        let Need { complex, each, per } = charge.need;
        let (complex, kind) = (self.site.complexes[complex].name.clone(), self.site.complexes[complex].kind);
        HostReason::Consumable(InsufficientResource {
            complex,
            kind,
            per,
            each,
            slots,
            wanted: charge.for_slots(slots),
            free: free.max(Amount::ZERO),
            capacity,
            set_by,
        })
    }

    /// A consumable that is also measured gives no more than is measured.
    fn load_room(&self, wish: &Wish, draft: &Draft, id: InstanceId, wanted: u32) -> (u32, Option<Miss>) {
        let (site, host) = (self.site, self.site.instances[id].host);
        let mut room = (wanted, None);
        for &need in wish.needs.iter().filter(|need| need.complex != site.slots && self.load_counts(host)) {
            let own =
                self.availability.hosts[host].load(need.complex).map(|value| (value, &site.hosts[host].layer, true));
            let global =
                value_of(&self.availability.global_load, need.complex).map(|value| (value, &site.global, false));
            for (value, layer, local) in own.into_iter().chain(global) {
                let Value::Number(measured) = *value else { continue };
                if !wish.asks_for(need.complex) && layer.counter(need.complex).is_none() {
                    continue;
                }
                let here = self.drafted_on(wish, host);
                let (free, once) = match need.per {
                    Consumable::PerSlot => {
                        (measured - need.each.times(if local { here } else { draft.slots }), Amount::ZERO)
                    }
                    Consumable::PerJob if draft.takes.is_empty() => (measured, need.each),
                    Consumable::PerHost if here == 0 => (measured, need.each),
                    _ => continue,
                };
                let charge = Charge { counter: CounterId::default(), need, once };
                if charge.slots_within(free) < room.0 {
                    let source = Origin::Load(if local { site.hosts[host].name.clone() } else { GLOBAL_HOST.into() });
                    let host_reason = self.lack(&charge, wanted, free, Amount::INFINITE, source);
                    room = (charge.slots_within(free), Some(Miss { host_reason, local }));
                }
            }
        }
        room
    }
}
