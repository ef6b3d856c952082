//! From the units that a task holds on a host to the devices that it may use there.

use model::config::Config;
use model::exec::{DeviceAccess, Gpu, HostFacts};
use model::job::Allocation;
use model::units::{GPU, Inventory, gpu_named, gpu_number};
use model::{Name, ValueType};

pub fn device_access(config: &Config, host: &str, facts: Option<&HostFacts>, allocation: &Allocation) -> DeviceAccess {
    let mut access = DeviceAccess::default();
    let grants = || allocation.grants.iter().filter(|grant| grant.place == host);
    for complex in config.complexes.values().filter(|complex| complex.kind == ValueType::Map) {
        let Some(inventory) = config.inventory(&complex.name, host, facts).filter(|it| it.count > 0) else { continue };
        let granted: Vec<&Name> =
            grants().filter(|grant| grant.complex == complex.name).flat_map(|grant| &grant.units).collect();
        for word in inventory.words() {
            if word.starts_with("/dev/") && granted.iter().all(|unit| *unit != word) {
                access.withheld.push(word.into());
            }
        }
        if complex.name == GPU {
            let gpus = facts.map_or(&[][..], |facts| &facts.gpus);
            access.withheld.extend(devices_of_other_gpus(gpus, &inventory, &granted));
            access.visible_gpus = Some(granted.iter().map(|unit| cuda_name(gpus, unit)).collect());
        }
    }
    // GPUs that could not be listed are open to nobody, unless they were granted by their paths.
    if let Some(facts) = facts
        && (facts.gpu_error.is_some() || !facts.unlisted_gpus.is_empty())
        && config.hands_out_gpus(host, facts)
    {
        for device in &facts.unlisted_gpus {
            if !grants().any(|grant| grant.units.contains(device)) {
                access.withheld.push(device.clone());
            }
        }
        access.visible_gpus.get_or_insert_default();
    }
    access.withheld.sort();
    access.withheld.dedup();
    access
}

fn devices_of_other_gpus(gpus: &[Gpu], inventory: &Inventory, granted: &[&Name]) -> Vec<Name> {
    if gpus.is_empty() {
        return Vec::new();
    }
    let own: Vec<&Gpu> = granted.iter().filter_map(|unit| gpu_named(gpus, unit)).collect();
    let all = inventory.names().filter_map(|unit| gpu_named(gpus, &unit));
    all.filter(|gpu| !own.contains(gpu)).map(|gpu| gpu.device.clone()).collect()
}

/// CUDA numbers only the devices that it can open, and in an order of its own, so a known GPU goes by its UUID.
fn cuda_name(gpus: &[Gpu], unit: &Name) -> Name {
    if let Some(gpu) = gpu_named(gpus, unit) {
        gpu.uuid.clone()
    } else if let Some(number) = gpu_number(unit) {
        number.to_string().into()
    } else {
        unit.clone()
    }
}
