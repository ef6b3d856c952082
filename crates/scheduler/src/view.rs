//! Queues and hosts as the status commands show them.

use fixedbitset::FixedBitSet;
use model::api::*;
use model::config::{GLOBAL_HOST, QueueSettings, Relation};
use model::job::Allocation;
use model::pattern::Pattern;
use model::reason::Holder;
use model::{Amount, Name, QueueInstance, Span, Value};

use crate::matching::{Matcher, Outlook};
use crate::site::{ComplexId, HostId, InstanceId, Layer, value_of};
use crate::wish::Request;
use crate::{Claim, QueuePattern, Scheduler};

const STATIC_LOAD: [&str; 9] =
    ["arch", "m_core", "m_socket", "m_thread", "m_topology", "mem_total", "num_proc", "swap_total", "virtual_total"];

/// Some of the queue instances. It is good until the configuration changes.
pub struct QueueSet(FixedBitSet);

impl Matcher<'_> {
    /// The value of a resource that binds at a place: the cluster, a host, or a queue instance on that host.
    pub(crate) fn tightest(
        &self,
        host: Option<HostId>,
        instance: Option<InstanceId>,
        id: ComplexId,
    ) -> Option<ResourceView> {
        let (site, complex) = (self.site, &self.site.complexes[id]);
        let mut offers = Vec::new();
        let mut add = |level, layer: &Layer, load: Option<&Value>| {
            // To a queue, a measured value is a bound on what is left of the consumable.
            let measured =
                if instance.is_some() && layer.counter(id).is_some() { Source::Consumable } else { Source::Load };
            offers.extend(load.map(|value| (level, measured, value.clone())));
            offers.extend(layer.fixed(id).map(|value| (level, Source::Fixed, value.clone())));
            offers.extend(layer.counter(id).map(|counter| {
                let free = self.counters.all[counter].free_now();
                let is_unclaimed = Amount::whole(u8::from(free > Amount::ZERO));
                (
                    level,
                    Source::Consumable,
                    Value::Number(if complex.relation == Relation::Exclusive { is_unclaimed } else { free }),
                )
            }));
        };
        add(Level::Global, &site.global, value_of(&self.availability.global_load, id));
        if let Some(host) = host.filter(|_| instance.is_some() || complex.name != "hostname") {
            let level = if complex.name == "hostname" { Level::Queue } else { Level::Host };
            add(level, &site.hosts[host].layer, self.availability.hosts[host].load(id));
        }
        if let Some(instance) = instance {
            add(Level::Queue, &site.instances[instance].layer, None);
        }
        // The strictest wins; among equals the widest level, and there what is configured.
        let (level, source, value) =
            offers.into_iter().reduce(|far, near| match (far.2.number(), near.2.number(), complex.relation) {
                (Some(a), Some(b), Relation::AtMost | Relation::Less | Relation::Exclusive) if a < b => far,
                (Some(a), Some(b), Relation::AtLeast | Relation::Greater) if a > b => far,
                (Some(a), Some(b), relation) if a != b && !matches!(relation, Relation::Equal | Relation::NotEqual) => {
                    near
                }
                _ if far.0 != near.0 => far,
                _ => near,
            })?;
        Some(ResourceView { name: complex.name.clone(), kind: complex.kind, value, level, source })
    }

    /// Load values in the order of their report, then what the configuration sets, from the cluster inward.
    fn resources(
        &self,
        host: Option<HostId>,
        instance: Option<InstanceId>,
        wanted: Option<&[Name]>,
    ) -> Vec<ResourceView> {
        let Some(wanted) = wanted else { return Vec::new() };
        let site = self.site;
        let wanted_ids: Vec<ComplexId> = wanted.iter().filter_map(|name| site.complex_id(name)).collect();
        let ids = |values: &[(ComplexId, Value)]| values.iter().map(|(id, _)| *id).collect::<Vec<_>>();
        let listed = |host: &str| {
            let settings = site.config.exec_hosts.get(host).into_iter().flat_map(|host| &host.complex_values);
            settings.filter_map(|setting| site.complex_id(&setting.name)).collect::<Vec<_>>()
        };
        let configured =
            |layer: &Layer| [layer.counters.iter().map(|(id, _)| *id).collect(), ids(&layer.fixed)].concat();
        let mut order = [ids(&self.availability.global_load), listed(GLOBAL_HOST), configured(&site.global)].concat();
        order.extend(host.into_iter().flat_map(|host| {
            [
                ids(&self.availability.hosts[host].load),
                listed(&site.hosts[host].name),
                configured(&site.hosts[host].layer),
            ]
            .concat()
        }));
        order.extend(instance.into_iter().flat_map(|id| configured(&site.instances[id].layer)));
        let mut seen = FixedBitSet::with_capacity(site.complexes.len());
        order.retain(|id| (wanted.is_empty() || wanted_ids.contains(id)) && !seen.put(id.0));
        order.into_iter().filter_map(|id| self.tightest(host, instance, id)).collect()
    }

    /// Whether an idle place could meet the requests. Of load values, only those that never change count.
    fn could_meet(&self, host: Option<HostId>, instance: Option<InstanceId>, requests: &[Request]) -> bool {
        let site = self.site;
        let layers = || {
            [Some(&site.global), host.map(|host| &site.hosts[host].layer), instance.map(|id| &site.instances[id].layer)]
                .into_iter()
                .flatten()
        };
        requests.iter().all(|request| {
            let capacity = |layer: &Layer| {
                layer.counter(request.complex).map(|counter| Value::Number(self.counters.all[counter].capacity))
            };
            let mut values: Vec<Value> =
                layers().flat_map(|layer| [layer.fixed(request.complex).cloned(), capacity(layer)]).flatten().collect();
            if STATIC_LOAD.contains(&site.complexes[request.complex].name.as_str()) {
                values.extend(self.tightest(host, instance, request.complex).map(|offer| offer.value));
            }
            !values.is_empty() && values.iter().all(|value| request.is_met_by(site, value))
        })
    }
}

