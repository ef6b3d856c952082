//! A quick test that spares most of the hosts that lack room the full one. It never rules out a host that has room.

use model::Amount;

use super::matcher::{Matcher, Scenario};
use crate::ids::{HostId, PoolId};
use crate::request::CompiledRequest;

impl Matcher<'_> {
    /// Whether what runs on a host leaves too little for so many slots.
    pub fn is_plainly_full(&self, request: &CompiledRequest, host: HostId, slots: u32) -> bool {
        if self.scenario == Scenario::Idle {
            return false;
        }
        let host = &self.site.hosts[host];
        let free = |id: PoolId| self.pools[id].capacity - self.pools[id].used_at(self.now, self.start());
        let mut free_slots = Amount::ZERO;
        for &id in &host.instances {
            free_slots += free(self.site.instances[id].slots).max(Amount::ZERO);
        }
        if free_slots < Amount::whole(slots) {
            return true;
        }
        request.needs.iter().any(|need| {
            let wanted = need.on_one_host(slots, request.slots_per_rank());
            wanted > Amount::ZERO && host.layer.pool(need.complex).is_some_and(|id| free(id) < wanted)
        })
    }
}
