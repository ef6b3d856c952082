//! Compiling a whole site, and the parts that belong to no host.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use model::config::{Config, GLOBAL_HOST, Pe};
use model::reason::Origin;
use model::{Amount, Name, Value};

use super::input::HostInput;
use super::quota::CompiledSet;
use super::tables::{Layer, Site};
use crate::ids::ComplexId;
use crate::pools::table::ResourcePools;

impl Site {
    /// `in_use` has, for each host, the queues in which it has running tasks. They stay, as orphans if need be.
    pub fn compile(
        config: Arc<Config>,
        inputs: &BTreeMap<Name, HostInput>,
        in_use: &BTreeMap<&Name, BTreeSet<Name>>,
        pools: &mut ResourcePools,
    ) -> Self {
        let mut site = Self { config: config.clone(), ..Self::default() };
        site.add_complexes();
        site.update_settings();
        site.global = site.host_layer(GLOBAL_HOST, None, &Layer::default(), pools);
        for pe in config.pes.values() {
            let slots = pools.add(site.slots, Amount::whole(pe.slots), Origin::Pe(pe.pe_name.clone()));
            site.pes.push((pe.clone(), slots));
        }
        let enabled = config.quota_sets.iter().filter(|set| set.enabled);
        site.quota_sets = enabled.map(|set| CompiledSet::new(set, &site)).collect();
        for queue in config.queues.keys() {
            site.update_queue(queue, false);
        }

        let mut hosts = site.update_members();
        hosts.extend(config.exec_hosts.keys().chain(in_use.keys().copied()).cloned());
        for host in &hosts {
            site.compile_host(host, inputs.get(host), in_use.get(host).cloned().unwrap_or_default(), pools);
        }
        site
    }

    fn add_complexes(&mut self) {
        self.complexes = self.config.complexes.values().cloned().collect();
        for (position, complex) in self.complexes.iter().enumerate() {
            self.complex_ids.entry(complex.shortcut.clone()).or_insert(ComplexId(position));
            self.complex_ids.insert(complex.name.clone(), ComplexId(position));
        }
        self.slots = self.complex_id("slots").unwrap_or_default();
    }

    /// Takes in the global configuration and the scheduler's.
    pub fn update_settings(&mut self) {
        self.settings = self.config.settings();
        self.adjustments.clear();
        for (id, value) in self.typed(&self.config.scheduler.job_load_adjustments) {
            if let Value::Number(amount) = value {
                self.adjustments.push((id, amount));
            }
        }
    }

    /// Takes in the values of the host `global`. Returns whether it has the pools that it had.
    pub fn update_global_host(&mut self, pools: &mut ResourcePools) -> bool {
        let layer = self.host_layer(GLOBAL_HOST, None, &self.global, pools);
        let old = std::mem::replace(&mut self.global, layer);
        old.pools == self.global.pools
    }

    /// For one that the site has already.
    pub fn update_pe(&mut self, pe: &Pe, pools: &mut ResourcePools) {
        if let Some(id) = self.pe_id(&pe.pe_name) {
            let (known, slots) = &mut self.pes[id];
            pools[*slots].capacity = Amount::whole(pe.slots);
            known.clone_from(pe);
        }
    }
}