impl Scheduler {
    pub fn queue_settings(&mut self, name: &QueueInstance) -> Option<&QueueSettings> {
        self.compile();
        Some(&self.site.instances[self.site.instance_id(name)?].profile.settings)
    }

    /// The queue instances on a host, with whether each is over a suspend threshold.
    pub fn suspend_alarms(&mut self, host: &str) -> Vec<(QueueInstance, bool)> {
        self.compile();
        let instances = self.site.host_id(host).into_iter().flat_map(|host| &self.site.hosts[host].instances);
        let in_alarm = |id: InstanceId| {
            self.availability.instances[id]
                .conditions
                .iter()
                .any(|condition| matches!(condition, QueueCondition::SuspendAlarm(_)))
        };
        instances.map(|&id| (self.site.instances[id].name.clone(), in_alarm(id))).collect()
    }

    pub fn instances_matching(&mut self, pattern: &QueuePattern) -> Vec<QueueInstance> {
        self.compile();
        self.site
            .instance_ids()
            .filter(|&id| pattern.matches(&self.site, id))
            .map(|id| self.site.instances[id].name.clone())
            .collect()
    }

    pub fn matches_any_instance(&mut self, pattern: &QueuePattern) -> bool {
        self.compile();
        self.site.instance_ids().any(|id| pattern.matches(&self.site, id))
    }

    /// Whether a name, a pattern or a `@group` stands for any host.
    pub fn matches_any_host(&mut self, entry: &str) -> bool {
        self.compile();
        entry == GLOBAL_HOST || (0..self.site.hosts.len()).any(|host| self.site.host_matches(entry, HostId(host)))
    }

    fn requests(&self, filter: &QueueFilter) -> Vec<Request> {
        self.site.typed(&filter.requests).into_iter().map(|(id, value)| Request::new(&self.site, id, value)).collect()
    }

    /// `group_of` gives a user's primary group, where it is known.
    pub fn select_queues(&mut self, filter: &QueueFilter, group_of: impl Fn(&str) -> Name) -> QueueSet {
        self.compile();
        let requests = self.requests(filter);
        let patterns: Vec<QueuePattern> = filter.queues.iter().map(|text| QueuePattern::new(text)).collect();
        let pes: Vec<Pattern> = filter.pes.iter().map(|text| Pattern::lenient(text)).collect();
        let users: Vec<(&Name, Name)> = filter.admitting.iter().map(|user| (user, group_of(user))).collect();
        let matcher = self.matcher(Outlook::Now);
        let (site, config) = (matcher.site, &matcher.site.config);
        let selected = |&id: &InstanceId| {
            let instance = &site.instances[id];
            let settings = &instance.profile.settings;
            let admits = |(user, group): &(&Name, Name)| {
                let mut hosts =
                    [GLOBAL_HOST, &instance.name.host].into_iter().filter_map(|host| config.exec_hosts.get(host));
                config.lists_admit(&settings.user_lists, &settings.xuser_lists, user, group)
                    && hosts.all(|host| config.lists_admit(&host.user_lists, &host.xuser_lists, user, group))
            };
            (patterns.is_empty() || patterns.iter().any(|pattern| pattern.matches(site, id)))
                && (filter.hosts.is_empty() || filter.hosts.iter().any(|entry| site.host_matches(entry, instance.host)))
                && (pes.is_empty() || settings.pe_list.iter().any(|pe| pes.iter().any(|pattern| pattern.matches(pe))))
                && users.iter().all(admits)
                && matcher.could_meet(Some(instance.host), Some(id), &requests)
        };
        QueueSet(site.instance_ids().filter(selected).map(|id| id.0).collect())
    }

