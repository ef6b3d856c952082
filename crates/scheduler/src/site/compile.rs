//! From the configuration and what hosts have reported to the site's tables.

use super::{ComplexId, Host, HostId, Instance, InstanceId, Layer, Profile, Site, Threshold, value_of, whole_place};
use crate::HostInput;
use crate::counter::Counters;
use crate::quota::CompiledSet;
use model::api::QueueCondition;
use model::config::*;
use model::exec::LimitKind;
use model::reason::Origin;
use model::{Amount, Name, NameValue, QueueInstance, Value};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

impl Site {
    /// Instances that are `in_use` and no longer configured are kept, as orphans.
    pub fn compile<'a>(
        config: &Arc<Config>,
        inputs: &BTreeMap<Name, HostInput>,
        in_use: impl Iterator<Item = &'a QueueInstance>,
        counters: &mut Counters,
    ) -> Self {
        let mut site =
            Self { config: config.clone(), complexes: config.complexes.values().cloned().collect(), ..Self::default() };
        for (id, complex) in site.complexes.iter().enumerate() {
            site.complex_ids.entry(complex.shortcut.clone()).or_insert(ComplexId(id));
            site.complex_ids.insert(complex.name.clone(), ComplexId(id));
        }
        site.slots = site.complex_id("slots").unwrap_or_default();
        site.adjustments = site.numbers(&config.scheduler.job_load_adjustments);
        site.global = site.host_layer(GLOBAL_HOST, None, counters);

        let mut members: BTreeMap<&Name, BTreeMap<&Name, bool>> = BTreeMap::new();
        for queue in config.queues.values() {
            members.insert(
                &queue.qname,
                config.resolve_hosts(&queue.hostlist).into_iter().map(|host| (host, true)).collect(),
            );
        }
        for instance in in_use {
            members.entry(&instance.queue).or_default().entry(&instance.host).or_insert(false);
        }
        let named = config.exec_hosts.keys().chain(members.values().flat_map(|hosts| hosts.keys().copied()));
        for name in named.filter(|name| *name != GLOBAL_HOST).collect::<BTreeSet<_>>() {
            let layer = site.host_layer(name, inputs.get(name), counters);
            site.host_ids.insert(name.clone(), HostId(site.hosts.len()));
            let topology = inputs.get(name).and_then(|input| Some(input.record.facts.as_ref()?.topology.clone()));
            site.hosts.push(Host { name: name.clone(), layer, instances: Vec::new(), topology });
        }
        for group in config.host_groups.values() {
            let hosts = config.resolve_hosts(&group.hostlist).into_iter().filter_map(|host| site.host_id(host));
            site.groups.insert(group.group_name.clone(), hosts.map(|host| host.0).collect());
        }
        for (queue, hosts) in members {
            site.add_queue(queue, &hosts, inputs, counters);
        }
        for host in &mut site.hosts {
            host.instances.sort_by_key(|&id| site.instances[id].profile.settings.seq_no);
        }
        (0..site.hosts.len()).for_each(|host| site.share_slots(HostId(host), inputs, counters));
        site.alike = site.first_alike();
        let profiles = site.instances.iter().map(|instance| &instance.profile);
        let thresholds = profiles.flat_map(|profile| profile.load_thresholds.iter().chain(&profile.suspend_thresholds));
        let watched: BTreeSet<_> = thresholds.filter_map(|threshold| site.global.counter(threshold.complex)).collect();
        site.watched_globals = watched.into_iter().collect();
        for pe in config.pes.values() {
            site.pes
                .push((pe.clone(), counters.add(site.slots, Amount::whole(pe.slots), Origin::Pe(pe.pe_name.clone()))));
        }
        site.quota_sets =
            config.quota_sets.iter().filter(|set| set.enabled).map(|set| CompiledSet::new(set, &site)).collect();
        site
    }

    fn numbers(&self, settings: &[NameValue]) -> Vec<(ComplexId, Amount)> {
        self.typed(settings).into_iter().filter_map(|(id, value)| Some((id, value.number()?))).collect()
    }

    /// The capacity that a configured value gives, if its complex is consumable.
    fn capacity(&self, id: ComplexId, value: &Value) -> Option<Amount> {
        let (complex, amount) = (&self.complexes[id], value.number()?);
        match complex.relation {
            Relation::Exclusive => (amount > Amount::ZERO).then(whole_place),
            _ => (complex.consumable != Consumable::No).then_some(amount),
        }
    }

    fn host_layer(&self, name: &str, input: Option<&HostInput>, counters: &mut Counters) -> Layer {
        let mut values = self.config.exec_hosts.get(name).map_or(Vec::new(), |host| self.typed(&host.complex_values));
        let origin = if name == GLOBAL_HOST { Origin::Global } else { Origin::Host(name.into()) };
        let mut origins = vec![origin; values.len()];
        let detected = input
            .and_then(|input| input.record.facts.as_ref())
            .map_or(Vec::new(), |facts| self.typed(&facts.capacities));
        for (id, value) in detected {
            if value_of(&values, id).is_none() {
                values.push((id, value));
                origins.push(Origin::Detected(name.into()));
            }
        }
        if let Some(facts) = input.and_then(|input| input.record.facts.as_ref())
            && self.config.names_unlisted_gpus(name, facts)
            && let Some((gpu, none)) = self.typed(&[NameValue::new(model::units::GPU, "0")]).pop()
            && let Some(at) = values.iter().position(|(id, _)| *id == gpu)
        {
            values[at].1 = none;
            origins[at] = Origin::Detected(name.into());
        }
        let (mut fixed, mut layer) = (Vec::new(), Layer::default());
        for ((id, value), origin) in values.into_iter().zip(origins) {
            match self.capacity(id, &value) {
                Some(capacity) => layer.counters.push((id, counters.add(id, capacity, origin))),
                None => fixed.push((id, value)),
            }
        }
        fixed.extend(
            self.complex_id("hostname").filter(|_| name != GLOBAL_HOST).map(|id| (id, Value::Text(name.into()))),
        );
        Layer { fixed: fixed.into(), ..layer }
    }

    /// `hosts` says of each host whether the queue is still configured there.
    fn add_queue(
        &mut self,
        name: &Name,
        hosts: &BTreeMap<&Name, bool>,
        inputs: &BTreeMap<Name, HostInput>,
        counters: &mut Counters,
    ) {
        let queue = self.config.queues.get(name).cloned().unwrap_or_else(|| Queue::named(name));
        let overriders = queue.overriders();
        let groups: Vec<&Name> = overriders.iter().copied().filter(|name| name.starts_with('@')).collect();
        let mut profiles = BTreeMap::new();
        for (&host_name, &configured) in hosts {
            let Some(host) = self.host_id(host_name) else { continue };
            let in_group = |group: &str| self.groups.get(group).is_some_and(|hosts| hosts.contains(host.0));
            let applying: Vec<&Name> = groups
                .iter()
                .copied()
                .filter(|group| in_group(group))
                .chain(overriders.get(host_name).copied())
                .collect();
            let profile: &Arc<Profile> = profiles.entry((applying, configured)).or_insert_with(|| {
                let (settings, ambiguous) = queue.on(host_name, &in_group);
                let ambiguous = ambiguous.map(|attribute| QueueCondition::Ambiguous(attribute.into()));
                Arc::new(self.profile(
                    name,
                    settings,
                    if configured { ambiguous } else { Some(QueueCondition::Orphaned) },
                ))
            });

            let instance = QueueInstance { queue: name.clone(), host: host_name.clone() };
            let slots = match profile.settings.slots {
                Slots::Count(count) => count,
                Slots::Shared => 0,
                Slots::Processors => inputs
                    .get(host_name)
                    .and_then(|input| input.record.facts.as_ref())
                    .map_or(0, |facts| facts.processors),
            };
            let mut add = |id, capacity| (id, counters.add(id, capacity, Origin::Queue(instance.clone())));
            let slots = add(self.slots, Amount::whole(slots));
            let counters = profile.capacities.iter().map(|&(id, capacity)| add(id, capacity)).chain([slots]).collect();
            let layer = Layer { fixed: profile.fixed.clone(), counters };
            self.hosts[host].instances.push(InstanceId(self.instances.len()));
            self.instances.push(Instance { name: instance, host, profile: profile.clone(), layer, slots: slots.1 });
        }
    }

    /// Gives a host that has a queue with [`Slots::Shared`] a capacity of its own, and that queue all of it.
    fn share_slots(&mut self, id: HostId, inputs: &BTreeMap<Name, HostInput>, counters: &mut Counters) {
        let host = &mut self.hosts[id];
        let instances = || host.instances.iter().map(|&id| &self.instances[id]);
        let is_shared = |instance: &&Instance| instance.profile.settings.slots == Slots::Shared;
        if !instances().any(|instance| is_shared(&instance)) {
            return;
        }
        let own = host.layer.counter(self.slots).unwrap_or_else(|| {
            let largest = instances().filter(|it| !is_shared(it)).map(|it| counters.all[it.slots].capacity).max();
            let processors = || Some(Amount::whole(inputs.get(&host.name)?.record.facts.as_ref()?.processors));
            let capacity = largest.or_else(processors).unwrap_or_default();
            let counter = counters.add(self.slots, capacity, Origin::Host(host.name.clone()));
            host.layer.counters.push((self.slots, counter));
            counter
        });
        instances().filter(is_shared).for_each(|it| counters.all[it.slots].capacity = counters.all[own].capacity);
    }

    fn profile(&self, queue: &Name, settings: QueueSettings, defect: Option<QueueCondition>) -> Profile {
        let limits = LimitKind::ALL
            .into_iter()
            .filter(|&on| on != LimitKind::ReservedMemory)
            .flat_map(|on| [(on, false), (on, true)]);
        let limits = limits.filter_map(|(on, hard)| Some((on.complex(hard)?, Value::Number(settings.limit(on, hard)))));
        let own = [
            ("qname", Value::Text(queue.clone())),
            ("tmpdir", Value::Text(settings.tmpdir.clone())),
            ("seq_no", Value::Number(Amount::whole(settings.seq_no))),
            ("rerun", Value::Number(Amount::whole(u8::from(settings.rerun)))),
            ("calendar", Value::Text(settings.calendar.clone().unwrap_or("NONE".into()))),
        ];
        let interval = ("min_cpu_interval", Value::Number(settings.min_cpu_interval.value.into()));
        let built_in = own.into_iter().chain(limits).chain([interval]);
        let mut fixed: Vec<_> = built_in.filter_map(|(name, value)| Some((self.complex_id(name)?, value))).collect();
        let mut capacities = Vec::new();
        for (id, value) in self.typed(&settings.complex_values).into_iter().filter(|(id, _)| *id != self.slots) {
            match self.capacity(id, &value) {
                Some(capacity) => capacities.push((id, capacity)),
                None if value_of(&fixed, id).is_none() => fixed.push((id, value)),
                None => {}
            }
        }
        let thresholds = |settings: &[NameValue]| {
            let threshold = |setting: &NameValue| {
                let (complex, value) = self.typed(std::slice::from_ref(setting)).pop()?;
                Some(Threshold { complex, value, text: setting.value.clone() })
            };
            settings.iter().filter_map(threshold).collect()
        };
        Profile {
            load_thresholds: thresholds(&settings.load_thresholds),
            suspend_thresholds: thresholds(&settings.suspend_thresholds),
            settings,
            defect,
            fixed: fixed.into(),
            capacities,
        }
    }
}
