//! The checker. It shares nothing with the scheduler: it adds everything up afresh, and tries every allocation.

use std::collections::BTreeMap;

use model::config::AllocationRule;
use model::job::Allocation;
use model::reason::{HostReason, InsufficientResource, Origin, Stage};
use model::{Amount, Value};

use crate::ask::{Ask, Part, SCRIPT_HOST};
use crate::plan::{HOST_QUOTA, MEMORY, PES, Plan, USERS};

/// A task's slots, by place.
#[derive(Clone, Debug)]
pub struct Held {
    pub ask: Ask,
    pub slots: Vec<u32>,
    pub master: usize,
    /// Its hosts, and maybe others, in the order in which they answer to its parts. The first has its script.
    pub order: Vec<usize>,
}

impl Held {
    pub fn of(plan: &Plan, ask: &Ask, allocation: &Allocation) -> Self {
        let slots = plan.places.iter().map(|place| {
            allocation.parts.iter().filter(|part| part.instance == place.name()).map(|part| part.slots).sum()
        });
        Self {
            ask: ask.clone(),
            slots: slots.collect(),
            master: plan.places.iter().position(|place| place.name() == *allocation.master()).unwrap(),
            order: allocation.hosts().iter().map(|host| host[1..].parse().unwrap()).collect(),
        }
    }

    fn part_on(&self, plan: &Plan, host: usize) -> Option<Part> {
        let parts = self.ask.parts.iter().flat_map(|&part| vec![part; part.hosts as usize]);
        let used = self.order.iter().filter(|&&other| self.on_host(plan, other) > 0);
        used.zip(parts).find(|&(&other, _)| other == host).map(|(_, part)| part)
    }

