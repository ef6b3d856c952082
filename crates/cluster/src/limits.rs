//! The limits that a task runs under on one host: the least of what it asked for and what its queue and the site allow.

use model::config::{Config, Consumable, QueueSettings};
use model::exec::{Limit, LimitKind};
use model::job::{Allocation, Job, ResourceSpec, StandardResource};
use model::{Amount, NameValue, QueueInstance};

/// The part of a task that is on one host.
pub(crate) struct Share<'a> {
    pub queue: &'a str,
    pub slots: u32,
    /// On all its hosts.
    pub all_slots: u32,
}

impl<'a> Share<'a> {
    pub fn on(instance: &'a QueueInstance, allocation: &Allocation) -> Self {
        Self { queue: &instance.queue, slots: allocation.slots_on(&instance.host), all_slots: allocation.slots() }
    }

    pub fn limits(&self, config: &Config, queue: &QueueSettings, job: &Job, resources: &ResourceSpec) -> Vec<Limit> {
        let requests = resources.requests();
        let per_process_limits = job.spec.lifecycle.per_process_limits;
        let mut limits = Vec::new();
        for on in LimitKind::ALL {
            let slots = if on.is_per_slot() { self.slots } else { 1 };
            for hard in [false, true] {
                let Some(complex) = on.complex(hard).and_then(|name| config.complexes.get(name)) else { continue };
                let request =
                    NameValue::find(&requests, &complex.name).and_then(|text| complex.kind.parse_amount(text).ok());
                // A default of 0 is no request, and so never a limit.
                let mut value = match request.or_else(|| complex.default_request()) {
                    None => Amount::INFINITE,
                    Some(whole) if matches!(complex.consumable, Consumable::PerJob | Consumable::PerHost) => whole,
                    Some(each) => each.times(slots),
                };
                if hard {
                    // Unlike memory, CPU time is not set aside on each host, so any one of them may use it all.
                    if let (LimitKind::Cpu, Some(total)) = (on, resources.amount(StandardResource::Cpu)) {
                        value = Amount::whole(total);
                    }
                    // What is set aside for a job bounds the sum of its processes, however it was asked for.
                    if per_process_limits && bounds_only_each_process(resources, on) && !complex.is_consumable() {
                        value = Amount::INFINITE;
                    }
                    value = value.min(self.site_limit(config, resources, on));
                }
                value = value.min(queue.limit(on, hard).times(slots));
                if !value.is_infinite() {
                    limits.push(Limit { on, hard, value: value.to_u64(), per_process: false });
                }
            }
        }
        if per_process_limits {
            for on in LimitKind::ALL {
                if let Some(value) = process_limit(resources, on) {
                    limits.push(Limit { on, hard: true, value, per_process: true });
                }
            }
        }
        limits
    }

    /// What the intakes allow of the sizes that the job left open. Those that it gave were checked at submission.
    fn site_limit(&self, config: &Config, resources: &ResourceSpec, on: LimitKind) -> Amount {
        let most = |standard| {
            let limit = config.most(self.queue, standard).filter(|_| resources.amount(standard).is_none());
            limit.map_or(Amount::INFINITE, Amount::whole)
        };
        let memory = |total, each| {
            let part_of_total = match most(total) {
                total if total.is_infinite() => total,
                total => total.times(self.slots).divided_by(self.all_slots),
            };
            let of_slots =
                if resources.amount(total).is_some() { Amount::INFINITE } else { most(each).times(self.slots) };
            part_of_total.min(of_slots)
        };
        match on {
            LimitKind::RunTime => most(StandardResource::RunTime),
            LimitKind::FileSize => most(StandardResource::FileSize),
            LimitKind::Cpu if resources.amount(StandardResource::Cpu).is_some() => Amount::INFINITE,
            LimitKind::Cpu => most(StandardResource::Cpu).min(most(StandardResource::SlotCpu).times(self.slots)),
            LimitKind::Vmem => memory(StandardResource::Vmem, StandardResource::SlotVmem),
            LimitKind::ReservedMemory => memory(StandardResource::Memory, StandardResource::SlotMemory),
            LimitKind::Data | LimitKind::Stack | LimitKind::Core | LimitKind::Rss => Amount::INFINITE,
        }
    }
}

/// In a dialect whose requests for each slot bound each process.
fn process_limit(resources: &ResourceSpec, on: LimitKind) -> Option<u64> {
    match on {
        LimitKind::Cpu => resources.amount(StandardResource::SlotCpu),
        LimitKind::Vmem => resources.amount(StandardResource::SlotVmem),
        // Beside a total, what is asked for each slot sets nothing aside. Linux does not enforce RLIMIT_RSS.
        LimitKind::Data if resources.amount(StandardResource::Memory).is_some() => {
            resources.amount(StandardResource::SlotMemory)
        }
        _ => None,
    }
}

fn bounds_only_each_process(resources: &ResourceSpec, on: LimitKind) -> bool {
    let total = match on {
        LimitKind::Cpu => StandardResource::Cpu,
        LimitKind::Vmem => StandardResource::Vmem,
        _ => return false,
    };
    process_limit(resources, on).is_some() && resources.amount(total).is_none()
}
