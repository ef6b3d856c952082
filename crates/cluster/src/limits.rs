//! The limits that a task runs under on one host: the least of what it asked for and what its queue and the site allow.

use model::config::{Config, Consumable, QueueSettings};
use model::exec::{Limit, Limited};
use model::job::{Allocation, Demand, Job, Measure};
use model::{Amount, QueueInstance, Setting};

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

    pub fn limits(&self, config: &Config, queue: &QueueSettings, job: &Job, demand: &Demand) -> Vec<Limit> {
        let requests = demand.requests();
        let limits_processes = job.spec.dialect.customs().limits_processes;
        let mut limits = Vec::new();
        for on in Limited::ALL {
            let slots = if on.is_per_slot() { self.slots } else { 1 };
            for hard in [false, true] {
                let Some(complex) = on.complex(hard).and_then(|name| config.complexes.get(name)) else { continue };
                let request =
                    Setting::find(&requests, &complex.name).and_then(|text| complex.kind.parse_amount(text).ok());
                // A default of 0 is no request, and so never a limit.
                let mut value = match request.or_else(|| complex.default_request()) {
                    None => Amount::INFINITE,
                    Some(whole) if matches!(complex.consumable, Consumable::PerJob | Consumable::PerHost) => whole,
                    Some(each) => each.times(slots),
                };
                if hard {
                    // Unlike memory, CPU time is not set aside on each host, so any one of them may use it all.
                    if let (Limited::Cpu, Some(total)) = (on, demand.measure(Measure::Cpu)) {
                        value = Amount::whole(total);
                    }
                    // What is set aside for a job bounds the sum of its processes, however it was asked for.
                    if limits_processes && bounds_only_each_process(demand, on) && !complex.is_consumable() {
                        value = Amount::INFINITE;
                    }
                    value = value.min(self.site_limit(config, demand, on));
                }
                value = value.min(queue.limit(on, hard).times(slots));
                if !value.is_infinite() {
                    limits.push(Limit { on, hard, value: value.to_u64(), per_process: false });
                }
            }
        }
        if limits_processes {
            for on in Limited::ALL {
                if let Some(value) = process_limit(demand, on) {
                    limits.push(Limit { on, hard: true, value, per_process: true });
                }
            }
        }
        limits
    }

    /// What the intakes allow of the sizes that the job left open. Those that it gave were checked at submission.
    fn site_limit(&self, config: &Config, demand: &Demand, on: Limited) -> Amount {
        let most = |measure| {
            let limit = config.most(self.queue, measure).filter(|_| demand.measure(measure).is_none());
            limit.map_or(Amount::INFINITE, Amount::whole)
        };
        let memory = |total, each| {
            let part_of_total = match most(total) {
                total if total.is_infinite() => total,
                total => total.times(self.slots).divided_by(self.all_slots),
            };
            let of_slots =
                if demand.measure(total).is_some() { Amount::INFINITE } else { most(each).times(self.slots) };
            part_of_total.min(of_slots)
        };
        match on {
            Limited::RunTime => most(Measure::RunTime),
            Limited::FileSize => most(Measure::FileSize),
            Limited::Cpu if demand.measure(Measure::Cpu).is_some() => Amount::INFINITE,
            Limited::Cpu => most(Measure::Cpu).min(most(Measure::SlotCpu).times(self.slots)),
            Limited::Vmem => memory(Measure::Vmem, Measure::SlotVmem),
            Limited::ReservedMemory => memory(Measure::Memory, Measure::SlotMemory),
            Limited::Data | Limited::Stack | Limited::Core | Limited::Rss => Amount::INFINITE,
        }
    }
}

/// In a dialect whose requests for each slot bound each process.
fn process_limit(demand: &Demand, on: Limited) -> Option<u64> {
    match on {
        Limited::Cpu => demand.measure(Measure::SlotCpu),
        Limited::Vmem => demand.measure(Measure::SlotVmem),
        // Beside a total, what is asked for each slot sets nothing aside. Linux does not enforce RLIMIT_RSS.
        Limited::Data if demand.measure(Measure::Memory).is_some() => demand.measure(Measure::SlotMemory),
        _ => None,
    }
}

fn bounds_only_each_process(demand: &Demand, on: Limited) -> bool {
    let total = match on {
        Limited::Cpu => Measure::Cpu,
        Limited::Vmem => Measure::Vmem,
        _ => return false,
    };
    process_limit(demand, on).is_some() && demand.measure(total).is_none()
}
