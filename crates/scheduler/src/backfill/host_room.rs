//! The most that one host could give a request at some time, by its own pools alone.

use model::resource::Scope;
use model::{Amount, Span, Timestamp};
use smallvec::SmallVec;

use crate::ids::{HostId, InstanceId, PeId, PoolId};
use crate::place::charge::Charge;
use crate::place::matcher::Matcher;
use crate::place::tentative::TentativePlacement;
use crate::request::CompiledRequest;

/// It never gives too few slots, so a host that it rules out has no room.
#[derive(Default)]
pub(super) struct HostRoom {
    pub slots: u32,
    /// When the host's own pools next have more free.
    pub next_gain: Option<Timestamp>,
    /// The pools of the cluster that may have too little for the request.
    pub scarce_shared_pools: SmallVec<[PoolId; 2]>,
}

impl Matcher<'_> {
    /// For a task in `instances` that starts at `from` and lasts at least `length`.
    pub(super) fn host_room(
        &mut self,
        request: &CompiledRequest,
        host: HostId,
        instances: &[InstanceId],
        (from, length): (Timestamp, Span),
    ) -> HostRoom {
        self.pools.probes += 1;
        let mut room = HostRoom::default();
        for choice in request.choices() {
            let slots = self.slots_in(request, choice.pe, instances, (from, length), &mut room);
            room.slots = room.slots.max(slots);
        }
        // Whatever ends in another queue may free bound cores, or the host as a whole.
        for &id in &self.site.hosts[host].instances {
            let pool = &self.pools[self.site.instances[id].slots];
            room.note_gain(pool.next_gain_after(from));
            let asked = &request.key.request;
            if asked.whole_hosts
                && asked.reservation.is_none()
                && pool.free(self.now, from, from + length).0 < pool.capacity
            {
                room.slots = 0;
            }
        }
        room
    }

    fn slots_in(
        &mut self,
        request: &CompiledRequest,
        pe: Option<PeId>,
        instances: &[InstanceId],
        (from, length): (Timestamp, Span),
        room: &mut HostRoom,
    ) -> u32 {
        let stays_on_one_host = request.stays_on_one_host();
        let mut sum = 0u32;
        // Each pool with what it has free, and how many of the instances draw on it.
        let mut seen: SmallVec<[(Charge, Amount, usize); 8]> = SmallVec::new();
        for &id in instances {
            let mut own = u32::MAX;
            for charge in self.charges(request, &TentativePlacement { pe, ..Default::default() }, Some(id)) {
                let pool = &self.pools[charge.pool];
                if !pool.is_local {
                    let is_scarce = pool.surely_free() < charge.for_slots(request.min_slots()) || request.has_parts();
                    if is_scarce && !room.scarce_shared_pools.contains(&charge.pool) {
                        room.scarce_shared_pools.push(charge.pool);
                    }
                    continue;
                }
                let position = seen.iter().position(|(known, ..)| known.pool == charge.pool).unwrap_or_else(|| {
                    room.note_gain(pool.next_gain_after(from));
                    seen.push((charge, pool.free(self.now, from, from + length).0, 0));
                    seen.len() - 1
                });
                seen[position].2 += 1;
                // The parts of a layout may ask for less than the whole does.
                if charge.need.complex == self.site.slots || !request.has_parts() {
                    own = own.min(Charge { once: Amount::ZERO, ..charge }.slots_within(seen[position].1));
                }
            }
            sum = sum.saturating_add(own);
        }
        for (charge, free, users) in seen {
            let is_for_script_alone = matches!(charge.need.scope, Scope::Job { .. }) && !stays_on_one_host;
            let applies = charge.need.complex == self.site.slots || !request.has_parts();
            if users == instances.len() && applies && !is_for_script_alone {
                sum = sum.min(charge.slots_within(free));
            }
        }
        sum
    }
}

impl HostRoom {
    fn note_gain(&mut self, time: Option<Timestamp>) {
        self.next_gain = self.next_gain.into_iter().chain(time).min();
    }
}
