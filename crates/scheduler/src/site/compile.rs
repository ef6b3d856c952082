//! From the configuration and what hosts have reported to the site's tables.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use model::api::QueueCondition;
use model::config::{Config, GLOBAL_HOST, Queue, QueueSettings, QuotaRule, QuotaSet, Relation, Slots};
use model::exec::{HostFacts, LimitKind};
use model::pattern::wildcard;
use model::reason::Origin;
use model::units::GPU;
use model::{Amount, Name, NameValue, QueueInstance, Value};

use super::input::HostInput;
use super::quota::{CompiledRule, CompiledSet, QuotaAmount, passes};
use super::tables::{Host, Instance, Layer, Profile, Site, Threshold, exclusive_capacity};
use crate::ids::{ComplexId, HostId, InstanceId, value_of};
use crate::pools::table::ResourcePools;

type Inputs = BTreeMap<Name, HostInput>;

/// The hosts of one queue, each with whether the queue is still configured there.
type Members<'a> = BTreeMap<&'a Name, bool>;

impl Site {
    /// Instances that are `in_use` and no longer configured are kept, as orphans.
    pub fn compile<'a>(
        config: Arc<Config>,
        inputs: &Inputs,
        in_use: impl Iterator<Item = &'a QueueInstance>,
        pools: &mut ResourcePools,
    ) -> Self {
        let mut site = Self { config: config.clone(), settings: config.settings(), ..Self::default() };
        site.add_complexes();
        site.global = site.host_layer(GLOBAL_HOST, None, pools);

        let mut queues: BTreeMap<&Name, Members> = BTreeMap::new();
        for queue in config.queues.values() {
            let hosts = config.resolve_hosts(&queue.hostlist);
            queues.insert(&queue.qname, hosts.into_iter().map(|host| (host, true)).collect());
        }
        for instance in in_use {
            queues.entry(&instance.queue).or_default().entry(&instance.host).or_insert(false);
        }
        let mut hosts: BTreeSet<&Name> = config.exec_hosts.keys().collect();
        hosts.extend(queues.values().flat_map(|members| members.keys().copied()));
        for name in hosts {
            if name != GLOBAL_HOST {
                site.add_host(name, inputs.get(name).and_then(HostInput::facts), pools);
            }
        }
        for group in config.host_groups.values() {
            let hosts = config.resolve_hosts(&group.hostlist).into_iter().filter_map(|host| site.host_id(host));
            site.groups.insert(group.group_name.clone(), hosts.map(|host| host.0).collect());
        }
        for (queue, members) in queues {
            site.add_queue(queue, &members, inputs, pools);
        }
        for id in site.host_ids() {
            site.hosts[id].instances.sort_by_key(|&instance| site.instances[instance].settings().seq_no);
            site.share_slots(id, inputs, pools);
        }

        site.alike = site.first_alike();
        site.kinds = site.instance_ids().filter(|&id| site.alike[id] == id).collect();
        site.find_watched_globals();
        for pe in config.pes.values() {
            let slots = pools.add(site.slots, Amount::whole(pe.slots), Origin::Pe(pe.pe_name.clone()));
            site.pes.push((pe.clone(), slots));
        }
        let enabled = config.quota_sets.iter().filter(|set| set.enabled);
        site.quota_sets = enabled.map(|set| site.quota_set(set)).collect();
        site
    }

    fn add_complexes(&mut self) {
        self.complexes = self.config.complexes.values().cloned().collect();
        for (position, complex) in self.complexes.iter().enumerate() {
            self.complex_ids.entry(complex.shortcut.clone()).or_insert(ComplexId(position));
            self.complex_ids.insert(complex.name.clone(), ComplexId(position));
        }
        self.slots = self.complex_id("slots").unwrap_or_default();
        for (id, value) in self.typed(&self.config.scheduler.job_load_adjustments) {
            if let Value::Number(amount) = value {
                self.adjustments.push((id, amount));
            }
        }
    }

    fn add_host(&mut self, name: &Name, facts: Option<&HostFacts>, pools: &mut ResourcePools) {
        let layer = self.host_layer(name, facts, pools);
        let topology = facts.map(|facts| facts.topology.clone());
        self.host_ids.insert(name.clone(), HostId(self.hosts.len()));
        self.hosts.push(Host { name: name.clone(), layer, instances: Vec::new(), topology });
    }

    /// The capacity that a configured value gives, if its complex is consumable.
    fn capacity(&self, id: ComplexId, value: &Value) -> Option<Amount> {
        let complex = &self.complexes[id];
        let amount = value.number()?;
        match complex.relation {
            Relation::Exclusive if amount > Amount::ZERO => Some(exclusive_capacity()),
            Relation::Exclusive => None,
            _ if complex.is_consumable() => Some(amount),
            _ => None,
        }
    }

    fn host_layer(&self, name: &str, facts: Option<&HostFacts>, pools: &mut ResourcePools) -> Layer {
        let configured = if name == GLOBAL_HOST { Origin::Global } else { Origin::Host(name.into()) };
        let mut values: Vec<(ComplexId, (Value, Origin))> = Vec::new();
        if let Some(host) = self.config.exec_hosts.get(name) {
            for (id, value) in self.typed(&host.complex_values) {
                values.push((id, (value, configured.clone())));
            }
        }
        if let Some(facts) = facts {
            for (id, value) in self.typed(&facts.capacities) {
                if value_of(&values, id).is_none() {
                    values.push((id, (value, Origin::Detected(name.into()))));
                }
            }
            if self.config.names_unlisted_gpus(name, facts)
                && let Some((_, gpus)) = values.iter_mut().find(|(id, _)| Some(*id) == self.complex_id(GPU))
            {
                *gpus = (Value::Number(Amount::ZERO), Origin::Detected(name.into()));
            }
        }

        let mut layer = Layer::default();
        let mut fixed = Vec::new();
        for (id, (value, origin)) in values {
            match self.capacity(id, &value) {
                Some(capacity) => layer.pools.push((id, pools.add(id, capacity, origin))),
                None => fixed.push((id, value)),
            }
        }
        if name != GLOBAL_HOST
            && let Some(hostname) = self.complex_id("hostname")
        {
            fixed.push((hostname, Value::Text(name.into())));
        }
        Layer { fixed: fixed.into(), ..layer }
    }

    fn add_queue(&mut self, name: &Name, members: &Members, inputs: &Inputs, pools: &mut ResourcePools) {
        let queue = self.config.queues.get(name).cloned().unwrap_or_else(|| Queue::named(name));
        let overriders = queue.overriders();
        let groups: Vec<&Name> = overriders.iter().copied().filter(|name| name.starts_with('@')).collect();
        // By the overrides that apply, so that hosts which are alike share one.
        let mut profiles = BTreeMap::new();
        for (&host_name, &is_configured) in members {
            let Some(host) = self.host_id(host_name) else { continue };
            let in_group = |group: &str| self.groups.get(group).is_some_and(|hosts| hosts.contains(host.0));
            let mut overrides: Vec<&Name> = groups.iter().copied().filter(|group| in_group(group)).collect();
            overrides.extend(overriders.get(host_name));
            let profile: &Arc<Profile> = profiles.entry((overrides, is_configured)).or_insert_with(|| {
                let (settings, ambiguous) = queue.on(host_name, &in_group);
                let ambiguous = ambiguous.map(|attribute| QueueCondition::Ambiguous(attribute.into()));
                let defect = if is_configured { ambiguous } else { Some(QueueCondition::Orphaned) };
                Arc::new(self.profile(name, settings, defect))
            });

            let instance = QueueInstance { queue: name.clone(), host: host_name.clone() };
            let slot_count = match profile.settings.slots {
                Slots::Count(count) => count,
                Slots::Shared => 0,
                Slots::Processors => processors(inputs, host_name).unwrap_or(0),
            };
            let slots = pools.add(self.slots, Amount::whole(slot_count), Origin::Queue(instance.clone()));
            let mut layer = Layer { fixed: profile.fixed.clone(), pools: Vec::with_capacity(1) };
            for &(id, capacity) in &profile.capacities {
                layer.pools.push((id, pools.add(id, capacity, Origin::Queue(instance.clone()))));
            }
            layer.pools.push((self.slots, slots));
            self.hosts[host].instances.push(InstanceId(self.instances.len()));
            self.instances.push(Instance { name: instance, host, profile: profile.clone(), layer, slots });
        }
    }

    /// Gives a host that has a queue with [`Slots::Shared`] a capacity of its own, and that queue all of it.
    fn share_slots(&mut self, id: HostId, inputs: &Inputs, pools: &mut ResourcePools) {
        let host = &mut self.hosts[id];
        let mut shared = Vec::new();
        let mut largest_other = None;
        for instance in host.instances.iter().map(|&id| &self.instances[id]) {
            if instance.settings().slots == Slots::Shared {
                shared.push(instance.slots);
            } else {
                largest_other = largest_other.max(Some(pools[instance.slots].capacity));
            }
        }
        if shared.is_empty() {
            return;
        }
        let own = host.layer.pool(self.slots).unwrap_or_else(|| {
            let capacity = largest_other.or(processors(inputs, &host.name).map(Amount::whole)).unwrap_or_default();
            let pool = pools.add(self.slots, capacity, Origin::Host(host.name.clone()));
            host.layer.pools.push((self.slots, pool));
            pool
        });
        for pool in shared {
            pools[pool].capacity = pools[own].capacity;
        }
    }

    fn profile(&self, queue: &Name, settings: QueueSettings, defect: Option<QueueCondition>) -> Profile {
        let mut fixed = self.built_in_values(queue, &settings);
        let mut capacities = Vec::new();
        for (id, value) in self.typed(&settings.complex_values) {
            match self.capacity(id, &value) {
                _ if id == self.slots => {}
                Some(capacity) => capacities.push((id, capacity)),
                None if value_of(&fixed, id).is_none() => fixed.push((id, value)),
                None => {}
            }
        }
        Profile {
            load_thresholds: self.thresholds(&settings.load_thresholds),
            suspend_thresholds: self.thresholds(&settings.suspend_thresholds),
            settings,
            defect,
            fixed: fixed.into(),
            capacities,
        }
    }

    /// The attributes of a queue that are also resources.
    fn built_in_values(&self, queue: &Name, settings: &QueueSettings) -> Vec<(ComplexId, Value)> {
        let mut values = vec![
            ("qname", Value::Text(queue.clone())),
            ("tmpdir", Value::Text(settings.tmpdir.clone())),
            ("seq_no", Value::Number(Amount::whole(settings.seq_no))),
            ("rerun", Value::Number(Amount::whole(u8::from(settings.rerun)))),
            ("calendar", Value::Text(settings.calendar.clone().unwrap_or("NONE".into()))),
        ];
        for on in LimitKind::ALL {
            for hard in [false, true] {
                if on != LimitKind::ReservedMemory
                    && let Some(name) = on.complex(hard)
                {
                    values.push((name, Value::Number(settings.limit(on, hard))));
                }
            }
        }
        values.push(("min_cpu_interval", Value::Number(settings.min_cpu_interval.value.into())));
        values.into_iter().filter_map(|(name, value)| Some((self.complex_id(name)?, value))).collect()
    }

    fn thresholds(&self, entries: &[NameValue]) -> Vec<Threshold> {
        let mut thresholds = Vec::new();
        for entry in entries {
            if let Some((complex, value)) = self.typed_one(entry) {
                thresholds.push(Threshold { complex, value, text: entry.value.clone() });
            }
        }
        thresholds
    }

    fn find_watched_globals(&mut self) {
        let mut watched = BTreeSet::new();
        for Instance { profile, .. } in &self.instances {
            for threshold in profile.load_thresholds.iter().chain(&profile.suspend_thresholds) {
                watched.extend(self.global.pool(threshold.complex));
            }
        }
        self.watched_globals = watched.into_iter().collect();
    }

    /// It compares all that `place::eligibility` reads of an instance, other than its host's name.
    fn first_alike(&self) -> Vec<InstanceId> {
        let config = &self.config;
        let hostname = self.complex_id("hostname");
        let mut firsts = HashMap::default();
        let mut alike = Vec::with_capacity(self.instances.len());
        for id in self.instance_ids() {
            let instance = &self.instances[id];
            let host = &self.hosts[instance.host];
            let lists = config.exec_hosts.get(&host.name);
            let properties = config.admission(&instance.name.queue).map_or(&[][..], |admission| &admission.properties);
            let traits = (
                Arc::as_ptr(&instance.profile),
                lists.map(|it| [&it.user_lists, &it.xuser_lists, &it.projects, &it.xprojects]),
                Vec::from_iter(host.layer.fixed.iter().filter(|(id, _)| Some(*id) != hostname)),
                Vec::from_iter(host.layer.consumables()),
                properties.iter().all(|property| config.has_property(&host.name, property)),
            );
            alike.push(*firsts.entry(traits).or_insert(id));
        }
        alike
    }

    fn quota_set(&self, set: &QuotaSet) -> CompiledSet {
        let rules = set.rules.iter().enumerate().map(|(position, rule)| self.quota_rule(position, rule));
        CompiledSet { name: set.name.clone(), rules: rules.collect() }
    }

    fn quota_rule(&self, position: usize, rule: &QuotaRule) -> CompiledRule {
        let is_covered = |&id: &InstanceId| {
            let instance = &self.instances[id];
            passes(rule.queues.as_ref(), |entry| wildcard(entry, &instance.name.queue))
                && passes(rule.hosts.as_ref(), |entry| self.host_matches(entry, instance.host))
        };
        let mut limits = Vec::new();
        for limit in &rule.limits {
            let Some(id) = self.complex_id(&limit.complex) else { continue };
            if let Some(formula) = &limit.formula {
                limits.push((id, QuotaAmount::Formula(formula.clone())));
            } else if let Some(value) = self.complexes[id].value(&limit.value) {
                limits.push((id, QuotaAmount::Fixed(value)));
            }
        }
        CompiledRule {
            rule: rule.clone(),
            label: rule.name.clone().unwrap_or_else(|| (position + 1).to_string().into()),
            instances: self.instance_ids().filter(is_covered).map(|id| id.0).collect(),
            limits,
        }
    }
}

fn processors(inputs: &Inputs, host: &str) -> Option<u32> {
    Some(inputs.get(host)?.facts()?.processors)
}
