//! A glance at a host, which spares most of the hosts that lack room the full test. It never rules out one that has it.

use model::Amount;
use model::config::{AllocationRule, Consumable};

use crate::counter::CounterId;
use crate::matching::{Matcher, Outlook};
use crate::site::{HostId, Site};
use crate::wish::{Need, Wish};

impl Wish {
    /// How many slots it needs on one host, where it stays on one and draws on the host's own counters.
    pub(crate) fn slots_together(&self, site: &Site) -> Option<u32> {
        let is_plain = self.claim.demand.reservation.is_none() && !self.spreads() && self.pes.len() <= 1;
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
            let wanted = if need.per == Consumable::PerSlot { need.each.times(slots) } else { need.each };
            wanted > Amount::ZERO && host.layer.counter(need.complex).is_some_and(|id| free(id) < wanted)
        };
        let in_queues = || host.instances.iter().map(|&id| free(site.instances[id].slots).max(Amount::ZERO));
        self.outlook != Outlook::Idle
            && (in_queues().fold(Amount::ZERO, |sum, free| sum + free) < Amount::whole(slots)
                || wish.needs.iter().any(lacks))
    }
}
