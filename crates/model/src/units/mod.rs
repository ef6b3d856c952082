//! Resources whose units have names (type RSMAP): `gpu=2(0 1)`, `port=3(80 8080-8081)`, or `gpu=2` for `2(0 1)`.

mod grant;
mod inventory;

pub use grant::Grant;
pub use inventory::Inventory;

use crate::config::Config;
use crate::exec::{Gpu, HostFacts};
use crate::{NameValue, ValueType};

/// The complex that an execd fills with its NVIDIA devices.
pub const GPU: &str = "gpu";

/// Sites number their GPUs `0` or `gpu0`.
pub fn gpu_number(unit: &str) -> Option<usize> {
    unit.strip_prefix("gpu").or(unit.strip_prefix("GPU")).unwrap_or(unit).parse().ok()
}

pub fn gpu_named<'a>(gpus: &'a [Gpu], unit: &str) -> Option<&'a Gpu> {
    match gpu_number(unit) {
        Some(number) => gpus.iter().find(|gpu| gpu.number as usize == number),
        None => gpus.iter().find(|gpu| gpu.uuid == unit || gpu.device == unit),
    }
}

impl Config {
    /// What `complex_values` gives a host, else what the host found. Nothing for a complex of another type.
    pub fn inventory<'a>(&'a self, complex: &str, host: &str, facts: Option<&'a HostFacts>) -> Option<Inventory<'a>> {
        self.complexes.get(complex).filter(|complex| complex.kind == ValueType::Map)?;
        let configured = self.exec_hosts.get(host).and_then(|host| NameValue::find(&host.complex_values, complex));
        Inventory::parse(configured.or_else(|| NameValue::find(&facts?.capacities, complex))?)
    }

    /// A site that has redefined `gpu`, or set `gpu=0` on the host, hands its GPUs out in its own way.
    pub fn hands_out_gpus(&self, host: &str, facts: &HostFacts) -> bool {
        let is_map = self.complexes.get(GPU).is_some_and(|complex| complex.kind == ValueType::Map);
        is_map && self.inventory(GPU, host, Some(facts)).is_none_or(|inventory| inventory.count > 0)
    }

    /// Whether a host's `complex_values` names a GPU that its execd has failed to list. Such a GPU cannot be told from
    /// the others, unless it is named by its path.
    pub fn names_unlisted_gpus(&self, host: &str, facts: &HostFacts) -> bool {
        if facts.gpu_error.is_none() {
            return false;
        }
        let Some(inventory) = self.inventory(GPU, host, Some(facts)) else { return false };
        inventory.names().any(|name| !name.starts_with("/dev/") && gpu_named(&facts.gpus, &name).is_none())
    }
}