    fn on_host(&self, plan: &Plan, host: usize) -> u32 {
        plan.places.iter().zip(&self.slots).filter(|(place, _)| place.host == host).map(|(_, slots)| slots).sum()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Pool {
    Queue(usize),
    HostSlots(usize),
    Memory(usize),
    Gpus(usize),
    /// An exclusive task takes all of it.
    Exclusive(usize),
    Licences,
    Pe(usize),
    UserSlots(&'static str),
    HostQuota(usize),
    UserMemory(&'static str, usize),
}

const WHOLE_HOST: u32 = 1000;

pub struct Checker {
    plan: Plan,
    used: BTreeMap<Pool, u32>,
}

impl Checker {
    pub fn now(plan: &Plan, running: &[Held]) -> Self {
        let mut checker = Self { plan: plan.clone(), used: BTreeMap::new() };
        for (pool, amount) in running.iter().flat_map(|held| checker.takes(held)).collect::<Vec<_>>() {
            *checker.used.entry(pool).or_default() += amount;
        }
        checker
    }

    pub fn idle(plan: &Plan) -> Self {
        let mut checker = Self::now(plan, &[]);
        for place in &mut checker.plan.places {
            place.disabled = false;
        }
        checker
    }

    fn capacity(&self, pool: Pool) -> u32 {
        let plan = &self.plan;
        match pool {
            Pool::Queue(place) => plan.places[place].slots,
            Pool::HostSlots(host) => plan.hosts[host].slots,
            Pool::Memory(host) => plan.hosts[host].memory,
            Pool::Gpus(host) => plan.hosts[host].gpus,
            Pool::Exclusive(_) => WHOLE_HOST,
            Pool::Licences => plan.licences,
            Pool::Pe(_) => plan.pe_slots,
            Pool::UserSlots(_) => plan.slots_per_user.unwrap_or(u32::MAX),
            Pool::HostQuota(_) => plan.slots_per_host.unwrap_or(u32::MAX),
            Pool::UserMemory(..) => plan.memory_per_user_and_host.unwrap_or(u32::MAX),
        }
    }

    fn used(&self, pool: Pool) -> u32 {
        self.used.get(&pool).copied().unwrap_or(0)
    }

    fn takes(&self, held: &Held) -> Vec<(Pool, u32)> {
        let plan = &self.plan;
        let ask = &held.ask;
        let total = held.slots.iter().sum();
        let mut takes = vec![(Pool::UserSlots(ask.user), total)];
        if let Some(pe) = ask.pe {
            takes.push((Pool::Pe(pe), total));
        }
        let all_or = |pool, slots: u32| (pool, if ask.whole_hosts { self.capacity(pool).max(slots) } else { slots });
        for (at, place) in plan.places.iter().enumerate() {
            if held.on_host(plan, place.host) > 0 {
                takes.push(all_or(Pool::Queue(at), held.slots[at]));
            }
        }
        let mut licences = 0;
        let hosts = held.order.iter().copied().filter(|&host| held.on_host(plan, host) > 0);
        for (position, host) in hosts.enumerate() {
            let slots = held.on_host(plan, host);
            let memory = ask.share_of(ask.memory, ask.memory_scope, slots, position == 0);
            let gpus = held.part_on(plan, host).map(|part| part.gpus).filter(|&own| own > 0).unwrap_or(ask.gpus);
            licences += ask.share_of(ask.licences, ask.licence_scope, slots, position == 0);
            takes.extend([
                all_or(Pool::HostSlots(host), slots),
                (Pool::HostQuota(host), slots),
                (Pool::Memory(host), memory),
                (Pool::UserMemory(ask.user, host), memory),
                (Pool::Gpus(host), gpus),
                (Pool::Exclusive(host), if ask.exclusive { WHOLE_HOST } else { 1 }),
            ]);
        }
        takes.push((Pool::Licences, licences));
        takes
    }

    pub fn assert_not_overbooked(&self) {
        for (&pool, &used) in &self.used {
            assert!(used <= self.capacity(pool), "{pool:?} is overbooked: {:?}", self.plan);
        }
    }

    pub fn allows(&self, held: &Held) -> bool {
        let (plan, ask) = (&self.plan, &held.ask);
        let by_host: Vec<u32> =
            (0..plan.hosts.len()).map(|host| held.on_host(plan, host)).filter(|&slots| slots > 0).collect();
        let mut queues = plan.places.iter().zip(&held.slots).filter(|(_, slots)| **slots > 0).map(|(it, _)| it.queue);
        let in_one_queue = queues.next().is_some_and(|first| queues.all(|queue| queue == first));
        let suits = |host: usize| match (held.on_host(plan, host), held.part_on(plan, host)) {
            (slots, Some(part)) => slots == part.slots && (plan.hosts[host].fast || !part.fast),
            (slots, None) => slots == 0,
        };
        let has_shape = match ask.pe.map(|pe| PES[pe].1) {
            None if !ask.parts.is_empty() => in_one_queue && (0..plan.hosts.len()).all(suits),
            None if ask.chunk.is_some() => in_one_queue && by_host.iter().all(|slots| slots % ask.chunk.unwrap() == 0),
            None | Some(AllocationRule::OneHost) => by_host.len() == 1,
            Some(AllocationRule::PerHost(each)) => by_host.iter().all(|&slots| slots == each),
            Some(_) => true,
        };
        let admits = |place: &crate::plan::Place| {
            !place.disabled
                && ask.queue.is_none_or(|queue| queue == place.queue)
                && ask.rack.is_none_or(|rack| rack == plan.hosts[place.host].rack)
                && (place.queue != "b" || ask.user == USERS[0])
        };
        has_shape
            && (ask.slots.0..=ask.slots.1).contains(&by_host.iter().sum())
            && plan.places.iter().zip(&held.slots).all(|(place, &slots)| slots == 0 || admits(place))
            && self.takes(held).into_iter().all(|(pool, amount)| self.used(pool) + amount <= self.capacity(pool))
    }

    pub fn fits(&self, ask: &Ask) -> bool {
        let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
        let order_matters = ask.parts.len() > 1 || (ask.memory > 0 && ask.memory_scope == SCRIPT_HOST);
        orders.iter().take(if order_matters { orders.len() } else { 1 }).any(|order| {
            let slots = vec![0; self.plan.places.len()];
            self.spread(&mut Held { ask: ask.clone(), slots, master: 0, order: order.into() }, 0, ask.slots.1)
        })
    }

    fn spread(&self, held: &mut Held, place: usize, left: u32) -> bool {
        if place == held.slots.len() {
            return held.ask.slots.1 - left >= held.ask.slots.0 && self.allows(held);
        }
        let free = self.plan.places[place].slots.saturating_sub(self.used(Pool::Queue(place)));
        (0..=left.min(free)).any(|slots| {
            held.slots[place] = slots;
            self.spread(held, place + 1, left - slots)
        })
    }

    /// For a serial task.
    pub fn first_fit(&self, ask: &Ask) -> Option<Held> {
        let places = 0..self.plan.places.len();
        let at = |master| Held {
            ask: ask.clone(),
            slots: places.clone().map(|place| u32::from(place == master)).collect(),
            master,
            order: vec![self.plan.places[master].host],
        };
        places.clone().map(at).find(|held| self.allows(held))
    }

    /// Whether what a stage says of the first instance that it names is so.
    pub fn confirms(&self, ask: &Ask, stage: &Stage) -> bool {
        let at = self.plan.places.iter().position(|place| place.name() == stage.closest[0]).unwrap();
        let (place, host) = (&self.plan.places[at], self.plan.places[at].host);
        match &stage.host_reason {
            HostReason::NotRequested => ask.queue.is_some_and(|queue| queue != place.queue),
            HostReason::LacksProperty { .. } => ask.parts.iter().any(|part| part.fast) && !self.plan.hosts[host].fast,
            HostReason::UserBarred { by } => {
                *by == Origin::Queue(place.name()) && place.queue == "b" && ask.user != USERS[0]
            }
            HostReason::Unavailable(model::api::QueueCondition::Disabled) => place.disabled,
            HostReason::Mismatch { complex, offered, .. } => {
                let rack = self.plan.hosts[host].rack;
                complex == "rack"
                    && *offered == Value::Number(Amount::whole(rack))
                    && ask.rack.is_some_and(|wanted| wanted != rack)
            }
            HostReason::Exclusive { job_wants_it, .. } => {
                *job_wants_it == ask.exclusive
                    && self.used(Pool::Exclusive(host)) >= if ask.exclusive { 1 } else { WHOLE_HOST }
            }
            HostReason::Consumable(InsufficientResource { complex, slots, wanted, free, capacity, set_by, .. }) => {
                let memory = ask.share_of(ask.memory, ask.memory_scope, *slots, true);
                let takes_all = ask.whole_hosts && wanted == capacity;
                let (pool, needed) = match (complex.as_str(), set_by) {
                    ("slots", Origin::Queue(name)) if takes_all => {
                        let other = self.plan.places.iter().position(|it| it.name() == *name && it.host == host);
                        (Pool::Queue(other.unwrap()), self.capacity(Pool::Queue(other.unwrap())))
                    }
                    ("slots", Origin::Host(_)) if takes_all => (Pool::HostSlots(host), self.plan.hosts[host].slots),
                    ("gpu", Origin::Host(_)) if ask.parts.iter().any(|part| *wanted == Amount::whole(part.gpus)) => {
                        (Pool::Gpus(host), wanted.to_u64() as u32)
                    }
                    ("slots", Origin::Queue(name)) if *name == place.name() => (Pool::Queue(at), *slots),
                    ("slots", Origin::Host(name)) if *name == place.name().host => (Pool::HostSlots(host), *slots),
                    ("slots", Origin::Pe(_)) => (Pool::Pe(ask.pe.unwrap()), *slots),
                    ("slots", Origin::Quota { set, .. }) if set == HOST_QUOTA => (Pool::HostQuota(host), *slots),
                    ("slots", Origin::Quota { .. }) => (Pool::UserSlots(ask.user), *slots),
                    (MEMORY, Origin::Host(_)) => (Pool::Memory(host), memory),
                    (MEMORY, Origin::Quota { .. }) => (Pool::UserMemory(ask.user, host), memory),
                    ("gpu", Origin::Host(_)) => (Pool::Gpus(host), ask.gpus),
                    ("lic", Origin::Global) => {
                        (Pool::Licences, ask.share_of(ask.licences, ask.licence_scope, *slots, true))
                    }
                    _ => return false,
                };
                let truth = [needed, self.capacity(pool) - self.used(pool), self.capacity(pool)];
                [*wanted, *free, *capacity] == truth.map(Amount::whole) && wanted > free && *slots <= ask.slots.1.max(2)
            }
            _ => false,
        }
    }
}
