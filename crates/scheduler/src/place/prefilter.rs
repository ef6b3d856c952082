//! Quick tests that spare most of the hosts that lack room the full one. They never rule out a host that has room.

use fixedbitset::FixedBitSet;
use model::Amount;
use model::resource::Scope;

use super::matcher::{Matcher, Scenario};
use crate::ids::{ComplexId, HostId, InstanceId, PoolId};
use crate::request::CompiledRequest;

/// How many of an amount's leading binary digits a footprint keeps, so that there are few different ones.
const FOOTPRINT_BITS: u32 = 4;

/// The least that a request takes from the one host that it stays on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Footprint {
    slots: u32,
    amounts: Vec<(ComplexId, Amount)>,
}

impl Footprint {
    /// Nothing for a request that may lie on several hosts.
    pub fn of(request: &CompiledRequest) -> Option<Self> {
        let slots = request.slots_on_one_host()?;
        let amounts = amounts_on_one_host(request, slots).map(|(complex, amount)| (complex, rounded_down(amount)));
        Some(Self { slots, amounts: amounts.collect() })
    }
}

fn amounts_on_one_host(request: &CompiledRequest, slots: u32) -> impl Iterator<Item = (ComplexId, Amount)> {
    request.needs.iter().map(move |need| (need.complex, need.on_one_host(slots, request.slots_per_rank())))
}

fn rounded_down(amount: Amount) -> Amount {
    let units = amount.to_u64();
    let dropped = (u64::BITS - units.leading_zeros()).saturating_sub(FOOTPRINT_BITS);
    Amount::whole(units >> dropped << dropped)
}

impl Matcher<'_> {
    /// Whether what runs on a host leaves too little for so many slots.
    pub fn is_plainly_full(&self, request: &CompiledRequest, host: HostId, slots: u32) -> bool {
        self.scenario != Scenario::Idle && self.lacks(host, slots, amounts_on_one_host(request, slots))
    }

    pub fn is_too_full_for(&self, footprint: &Footprint, host: HostId) -> bool {
        self.lacks(host, footprint.slots, footprint.amounts.iter().copied())
    }

    fn lacks(&self, host: HostId, slots: u32, mut amounts: impl Iterator<Item = (ComplexId, Amount)>) -> bool {
        let host = &self.site.hosts[host];
        let free = |id: PoolId| self.pools[id].capacity - self.pools[id].used_at(self.now, self.start());
        let mut free_slots = Amount::ZERO;
        for &id in &host.instances {
            free_slots += free(self.site.instances[id].slots).max(Amount::ZERO);
        }
        let is_short =
            |(complex, wanted)| wanted > Amount::ZERO && host.layer.pool(complex).is_some_and(|id| free(id) < wanted);
        free_slots < Amount::whole(slots) || amounts.any(is_short)
    }

    /// Whether the candidates together could give a request its fewest slots now. On the way, it takes out those that
    /// could give not even one slot to `smallest`.
    pub fn may_have_slots(
        &self,
        request: &CompiledRequest,
        smallest: &CompiledRequest,
        candidates: &mut FixedBitSet,
    ) -> bool {
        if request.key.request.reservation.is_some() || request.has_parts() {
            return true;
        }
        let mut missing = request.min_slots();
        let mut full = Vec::new();
        for id in candidates.ones().map(InstanceId) {
            let slots = self.most_slots(request, id);
            if slots == 0 && self.most_slots(smallest, id) == 0 {
                full.push(id);
            }
            missing = missing.saturating_sub(slots);
            if missing == 0 {
                break;
            }
        }
        for id in full {
            candidates.remove(id.0);
        }
        missing == 0
    }

    /// By its own slots, and by what its host has of each resource that is asked for each slot.
    fn most_slots(&self, request: &CompiledRequest, id: InstanceId) -> u32 {
        let instance = &self.site.instances[id];
        let mut slots = self.pools[instance.slots].free_now().holds(Amount::ONE);
        for need in request.needs.iter().filter(|need| need.scope == Scope::Slot) {
            if let Some(pool) = self.site.hosts[instance.host].layer.pool(need.complex) {
                slots = slots.min(self.pools[pool].free_now().holds(need.each));
            }
        }
        slots
    }
}
