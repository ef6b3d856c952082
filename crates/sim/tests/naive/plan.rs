//! Random clusters and requests, as plain numbers, and their translation into the model.

use fastrand::Rng;
use gridmill_sim::replay::Site;
use model::config::*;
use model::exec::{HostFacts, Load};
use model::job::{HostPart, JobSpec, ResourceSpec, Shape, SlotRange};
use model::reason::Remedy;
use model::{NameValue, QueueInstance, TaskRange, ValueType};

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
    /// Taken once for each job.
    pub licences: u32,
    pub pe_slots: u32,
    pub slots_per_user: Option<u32>,
    pub memory_per_user_and_host: Option<u32>,
    pub easy: bool,
    pub max_reservation: u32,
    pub fair: bool,
    pub serial_only: bool,
}

#[derive(Clone, Debug)]
pub struct Host {
    pub slots: u32,
    /// Taken for each slot.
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
            ("mem", ValueType::Int, Relation::AtMost, Consumable::PerSlot),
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
                [("slots", host.slots), ("mem", host.memory), ("gpu", host.gpus), ("rack", host.rack), ("excl", 1)];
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
        for (complex, hosts, limit) in
            [("slots", None, self.slots_per_user), ("mem", each(), self.memory_per_user_and_host)]
        {
            let Some(limit) = limit else { continue };
            let limits = vec![QuotaLimit { complex: complex.into(), value: limit.to_string().into(), formula: None }];
            let rules = vec![QuotaRule { users: each(), hosts, limits, ..QuotaRule::default() }];
            config.quota_sets.push(QuotaSet { name: complex.into(), description: None, enabled: true, rules });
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

fn number(name: &str, value: u32) -> NameValue {
    NameValue::new(name, value.to_string())
}

#[derive(Clone, Debug)]
pub struct Ask {
    pub user: &'static str,
    pub pe: Option<usize>,
    pub slots: (u32, u32),
    pub memory: u32,
    pub gpus: u32,
    pub licences: u32,
    pub exclusive: bool,
    pub rack: Option<u32>,
    pub queue: Option<&'static str>,
    pub seconds: u32,
    pub reserve: bool,
    /// Different hosts of one queue.
    pub parts: Vec<Part>,
    /// Its slots come in chunks of this many, in one queue.
    pub chunk: Option<u32>,
    pub whole_hosts: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub hosts: u32,
    pub slots: u32,
    /// In place of the job's own.
    pub gpus: u32,
    pub fast: bool,
}

impl Ask {
    pub fn random(random: &mut Rng, plan: &Plan) -> Self {
        let pe = (!plan.serial_only && random.bool()).then(|| random.usize(..PES.len()));
        let fewest = pe.map_or(1, |_| random.u32(1..5));
        let spreads = !plan.serial_only && pe.is_none() && random.bool();
        let chunk = (spreads && random.bool()).then(|| random.u32(1..3));
        let part = |random: &mut Rng, most| Part {
            hosts: random.u32(1..=most),
            slots: random.u32(1..3),
            gpus: (random.u8(..3) == 0).into(),
            fast: random.u8(..3) == 0,
        };
        let count = if spreads && chunk.is_none() { random.u32(1..4) } else { 0 };
        let parts: Vec<Part> = (0..count).map(|at| part(random, if at == 0 { 4 - count } else { 1 })).collect();
        let in_parts = parts.iter().map(|part| part.hosts * part.slots).sum();
        let fewest = chunk.map_or(fewest.max(in_parts), |chunk| chunk * random.u32(1..4));
        let mut rarely = |most: u32| if random.u8(..4) == 0 { random.u32(1..=most) } else { 0 };
        Self {
            pe,
            parts,
            chunk,
            whole_hosts: spreads && rarely(1) == 1,
            slots: (fewest, fewest + pe.map_or(0, |_| rarely(1))),
            memory: rarely(3),
            gpus: rarely(2),
            licences: rarely(2),
            exclusive: rarely(2) == 1,
            rack: rarely(2).checked_sub(1),
            queue: [None, Some("a"), Some("b")][rarely(2) as usize],
            reserve: rarely(1) == 1,
            user: USERS[random.usize(..USERS.len())],
            seconds: random.u32(1..10) * 100,
        }
    }

    pub fn spec(&self, tasks: u32) -> JobSpec {
        let amounts = [
            ("mem", self.memory),
            ("gpu", self.gpus),
            ("lic", self.licences),
            ("excl", self.exclusive.into()),
            ("h_rt", self.seconds),
        ];
        let hard = amounts.into_iter().filter(|(_, amount)| *amount > 0).chain(self.rack.map(|rack| ("rack", rack)));
        let slots = vec![SlotRange { min: self.slots.0, max: self.slots.1 }];
        let part = |part: &Part| HostPart {
            hosts: part.hosts,
            slots: part.slots,
            properties: Vec::from_iter(part.fast.then(|| "fast".into())),
            requests: Vec::from_iter((part.gpus > 0).then(|| number("gpu", part.gpus))),
        };
        let shape = match (self.pe, self.chunk) {
            (Some(pe), _) => Shape::Parallel { pe: PES[pe].0.into(), slots },
            (_, Some(slots)) => Shape::Chunks { count: self.slots.0 / slots, slots },
            _ if self.parts.is_empty() => Shape::Serial,
            _ => Shape::Hosts(self.parts.iter().map(part).collect()),
        };
        let resources = ResourceSpec {
            hard: hard.map(|(name, amount)| number(name, amount)).collect(),
            hard_queues: self.queue.into_iter().map(Into::into).collect(),
            shape,
            whole_hosts: self.whole_hosts,
            reserve: self.reserve,
            ..ResourceSpec::default()
        };
        JobSpec {
            name: "job".into(),
            resources: resources.into(),
            array: Some(TaskRange { first: 1, last: tasks, step: 1 }),
            ..JobSpec::default()
        }
    }

    pub fn with_remedy(&self, remedy: &Remedy) -> Self {
        let mut ask = self.clone();
        let (complex, value) = match remedy {
            Remedy::DropQueueList => return Self { queue: None, ..ask },
            Remedy::Slots(slots) => return Self { slots: (*slots, *slots), ..ask },
            Remedy::DropRequest { complex } => (complex, None),
            Remedy::Request { complex, value } => (complex, Some(value.parse().unwrap())),
        };
        match complex.as_str() {
            "mem" => ask.memory = value.unwrap_or(0),
            "gpu" => ask.gpus = value.unwrap_or(0),
            "lic" => ask.licences = value.unwrap_or(0),
            "excl" => ask.exclusive = value.is_some(),
            "rack" => ask.rack = value,
            other => panic!("a remedy changes {other}"),
        }
        ask
    }
}
