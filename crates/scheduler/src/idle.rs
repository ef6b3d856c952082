//! Why each idle slot of the cluster is idle, by the matching code itself and within a budget.

use model::api::{HostUse, IdleReason, QueueCondition};
use model::reason::{HostReason, InsufficientResource, JobReason, Origin};
use model::{Name, Timestamp};

use crate::Scheduler;
use crate::matching::Outlook;
use crate::site::{HostId, InstanceId};

/// About how many times a job is tried against a queue instance. Beyond it, the first jobs in line speak for all.
const TRIALS: usize = 20_000;

impl Scheduler {
    /// The slots of all hosts, and those in use.
    pub fn slot_totals(&mut self) -> (u64, u64) {
        self.compile();
        let hosts = (0..self.site.hosts.len()).map(|host| self.slots_of(HostId(host)));
        hosts.fold((0, 0), |(slots, used), host| (slots + host.0, used + host.1))
    }

    pub fn oldest_ready(&self) -> Option<Timestamp> {
        let heads = self.classes.waiting.iter().filter_map(|&id| self.classes[id].jobs.first_key_value());
        heads.map(|(_, offer)| offer.submitted).min()
    }

    pub fn host_uses(&mut self) -> Vec<HostUse> {
        self.compile();
        let reasons = self.idle_reasons();
        let host_use = |id: HostId| {
            let (host, (slots, used)) = (&self.site.hosts[id], self.slots_of(id));
            let name: Name = host.name.clone();
            let connected = self.inputs.get(&name).is_some_and(|input| input.connected);
            let mut host_use = HostUse { name, connected, slots, used, ..HostUse::default() };
            // Where queues share the host's slots, an open one speaks for them before a closed one.
            let mut instances = host.instances.clone();
            instances.sort_by_key(|&id| (reasons[id] >= IdleReason::LoadAlarm, std::cmp::Reverse(reasons[id])));
            let mut left = slots - used;
            for id in instances {
                let idle = self.free_slots(id).min(left);
                left -= idle;
                if idle > 0 {
                    *host_use.idle.entry(reasons[id]).or_default() += idle;
                }
            }
            host_use
        };
        (0..self.site.hosts.len()).map(HostId).map(host_use).collect()
    }

    fn free_slots(&self, id: InstanceId) -> u64 {
        let slots = self.counters.all[self.site.instances[id].slots].capacity.to_u64();
        slots.saturating_sub(self.availability.instances[id].used.into())
    }

    /// All of a host's slots, and those in use.
    fn slots_of(&self, id: HostId) -> (u64, u64) {
        let host = &self.site.hosts[id];
        let used: u64 = host.instances.iter().map(|&id| u64::from(self.availability.instances[id].used)).sum();
        let offered = used + host.instances.iter().map(|&id| self.free_slots(id)).sum::<u64>();
        let own = self.site.complex_id("slots").and_then(|slots| host.layer.counter(slots));
        (own.map_or(offered, |own| self.counters.all[own].capacity.to_u64().clamp(used, offered)), used)
    }

    /// By instance.
    fn idle_reasons(&mut self) -> Vec<IdleReason> {
        let closure = |id: InstanceId| self.availability.instances[id].conditions.iter().map(of_condition).max();
        let mut reasons: Vec<_> =
            self.site.instance_ids().map(|id: InstanceId| closure(id).unwrap_or(IdleReason::NoDemand)).collect();
        let is_open = |&id: &InstanceId| reasons[id] == IdleReason::NoDemand && self.free_slots(id) > 0;
        let open: Vec<InstanceId> = self.site.instance_ids().filter(is_open).collect();
        if open.is_empty() {
            return reasons;
        }
        let scale = self.scale();
        let (mut line, mut promises) = (self.line(&scale), self.new_promises());
        for (_, class) in std::iter::from_fn(|| line.pop()).take(TRIALS.div_ceil(open.len())) {
            let as_a_whole = self.job_reason(class).map_or(IdleReason::Gathering, |job_reason| match job_reason {
                JobReason::UserJobLimit { .. } => IdleReason::Quota,
                _ => IdleReason::Unsuited,
            });
            let wish = self.classes[class].wish.clone();
            let mut matcher = self.matcher(Outlook::Now);
            for &id in &open {
                let reason =
                    matcher.host_reason(&wish, id).map_or(as_a_whole, |host_reason| of_shortfall(&host_reason));
                reasons[id] = reasons[id].max(reason);
            }
            promises.passed_over(class);
            self.keep_promises(&mut promises, None);
        }
        self.new_promises();
        reasons
    }
}

fn of_condition(condition: &QueueCondition) -> IdleReason {
    match condition {
        QueueCondition::Unknown => IdleReason::HostDown,
        QueueCondition::LoadAlarm(_) | QueueCondition::SuspendAlarm(_) => IdleReason::LoadAlarm,
        QueueCondition::Error(_) | QueueCondition::Ambiguous(_) => IdleReason::QueueError,
        _ => IdleReason::Closed,
    }
}

fn of_shortfall(host_reason: &HostReason) -> IdleReason {
    match host_reason {
        HostReason::Consumable(InsufficientResource { set_by: Origin::Quota { .. }, .. }) => IdleReason::Quota,
        HostReason::Consumable(InsufficientResource { wanted, capacity, .. }) if wanted > capacity => {
            IdleReason::Unsuited
        }
        HostReason::Consumable(InsufficientResource {
            complex, set_by: Origin::Queue(_) | Origin::Host(_), ..
        }) if complex == "slots" => IdleReason::Gathering,
        HostReason::Consumable(_) | HostReason::Exclusive { .. } => IdleReason::Resources,
        HostReason::Reserved { .. } | HostReason::CalendarCloses { .. } => IdleReason::Reserved,
        HostReason::Unavailable(condition) => of_condition(condition),
        HostReason::LoadAlarm(_) => IdleReason::LoadAlarm,
        _ => IdleReason::Unsuited,
    }
}