    pub fn runs_within(&self, allocation: &Allocation, queues: &QueueSet) -> bool {
        allocation
            .parts
            .iter()
            .filter_map(|part| self.site.instance_id(&part.instance))
            .any(|id| queues.0.contains(id.0))
    }

    /// A request that no queue could meet, such as one for a load value, keeps the job out of none.
    pub fn is_admitted_within(&mut self, claim: &Claim, queues: &QueueSet) -> bool {
        let id = self.class(claim);
        let (matcher, classes) = self.split(Outlook::Now);
        let (wish, memory) = classes[id].memory(matcher.site, matcher.availability);
        let meets = |id: InstanceId, request: &Request| {
            matcher.could_meet(Some(matcher.site.instances[id].host), Some(id), std::slice::from_ref(request))
        };
        let is_offered = |request: &&Request| matcher.site.instance_ids().any(|id| meets(id, request));
        let offered: Vec<&Request> = wish.hard.iter().filter(is_offered).collect();
        let mut reached = memory.reach.either.intersection(&queues.0).map(InstanceId);
        reached.any(|id| offered.iter().all(|request| meets(id, request)))
    }

    pub fn queue_views(&mut self, queues: &QueueSet, resources: Option<&[Name]>) -> Vec<QueueView> {
        let matcher = self.matcher(Outlook::Now);
        let (site, availability) = (matcher.site, matcher.availability);
        let view = |id: InstanceId| {
            let (instance, state) = (&site.instances[id], &availability.instances[id]);
            let (settings, slots) = (&instance.profile.settings, &matcher.counters.all[instance.slots]);
            let load = |name| availability.hosts[instance.host].load(site.complex_id(name)?);
            let number = |name| load(name).filter(|_| !state.conditions.contains(&QueueCondition::Unknown))?.number();
            QueueView {
                instance: instance.name.clone(),
                seq_no: settings.seq_no,
                types: settings.qtype,
                parallel: !settings.pe_list.is_empty(),
                checkpointing: !settings.ckpt_list.is_empty(),
                slots: slots.capacity.to_u64() as u32,
                used: state.used,
                reserved: slots.booked_at(matcher.now, |holder| matches!(holder, Holder::Reservation(_))).to_u64()
                    as u32,
                load_avg: number("load_avg"),
                np_load_avg: number("np_load_avg"),
                arch: load("arch").map(|arch| model::ValueType::String.show(arch).into()),
                conditions: state.conditions.clone(),
                resources: matcher.resources(Some(instance.host), Some(id), resources),
            }
        };
        let is_over = |view: &QueueView| view.used == 0 && view.conditions.contains(&QueueCondition::Orphaned);
        let mut views: Vec<QueueView> =
            queues.0.ones().map(InstanceId).map(view).filter(|view| !is_over(view)).collect();
        views.sort_by_key(|view| view.seq_no);
        views
    }

    pub fn host_views(&mut self, filter: &QueueFilter, resources: Option<&[Name]>) -> Vec<HostView> {
        self.compile();
        let requests = self.requests(filter);
        let inputs = std::mem::take(&mut self.inputs);
        let matcher = self.matcher(Outlook::Now);
        let site = matcher.site;
        let view = |host: Option<HostId>| {
            let name = host.map_or(GLOBAL_HOST.into(), |host| site.hosts[host].name.clone());
            let input = inputs.get(&name);
            let connected = input.is_some_and(|input| input.connected);
            let (level, load) = match host {
                None => (Level::Global, &matcher.availability.global_load[..]),
                Some(host) => (Level::Host, if connected { &matcher.availability.hosts[host].load[..] } else { &[] }),
            };
            let measured = |(id, value): &(ComplexId, Value)| {
                let complex = &site.complexes[*id];
                ResourceView {
                    name: complex.name.clone(),
                    kind: complex.kind,
                    value: value.clone(),
                    level,
                    source: Source::Load,
                }
            };
            HostView {
                connected,
                last_heard: input.and_then(|input| input.last_heard),
                clock_skew: input.and_then(|input| Some(input.load.time - input.last_heard?)).unwrap_or(Span::ZERO),
                facts: input.and_then(|input| input.record.facts.clone()),
                load: load.iter().map(measured).collect(),
                failed_sensors: input.map_or(Vec::new(), |input| input.load.failed_sensors.clone()),
                resources: matcher.resources(host, None, resources),
                name,
            }
        };
        let named =
            |host: &HostId| filter.hosts.is_empty() || filter.hosts.iter().any(|entry| site.host_matches(entry, *host));
        let hosts = std::iter::once(None).chain((0..site.hosts.len()).map(HostId).filter(named).map(Some));
        let views = hosts.filter(|&host| matcher.could_meet(host, None, &requests)).map(view).collect();
        self.inputs = inputs;
        views
    }
}
