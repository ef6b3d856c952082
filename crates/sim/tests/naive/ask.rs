//! Random requests, as plain numbers, and their translation into the model.

use fastrand::Rng;
use model::job::{HostPart, JobSpec, ResourceSpec, Shape, SlotRange, StandardResource};
use model::reason::Remedy;
use model::resource::Scope;
use model::{TaskRange, ValueType};

use crate::plan::{MEMORY, PES, Plan, USERS, number};

pub const SCRIPT_HOST: Scope = Scope::Job { split: false };
pub const TOTAL: Scope = Scope::Job { split: true };
pub const SCOPES: [Scope; 5] = [Scope::Slot, Scope::Rank, Scope::Host, SCRIPT_HOST, TOTAL];

#[derive(Clone, Debug)]
pub struct Ask {
    pub user: &'static str,
    pub pe: Option<usize>,
    pub slots: (u32, u32),
    pub memory: u32,
    pub memory_scope: Scope,
    pub gpus: u32,
    pub licences: u32,
    /// Never a total, which only memory and CPU time can be. Never for each host either: the placer takes hosts in
    /// their order, and does not look for the fewest that would do.
    pub licence_scope: Scope,
    pub exclusive: bool,
    pub rack: Option<u32>,
    pub queue: Option<&'static str>,
    pub seconds: u32,
    pub reserve: bool,
    /// Different hosts of one queue.
    pub parts: Vec<Part>,
    /// Its slots come in chunks of this many, in one queue. A chunk is a rank; otherwise each slot is one.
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
    /// It asks for slots and time alone.
    pub fn chunks_of_one(slots: u32, seconds: u32) -> Self {
        Self {
            user: USERS[0],
            pe: None,
            slots: (slots, slots),
            memory: 0,
            memory_scope: Scope::Slot,
            gpus: 0,
            licences: 0,
            licence_scope: SCRIPT_HOST,
            exclusive: false,
            rack: None,
            queue: None,
            seconds,
            reserve: false,
            parts: Vec::new(),
            chunk: Some(1),
            whole_hosts: false,
        }
    }

    pub fn random(random: &mut Rng, plan: &Plan) -> Self {
        let pe = (!plan.serial_only && random.bool()).then(|| random.usize(..PES.len()));
        let fewest = pe.map_or(1, |_| random.u32(1..5));
        let spreads = !plan.serial_only && pe.is_none() && random.bool();
        let chunk = (spreads && random.bool()).then(|| random.u32(1..4).min(2));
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
        // Only in chunks does a rank differ from a slot.
        let memory_scope =
            if chunk.is_some() && random.bool() { Scope::Rank } else { SCOPES[random.usize(..SCOPES.len())] };
        let licence_scope = [SCRIPT_HOST, SCRIPT_HOST, Scope::Slot, Scope::Rank][random.usize(..4)];
        let memory = if random.bool() { random_memory(random, memory_scope) } else { 0 };
        let mut rarely = |most: u32| if random.u8(..4) == 0 { random.u32(1..=most) } else { 0 };
        Self {
            pe,
            parts,
            chunk,
            whole_hosts: spreads && rarely(1) == 1,
            slots: (fewest, fewest + pe.map_or(0, |_| rarely(1))),
            memory,
            memory_scope,
            licence_scope,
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

    /// The same user's request with other amounts and another run time. The scheduler puts both in one group.
    pub fn resized(&self, random: &mut Rng) -> Self {
        Self {
            memory: random_memory(random, self.memory_scope),
            licences: if self.licences > 0 { random.u32(1..4) } else { 0 },
            seconds: random.u32(1..10) * 100,
            ..self.clone()
        }
    }

    /// What so many slots on one host take of an amount.
    pub fn share_of(&self, amount: u32, scope: Scope, slots: u32, has_script: bool) -> u32 {
        match scope {
            Scope::Slot => amount * slots,
            Scope::Rank => amount * slots.div_ceil(self.chunk.unwrap_or(1)),
            Scope::Host => amount,
            Scope::Job { split: true } => amount.div_ceil(self.slots.0) * slots,
            Scope::Job { split: false } if has_script => amount,
            Scope::Job { split: false } => 0,
        }
    }

    pub fn spec(&self, tasks: u32) -> JobSpec {
        let amounts = [
            (MEMORY, if self.memory_scope == TOTAL { 0 } else { self.memory }),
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
        let mut resources = ResourceSpec {
            hard: hard.map(|(name, amount)| number(name, amount)).collect(),
            hard_queues: self.queue.into_iter().map(Into::into).collect(),
            shape,
            whole_hosts: self.whole_hosts,
            reserve: self.reserve,
            ..ResourceSpec::default()
        };
        // Each complex has a scope of its own, which holds unless the job names another.
        if self.memory > 0 && self.memory_scope == TOTAL {
            resources.set_amount(StandardResource::Memory, self.memory.into());
        } else if self.memory > 0 && self.memory_scope != Scope::Slot {
            resources.scopes.push((MEMORY.into(), self.memory_scope));
        }
        if self.licences > 0 && self.licence_scope != SCRIPT_HOST {
            resources.scopes.push(("lic".into(), self.licence_scope));
        }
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
            Remedy::Request { complex, value } => {
                (complex, Some(ValueType::Memory.parse_amount(value).unwrap().to_u64() as u32))
            }
        };
        match complex.as_str() {
            MEMORY => ask.memory = value.unwrap_or(0),
            "gpu" => ask.gpus = value.unwrap_or(0),
            "lic" => ask.licences = value.unwrap_or(0),
            "excl" => ask.exclusive = value.is_some(),
            "rack" => ask.rack = value,
            other => panic!("a remedy changes {other}"),
        }
        ask
    }
}

fn random_memory(random: &mut Rng, scope: Scope) -> u32 {
    random.u32(1..if scope == TOTAL { 9 } else { 5 })
}
