//! Random clusters, as plain numbers, and their translation into the model.

use fastrand::Rng;
use gridmill_sim::replay::Site;
use model::config::*;
use model::exec::{HostFacts, Load};
use model::{NameValue, QueueInstance, ValueType};

pub const MEMORY: &str = "m_mem_free";
/// The quota set that limits the slots of each host, over all its queues and users.
pub const HOST_QUOTA: &str = "host_slots";
pub const USERS: [&str; 3] = ["ann", "ben", "cy"];
pub const PES: [(&str, AllocationRule); 4] = [
    ("one", AllocationRule::OneHost),
    ("fill", AllocationRule::FillUp),
    ("deal", AllocationRule::RoundRobin),
    ("pair", AllocationRule::PerHost(2)),
];

#[derive(Clone, Debug)]
pub struct Plan {
    pub hosts: Vec<Host>,
    /// In the order of their sequence numbers. Only `ann` may use the queue `b`.
    pub places: Vec<Place>,
    /// Of the whole cluster.
    pub licences: u32,
    pub pe_slots: u32,
    pub slots_per_user: Option<u32>,
    pub slots_per_host: Option<u32>,
    pub memory_per_user_and_host: Option<u32>,
    pub easy: bool,
    pub max_reservation: u32,
    pub fair: bool,
    pub serial_only: bool,
}

#[derive(Clone, Debug)]
pub struct Host {
    pub slots: u32,
    /// In bytes.
    pub memory: u32,
    /// Taken once on each host.
    pub gpus: u32,
    pub rack: u32,
    /// A property.
    pub fast: bool,
}

#[derive(Clone, Debug)]
pub struct Place {
    pub queue: &'static str,
    pub host: usize,
    pub slots: u32,
    pub disabled: bool,
}

impl Place {
    pub fn name(&self) -> QueueInstance {
        QueueInstance { queue: self.queue.into(), host: format!("h{}", self.host).into() }
    }
}

impl Plan {
    pub fn random(random: &mut Rng) -> Self {
        let host = |_| Host {
            slots: random.u32(2..6),
            memory: random.u32(2..9),
            gpus: random.u32(0..3),
            rack: random.u32(0..2),
            fast: random.bool(),
        };
        let hosts: Vec<Host> = (0..3).map(host).collect();
        let places = [("a", 0), ("a", 1), ("a", 2), ("b", 1), ("b", 2)];
        Self {
            hosts,
            places: places.map(|(queue, host)| Place { queue, host, slots: random.u32(1..5), disabled: false }).into(),
            licences: random.u32(1..5),
            pe_slots: random.u32(3..12),
            slots_per_user: random.bool().then(|| random.u32(2..7)),
            slots_per_host: random.bool().then(|| random.u32(2..5)),
            memory_per_user_and_host: random.bool().then(|| random.u32(2..6)),
            easy: false,
            max_reservation: 0,
            fair: false,
            serial_only: false,
        }
    }

    pub fn global_host(&self) -> Object {
        Object::ExecHost(ExecHost {
            hostname: GLOBAL_HOST.into(),
            complex_values: vec![number("lic", self.licences)],
            ..ExecHost::default()
        })
    }

    pub fn site(&self) -> Site {
        let mut site = Site::pool(1);
        let config = &mut site.config;
        (config.queues, config.pes) = Default::default();
        config.exec_hosts.clear();
        config.put(self.global_host());
        let complexes = [
            ("lic", ValueType::Int, Relation::AtMost, Consumable::PerJob),
            ("gpu", ValueType::Map, Relation::AtMost, Consumable::PerHost),
            ("excl", ValueType::Bool, Relation::Exclusive, Consumable::PerSlot),
            ("rack", ValueType::Int, Relation::Equal, Consumable::No),
        ];
        for (name, kind, relation, consumable) in complexes {
            let (name, shortcut, requestable) = (name.into(), name.into(), Requestable::Yes);
            config.put(Object::Complex(Complex {
                name,
                shortcut,
                kind,
                relation,
                requestable,
                consumable,
                default: "0".into(),
                urgency: 0.0,
            }));
        }
        site.hosts.clear();
        for (index, host) in self.hosts.iter().enumerate() {
            let values =
                [("slots", host.slots), (MEMORY, host.memory), ("gpu", host.gpus), ("rack", host.rack), ("excl", 1)];
            let (hostname, complex_values) =
                (model::Name::from(format!("h{index}")), values.map(|(name, value)| number(name, value)).into());
            site.hosts.push((hostname.clone(), HostFacts::default(), Load::default()));
            let properties = Vec::from_iter(host.fast.then(|| "fast".into()));
            config.put(Object::HostLabels(HostLabels {
                labelled_host: hostname.clone(),
                properties,
                ..HostLabels::default()
            }));
            config.put(Object::ExecHost(ExecHost { hostname, complex_values, ..ExecHost::default() }));
        }
        config.put(Object::Userset(Userset {
            name: "chosen".into(),
            entries: vec![USERS[0].into()],
            ..Userset::default()
        }));
        for (name, allocation_rule) in PES {
            config.put(Object::Pe(Pe { pe_name: name.into(), slots: self.pe_slots, allocation_rule, ..Pe::default() }));
        }
        for (seq_no, place) in (0..).zip(&self.places) {
            let (queue, host) = (
                config.queues.entry(place.queue.into()).or_insert_with(|| Queue::named(place.queue)),
                place.name().host,
            );
            queue.hostlist.push(host.clone());
            queue.slots.overrides.push((host.clone(), Slots::Count(place.slots)));
            queue.seq_no.overrides.push((host, seq_no));
            queue.load_thresholds.default.clear();
            queue.pe_list.default = PES.map(|(name, _)| name.into()).into();
            queue.user_lists.default = Vec::from_iter((place.queue == "b").then(|| "chosen".into()));
        }
        let each = || Some(QuotaFilter { each: true, include: vec!["*".into()], exclude: Vec::new() });
        for (name, complex, users, hosts, limit) in [
            ("user_slots", "slots", each(), None, self.slots_per_user),
            (HOST_QUOTA, "slots", None, each(), self.slots_per_host),
            ("user_memory", MEMORY, each(), each(), self.memory_per_user_and_host),
        ] {
            let Some(limit) = limit else { continue };
            let limits = vec![QuotaLimit { complex: complex.into(), value: limit.to_string().into(), formula: None }];
            let rules = vec![QuotaRule { users, hosts, limits, ..QuotaRule::default() }];
            config.quota_sets.push(QuotaSet { name: name.into(), description: None, enabled: true, rules });
        }
        let scheduler = &mut config.scheduler;
        (scheduler.queue_sort_method, scheduler.max_reservation) = (QueueSort::SeqNo, self.max_reservation);
        scheduler.params.retain(|_| self.easy);
        if self.fair {
            (scheduler.weight_ticket, scheduler.weight_urgency, config.global.enforce_user) =
                (0.01, 0.1, EnforceUser::Auto);
        }
        site
    }
}

pub fn number(name: &str, value: u32) -> NameValue {
    NameValue::new(name, value.to_string())
}
