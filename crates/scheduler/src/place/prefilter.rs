//! Quick tests that spare most of the hosts that lack room the full one. They never rule out a host that has room.

use fixedbitset::FixedBitSet;
use model::Amount;
use model::resource::Scope;

use super::matcher::{Matcher, Scenario};
use crate::ids::{ComplexId, HostId, InstanceId, PoolId};
use crate::request::CompiledRequest;

/// How many of an amount's leading binary digits a footprint keeps, so that there are few different ones.
const FOOTPRINT_BITS: u32 = 4;

/// The least that a request takes from each of its hosts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Footprint(Vec<(ComplexId, Amount)>);

impl Footprint {
    /// Nothing for a request that draws on the pools of an advance reservation.
    pub fn of(request: &CompiledRequest) -> Option<Self> {
        if request.key.request.reservation.is_some() {
            return None;
        }
        let slots = request.needs.last().map(|need| need.complex);
        let rounded = |(complex, amount)| {
            if Some(complex) == slots { (complex, amount) } else { (complex, rounded_down(amount, FOOTPRINT_BITS)) }
        };
        Some(Self(least_on_a_host(request).map(rounded).collect()))
    }
}

/// The slots come last.
pub(crate) fn least_on_a_host(request: &CompiledRequest) -> impl Iterator<Item = (ComplexId, Amount)> {
    let slots = request.min_slots_on_a_host();
    let stays_on_one_host = request.stays_on_one_host();
    // The parts of a layout may ask for less than the whole does, of all but the slots.
    let needs = if request.has_parts() { &request.needs[request.needs.len() - 1..] } else { &request.needs[..] };
    let on_each_host = needs.iter().filter(move |need| stays_on_one_host || !matches!(need.scope, Scope::Job { .. }));
    on_each_host.map(move |need| (need.complex, need.on_one_host(slots, request.slots_per_rank())))
}

/// Keeps only so many of an amount's leading binary digits.
pub(crate) fn rounded_down(amount: Amount, bits: u32) -> Amount {
    let units = amount.to_u64();
    let dropped = (u64::BITS - units.leading_zeros()).saturating_sub(bits);
    Amount::whole(units >> dropped << dropped)
}

impl Matcher<'_> {
    /// Whether what runs on a host leaves too little for a request that stays on one.
    pub fn is_plainly_full(&self, request: &CompiledRequest, host: HostId) -> bool {
        let is_under_quotas = !request.quota_rules.is_empty();
        self.scenario != Scenario::Idle && self.lacks(host, least_on_a_host(request), is_under_quotas)
    }

    pub fn is_too_full_for(&self, footprint: &Footprint, host: HostId) -> bool {
        self.lacks(host, footprint.0.iter().copied(), true)
    }

    fn lacks(&self, id: HostId, amounts: impl Iterator<Item = (ComplexId, Amount)>, is_under_quotas: bool) -> bool {
        let host = &self.site.hosts[id];
        let free = |id: PoolId| self.pools[id].capacity - self.pools[id].used_at(self.now, self.start());
        for (complex, wanted) in amounts.filter(|&(_, wanted)| wanted > Amount::ZERO) {
            let is_short = if is_under_quotas {
                self.state().host_limits(id, complex).into_iter().any(|pool| free(pool) < wanted)
            } else {
                host.layer.pool(complex).is_some_and(|pool| free(pool) < wanted)
            };
            if is_short {
                return true;
            }
            if complex == self.site.slots {
                let queues = host.instances.iter().map(|&id| free(self.site.instances[id].slots).max(Amount::ZERO));
                if queues.fold(Amount::ZERO, |sum, free| sum + free) < wanted {
                    return true;
                }
            }
        }
        false
    }

    /// Whether the candidates together could give a request its fewest slots now. Also gives those that it has met on
    /// the way which could give it nothing, and whether they could give nothing to `smallest` either.
    pub fn count_slots(
        &self,
        request: &CompiledRequest,
        smallest: &CompiledRequest,
        candidates: &FixedBitSet,
    ) -> (bool, Vec<(InstanceId, bool)>) {
        let mut full = Vec::new();
        if request.key.request.reservation.is_some() || request.has_parts() {
            return (true, full);
        }
        let mut missing = request.min_slots();
        let mut counted = foldhash::HashSet::default();
        for id in candidates.ones().map(InstanceId) {
            let host = self.site.instances[id].host;
            let slots = self.most_slots(request, host);
            if slots == 0 {
                full.push((id, self.most_slots(smallest, host) == 0));
            } else if counted.insert(host) {
                missing = missing.saturating_sub(slots);
                if missing == 0 {
                    break;
                }
            }
        }
        (missing == 0, full)
    }

    /// By the slots of its queues, and by what it has of each resource that is asked for each slot.
    fn most_slots(&self, request: &CompiledRequest, host: HostId) -> u32 {
        let queues = self.site.hosts[host].instances.iter().map(|&id| self.site.instances[id].slots);
        let mut slots = queues.map(|pool| self.pools[pool].free_now().holds(Amount::ONE)).fold(0, u32::saturating_add);
        for need in request.needs.iter().filter(|need| need.scope == Scope::Slot) {
            for pool in self.state().host_limits(host, need.complex) {
                slots = slots.min(self.pools[pool].free_now().holds(need.each));
            }
        }
        if slots >= request.min_slots_on_a_host() { slots } else { 0 }
    }
}
