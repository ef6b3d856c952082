//! How large a site lets a job be. The size of one in a parallel environment is decided only when it is placed.

use model::config::AdmissionError;
use model::job::StandardResource;
use model::resource::{Layout, Scope};

use crate::ids::InstanceId;
use crate::request::CompiledRequest;
use crate::site::tables::Site;

/// `u32::MAX` is no limit.
#[derive(Clone, Copy)]
pub(super) struct SizeLimits {
    pub slots: u32,
    pub hosts: u32,
    pub slots_per_host: u32,
}

impl SizeLimits {
    /// For a task whose script runs in `instance`. Any other layout was checked at submission.
    pub fn of(site: &Site, request: &CompiledRequest, instance: InstanceId) -> Self {
        if !request.has_pe() {
            return Self { slots: u32::MAX, hosts: u32::MAX, slots_per_host: u32::MAX };
        }
        let most = |standard| site.config.most(&site.instances[instance].name.queue, standard);
        let count = |limit: Option<u64>| limit.map_or(u32::MAX, |limit| limit.try_into().unwrap_or(u32::MAX));
        let mut slots = count(most(StandardResource::Slots));
        // A range of slots stops where the memory that each asks for adds up to the limit.
        let asked = &request.key.request;
        for (total, each) in StandardResource::MEMORIES {
            let requirement = each.complex().and_then(|(resource, _)| asked.unsplit(resource));
            if requirement.is_some_and(|it| it.scope == Scope::Slot)
                && asked.amount(total).is_none()
                && let (Some(limit), Some(each)) = (most(total), asked.amount(each))
            {
                slots = slots.min(count(limit.checked_div(each)));
            }
        }
        Self {
            slots,
            hosts: count(most(StandardResource::Hosts)),
            slots_per_host: count(most(StandardResource::HostSlots)),
        }
    }

    /// Refuses a request whose fewest slots would need too many on each host.
    pub fn admit(self, request: &CompiledRequest) -> Result<(), AdmissionError> {
        let needed = request.choices().map(|choice| self.needed_on_a_host(choice.layout)).min();
        match needed {
            Some(needed) if needed > self.slots_per_host => Err(AdmissionError::Above {
                standard: StandardResource::HostSlots,
                asked: needed.into(),
                limit: self.slots_per_host.into(),
            }),
            _ => Ok(()),
        }
    }

    fn needed_on_a_host(self, layout: &Layout) -> u32 {
        let part = &layout.parts[0];
        if part.ranks_per_host.is_some() {
            return part.slot_step();
        }
        part.min_slots().div_ceil(self.hosts.min(part.hosts.max).max(1))
    }
}
