//! What adding slots to a placement takes from one pool.

use model::Amount;
use model::config::Consumable;
use model::reason::{HostReason, InsufficientResource, Origin};
use model::resource::Scope;

use crate::ids::PoolId;
use crate::request::Need;
use crate::site::tables::Site;

#[derive(Clone, Copy)]
pub(crate) struct Charge {
    pub pool: PoolId,
    pub need: Need,
    /// What is taken whatever the number of slots, unless the placement has already paid it.
    pub once: Amount,
    pub slots_per_rank: u32,
}

impl Charge {
    /// The amount that each group of slots adds, and the size of a group.
    fn rate(&self) -> (Amount, u32) {
        match self.need.scope {
            Scope::Slot => (self.need.each, 1),
            Scope::Rank => (self.need.each, self.slots_per_rank),
            Scope::Host | Scope::Job { .. } => (Amount::ZERO, 1),
        }
    }

    pub fn for_slots(&self, slots: u32) -> Amount {
        let (each, group) = self.rate();
        self.once + each.times(slots.div_ceil(group))
    }

    pub fn slots_within(&self, free: Amount) -> u32 {
        if self.for_slots(1) == Amount::ZERO {
            return u32::MAX;
        }
        let (each, group) = self.rate();
        (free - self.once).holds(each).saturating_mul(group)
    }

    /// The evidence that `free` is too little for so many slots.
    pub fn shortage(&self, site: &Site, slots: u32, free: Amount, capacity: Amount, set_by: Origin) -> HostReason {
        let complex = &site.complexes[self.need.complex];
        let wanted = self.for_slots(slots);
        let (per, each) = match self.need.scope {
            Scope::Slot => (Consumable::PerSlot, self.need.each),
            Scope::Rank if self.slots_per_rank == 1 => (Consumable::PerSlot, self.need.each),
            // All its ranks here together.
            Scope::Rank => (Consumable::PerHost, wanted),
            Scope::Host => (Consumable::PerHost, self.need.each),
            Scope::Job { .. } => (Consumable::PerJob, self.need.each),
        };
        HostReason::Consumable(InsufficientResource {
            complex: complex.name.clone(),
            kind: complex.kind,
            per,
            each,
            slots,
            wanted,
            free: free.max(Amount::ZERO),
            capacity,
            set_by,
        })
    }
}
