//! The site as it stands now, for code that only reads it.

use model::Timestamp;
use smallvec::SmallVec;

use super::availability::Availability;
use crate::ids::{ComplexId, HostId, PoolId};
use crate::pools::table::ResourcePools;
use crate::site::tables::Site;

#[derive(Clone, Copy)]
pub(crate) struct SiteState<'a> {
    pub site: &'a Site,
    pub pools: &'a ResourcePools,
    pub availability: &'a Availability,
    pub now: Timestamp,
}

impl SiteState<'_> {
    /// The pools of a resource that every task on a host draws on, unless it is in an advance reservation.
    pub fn host_limits(&self, id: HostId, complex: ComplexId) -> SmallVec<[PoolId; 4]> {
        let host = &self.site.hosts[id];
        let shares = host.quotas.iter().filter_map(|&rule| self.pools.host_shares.get(&(id, rule, complex)).copied());
        host.layer.pool(complex).into_iter().chain(shares).collect()
    }
}
