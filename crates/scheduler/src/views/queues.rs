//! Queue instances: their settings, their states, and which of them a filter picks.

use fixedbitset::FixedBitSet;
use model::api::{QueueCondition, QueueFilter, QueueView};
use model::config::{GLOBAL_HOST, QueueSettings};
use model::job::Allocation;
use model::pattern::Pattern;
use model::reason::Holder;
use model::{Name, QueueInstance, ValueType};

use crate::ids::InstanceId;
use crate::request::{CompiledRequest, Constraint};
use crate::scheduler::Scheduler;
use crate::site::queue_pattern::QueuePattern;
use crate::task::ClassKey;

/// Some of the queue instances. It is good until the configuration changes.
pub struct QueueSet(FixedBitSet);

impl Scheduler {
    /// A queue's attributes on one host.
    pub fn queue_settings(&self, name: &QueueInstance) -> Option<&QueueSettings> {
        Some(self.site.instances[self.site.instance_id(name)?].settings())
    }

    /// By queue, then host.
    pub fn instances_matching<'a>(&'a self, pattern: &'a QueuePattern) -> impl Iterator<Item = &'a QueueInstance> {
        let matching = self.site.instance_ids().filter(|&id| pattern.matches(&self.site, id));
        matching.map(|id| &self.site.instances[id].name)
    }

    /// The queue instances on a host, by sequence number.
    pub fn instances_on(&self, host: &str) -> Vec<QueueInstance> {
        let Some(host) = self.site.host_id(host) else { return Vec::new() };
        self.site.hosts[host].instances.iter().map(|&id| self.site.instances[id].name.clone()).collect()
    }

    /// The queue instances on a host, by sequence number, each with whether it is over a suspend threshold.
    pub fn suspend_alarms(&self, host: &str) -> Vec<(QueueInstance, bool)> {
        let Some(host) = self.site.host_id(host) else { return Vec::new() };
        let mut alarms = Vec::new();
        for &id in &self.site.hosts[host].instances {
            let conditions = &self.availability.instance(id).conditions;
            let is_in_alarm = conditions.iter().any(|condition| matches!(condition, QueueCondition::SuspendAlarm(_)));
            alarms.push((self.site.instances[id].name.clone(), is_in_alarm));
        }
        alarms
    }

    /// `group_of` gives a user's primary group, where it is known.
    pub fn select_queues(&self, filter: &QueueFilter, group_of: impl Fn(&str) -> Name) -> QueueSet {
        let site = &self.site;
        let state = self.state();
        let constraints = state.constraints(&filter.requests);
        let patterns: Vec<QueuePattern> = filter.queues.iter().map(|text| QueuePattern::new(text)).collect();
        let pes: Vec<Pattern> = filter.pes.iter().map(|text| Pattern::lenient(text)).collect();
        let users: Vec<(&Name, Name)> = filter.admitting.iter().map(|user| (user, group_of(user))).collect();
        let is_selected = |&id: &InstanceId| {
            let instance = &site.instances[id];
            let pe_list = &instance.settings().pe_list;
            (patterns.is_empty() || patterns.iter().any(|pattern| pattern.matches(site, id)))
                && (filter.hosts.is_empty() || filter.hosts.iter().any(|entry| site.host_matches(entry, instance.host)))
                && (pes.is_empty() || pe_list.iter().any(|pe| pes.iter().any(|pattern| pattern.matches(pe))))
                && users.iter().all(|(user, group)| self.admits_user(id, user, group))
                && constraints.iter().all(|constraint| state.could_meet(Some(instance.host), Some(id), constraint))
        };
        QueueSet(site.instance_ids().filter(is_selected).map(|id| id.0).collect())
    }

    fn admits_user(&self, id: InstanceId, user: &str, group: &str) -> bool {
        let config = &self.site.config;
        let instance = &self.site.instances[id];
        let settings = instance.settings();
        let mut hosts = [GLOBAL_HOST, &instance.name.host].into_iter().filter_map(|host| config.exec_hosts.get(host));
        config.lists_admit(&settings.user_lists, &settings.xuser_lists, user, group)
            && hosts.all(|host| config.lists_admit(&host.user_lists, &host.xuser_lists, user, group))
    }

    /// Whether any of an allocation's slots is in one of these instances.
    pub fn runs_within(&self, allocation: &Allocation, queues: &QueueSet) -> bool {
        let mut instances = allocation.parts.iter().filter_map(|part| self.site.instance_id(&part.instance));
        instances.any(|id| queues.0.contains(id.0))
    }

    /// Whether a class may run in one of these instances. A request that no queue could meet, such as one for a load
    /// value, keeps it out of none.
    pub fn is_admitted_within(&self, key: &ClassKey, queues: &QueueSet) -> bool {
        let site = &self.site;
        let request = CompiledRequest::new(key, site);
        let meets = |id: InstanceId, constraint: &Constraint| {
            self.state().could_meet(Some(site.instances[id].host), Some(id), constraint)
        };
        let is_offered = |constraint: &&Constraint| site.instance_ids().any(|id| meets(id, constraint));
        let offered: Vec<&Constraint> = request.hard.iter().filter(is_offered).collect();
        let eligibility = request.eligibility(site);
        let mut within = eligibility.either.intersection(&queues.0).map(InstanceId);
        within.any(|id| offered.iter().all(|constraint| meets(id, constraint)))
    }

    /// By sequence number. `resources` is nothing for none of them, and empty for all.
    pub fn queue_views(&self, queues: &QueueSet, resources: Option<&[Name]>) -> Vec<QueueView> {
        let chosen = self.site.instance_ids().filter(|id| queues.0.contains(id.0));
        let mut views: Vec<QueueView> = chosen.map(|id| self.queue_view(id, resources)).collect();
        views.sort_by_key(|view| view.seq_no);
        views
    }

    fn queue_view(&self, id: InstanceId, resources: Option<&[Name]>) -> QueueView {
        let instance = &self.site.instances[id];
        let state = self.availability.instance(id);
        let settings = instance.settings();
        let slots = &self.pools[instance.slots];
        let load = |name| self.availability.host(instance.host).load.get(self.site.complex_id(name)?);
        let is_unknown = state.conditions.contains(&QueueCondition::Unknown);
        let current_load = |name| if is_unknown { None } else { load(name)?.number() };
        QueueView {
            instance: instance.name.clone(),
            seq_no: settings.seq_no,
            types: settings.qtype,
            parallel: !settings.pe_list.is_empty(),
            checkpointing: !settings.ckpt_list.is_empty(),
            slots: slots.capacity.to_u64() as u32,
            used: state.used,
            reserved: slots.booked_at(self.now, |holder| matches!(holder, Holder::Reservation(_))).to_u64() as u32,
            load_avg: current_load("load_avg"),
            np_load_avg: current_load("np_load_avg"),
            arch: load("arch").map(|arch| ValueType::String.show(arch).into()),
            conditions: state.conditions.clone(),
            resources: self.state().resources(Some(instance.host), Some(id), resources),
        }
    }
}
