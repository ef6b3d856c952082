//! The load values for free memory. Users ask for them to set memory aside, which they do only where a site counts them.

use super::{Complex, Config, Consumable};
use crate::NameValue;

pub(super) const FREE_MEMORY: [&str; 3] = ["mem_free", "swap_free", "virtual_free"];

impl Config {
    /// Whether it is one of them, and is not both consumable and given a capacity somewhere.
    pub fn is_uncounted_free_memory(&self, complex: &Complex) -> bool {
        if !FREE_MEMORY.contains(&complex.name.as_str()) {
            return false;
        }
        let of_hosts = self.exec_hosts.values().map(|host| &host.complex_values);
        let of_queues = self.queues.values().flat_map(|queue| {
            let overrides = queue.complex_values.overrides.iter().map(|(_, values)| values);
            overrides.chain([&queue.complex_values.default])
        });
        let mut capacities = of_hosts.chain(of_queues);
        complex.consumable == Consumable::No
            || !capacities.any(|values| NameValue::find(values, &complex.name).is_some())
    }
}
