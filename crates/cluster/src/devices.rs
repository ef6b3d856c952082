//! From the instances that a task holds on a host to the devices that it may use there.

use model::config::Config;
use model::exec::{DeviceAccess, Gpu, HostFacts};
use model::job::Allocation;
use model::units::{GPU, gpu_named, gpu_number};
use model::{Name, ValueType};

/// CUDA numbers only the devices that it can open, and in an order of its own, so a known GPU goes by its UUID.
fn cuda_name(gpus: &[Gpu], instance: &Name) -> Name {
    let number = || gpu_number(instance).map(|number| number.to_string().into());
    gpu_named(gpus, instance).map(|gpu| gpu.uuid.clone()).or_else(number).unwrap_or_else(|| instance.clone())
}

pub(crate) fn access(config: &Config, host: &str, facts: Option<&HostFacts>, allocation: &Allocation) -> DeviceAccess {
    let mut access = DeviceAccess::default();
    for complex in config.complexes.values().filter(|complex| complex.kind == ValueType::Map) {
        let Some(inventory) = config.inventory(&complex.name, host, facts).filter(|it| it.count > 0) else { continue };
        let own = allocation.grants.iter().filter(|grant| grant.complex == complex.name && grant.place == host);
        let granted: Vec<&Name> = own.flat_map(|grant| &grant.units).collect();
        let paths = inventory.words().filter(|word| word.starts_with("/dev/"));
        access.withheld.extend(paths.filter(|path| granted.iter().all(|name| name != path)).map(Name::from));
        if complex.name == GPU {
            let gpus = facts.map_or(&[][..], |facts| &facts.gpus);
            let given: Vec<_> = granted.iter().filter_map(|name| gpu_named(gpus, name)).collect();
            let names = inventory.names().take_while(|_| !gpus.is_empty());
            let others = names.filter_map(|name| gpu_named(gpus, &name)).filter(|gpu| !given.contains(gpu));
            access.withheld.extend(others.map(|gpu| gpu.device.clone()));
            access.visible_gpus = Some(granted.iter().map(|name| cuda_name(gpus, name)).collect());
        }
    }
    if let Some(facts) = facts
        && (facts.gpu_error.is_some() || !facts.unlisted_gpus.is_empty())
        && config.hands_out_gpus(host, facts)
    {
        let is_granted =
            |device: &Name| allocation.grants.iter().any(|grant| grant.place == host && grant.units.contains(device));
        access.withheld.extend(facts.unlisted_gpus.iter().filter(|device| !is_granted(device)).cloned());
        access.visible_gpus.get_or_insert_default();
    }
    access.withheld.sort();
    access.withheld.dedup();
    access
}
