//! A glance at a host, which spares most of the hosts that lack room the full test. It never rules out one that has it.

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use model::Amount;
use model::config::{AllocationRule, Consumable};

use crate::availability::Availability;
use crate::counter::CounterId;
use crate::matching::{Matcher, Outlook};
use crate::site::{ComplexId, HostId, InstanceId, Site};
use crate::wish::{Need, Wish};

/// What a wish takes from the one host that it stays on. Classes that differ only in their owners or run times have the
/// same, so what one of them finds full, the others need not look at.
type Footprint = (u32, Vec<(ComplexId, Amount)>);

#[derive(Debug, Default)]
pub(crate) struct Footprints {
    ids: HashMap<Footprint, FootprintId>,
    /// The instances that are not known to be plainly full.
    roomy: Vec<Option<Hopes>>,
}

crate::index!(FootprintId);

impl Footprints {
    pub fn of(&mut self, wish: &Wish, site: &Site) -> Option<FootprintId> {
        let slots = wish.slots_together(site)?;
        let needs = wish.needs.iter().map(|need| (need.complex, need.on_one_host(slots))).collect();
        Some(*self.ids.entry((slots, needs)).or_insert_with(|| {
            self.roomy.push(None);
            FootprintId(self.roomy.len() - 1)
        }))
    }

    pub fn roomy(&mut self, id: FootprintId, availability: &Availability) -> &mut FixedBitSet {
        let roomy = self.roomy[id].get_or_insert_with(|| Hopes::new(availability));
        roomy.catch_up(availability, |_| true);
        roomy.instances.intersect_with(&availability.open_set);
        &mut roomy.instances
    }
}

/// Instances that may have room, kept up to date from the openings since it was last looked at.
#[derive(Debug)]
pub(crate) struct Hopes {
    pub instances: FixedBitSet,
    seen: u64,
}

impl Hopes {
    pub fn new(availability: &Availability) -> Self {
        Self { instances: availability.open_set.clone(), seen: availability.last_opening }
    }

    /// Returns whether any of the new openings was `wanted`.
    pub fn catch_up(&mut self, availability: &Availability, wanted: impl Fn(InstanceId) -> bool) -> bool {
        let (seen, mut any) = (std::mem::replace(&mut self.seen, availability.last_opening), false);
        if seen < availability.last_opening {
            for (_, id) in availability.openings.range(seen + 1..).filter(|(_, id)| wanted(**id)) {
                self.instances.insert(id.0);
                any = true;
            }
        }
        any
    }
}

impl Need {
    fn on_one_host(&self, slots: u32) -> Amount {
        if self.per == Consumable::PerSlot { self.each.times(slots) } else { self.each }
    }
}

impl Wish {
    /// How many slots it needs on one host, where it stays on one and draws on the host's own counters.
    pub(crate) fn slots_together(&self, site: &Site) -> Option<u32> {
        let is_plain = self.claim.resources.reservation.is_none() && !self.spreads() && self.pes.len() <= 1;
        let rule = site.allocation_rule(self.pes.first().copied());
        (is_plain && rule == AllocationRule::OneHost).then(|| self.fewest_slots())
    }
}

impl Matcher<'_> {
    /// Whether what runs on a host leaves too little for so many slots.
    pub fn is_plainly_full(&self, wish: &Wish, host: HostId, slots: u32) -> bool {
        let (site, host) = (self.site, &self.site.hosts[host]);
        let free = |id: CounterId| {
            let counter = &self.counters.all[id];
            counter.capacity - counter.running_at(self.now, self.start())
        };
        let lacks = |need: &Need| {
            let wanted = need.on_one_host(slots);
            wanted > Amount::ZERO && host.layer.counter(need.complex).is_some_and(|id| free(id) < wanted)
        };
        let in_queues = || host.instances.iter().map(|&id| free(site.instances[id].slots).max(Amount::ZERO));
        self.outlook != Outlook::Idle
            && (in_queues().fold(Amount::ZERO, |sum, free| sum + free) < Amount::whole(slots)
                || wish.needs.iter().any(lacks))
    }
}
