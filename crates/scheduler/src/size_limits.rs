//! How large a site lets a job be. The size of one in a parallel environment is settled only when it is placed.

use model::config::{AdmissionError, AllocationRule};
use model::job::StandardResource;

use crate::site::{InstanceId, Site};
use crate::wish::Wish;

/// `u32::MAX` is no limit.
#[derive(Clone, Copy)]
pub(crate) struct SizeLimits {
    pub slots: u32,
    pub hosts: u32,
    pub slots_per_host: u32,
}

impl SizeLimits {
    /// For a task whose script runs in `instance`. Any shape but a parallel environment's was checked at submission.
    pub fn of(site: &Site, wish: &Wish, instance: InstanceId) -> Self {
        let most = |standard| {
            let limit = if wish.is_parallel() {
                site.config.most(&site.instances[instance].name.queue, standard)
            } else {
                None
            };
            limit.map_or(u32::MAX, |limit| limit.try_into().unwrap_or(u32::MAX))
        };
        Self {
            slots: most(StandardResource::Slots),
            hosts: most(StandardResource::Hosts),
            slots_per_host: most(StandardResource::HostSlots),
        }
    }

    /// Refuses a wish whose fewest slots would need too many on each host.
    pub fn admit(self, site: &Site, wish: &Wish) -> Result<(), AdmissionError> {
        let needed_per_host = |pe| match site.allocation_rule(pe) {
            AllocationRule::OneHost => wish.fewest_slots(),
            AllocationRule::PerHost(slots) => slots,
            AllocationRule::FillUp | AllocationRule::RoundRobin => wish.fewest_slots().div_ceil(self.hosts.max(1)),
        };
        match wish.pe_choices().map(needed_per_host).min() {
            Some(needed) if needed > self.slots_per_host => Err(AdmissionError::Above {
                standard: StandardResource::HostSlots,
                asked: needed.into(),
                limit: self.slots_per_host.into(),
            }),
            _ => Ok(()),
        }
    }
}
