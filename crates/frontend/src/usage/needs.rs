//! How much memory a task's requests must cover.

use model::accounting::{self, AllSteps};
use model::job::Allocation;

/// What a task's requests must come to on the host of its script, if it is to have enough on each of its hosts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Needs {
    /// An upper bound, which may count page cache.
    pub rss_bytes: u64,
    /// For `h_vmem`, which bounds both the job's memory and the address space of each of its processes.
    pub vmem_bytes: u64,
    /// The part of that which a sample has seen in one process.
    pub address_space_bytes: u64,
}

impl Needs {
    pub(super) fn new(usage: &accounting::Usage, steps: Option<&AllSteps>, allocation: &Allocation) -> Self {
        let slots = u64::from(allocation.slots_on(&allocation.master().host));
        let (rss_bytes, held) = match steps {
            Some(steps) => {
                (steps.max_bytes_per_slot.saturating_mul(slots), steps.max_bytes_per_slot.saturating_mul(slots))
            }
            None => (usage.max_rss_bytes.max(usage.max_charged_bytes), usage.peak_bytes()),
        };
        // The largest process may have run where the task has the fewest slots.
        let fewest = if steps.is_some() { allocation.parts.iter().map(|part| part.slots).min() } else { None };
        let address_space =
            usage.max_address_space_bytes.saturating_mul(slots) / fewest.map_or(slots, u64::from).max(1);
        // An address space below what was resident is not that of the largest process, which no sample saw.
        let vmem_bytes = if address_space >= held { address_space } else { held.saturating_add(address_space) };
        Self { rss_bytes, vmem_bytes, address_space_bytes: address_space }
    }
}
