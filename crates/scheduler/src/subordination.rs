//! Which queues and tasks on a host give way to others.

use std::collections::BTreeSet;

use model::api::QueueCondition;
use model::config::{SlotwiseSubordinate, Subordination};
use model::job::{Part, Suspension};
use model::{Name, QueueInstance};

use crate::site::{HostId, InstanceId};
use crate::{Scheduler, TaskKey};

/// A queue under slot-wise subordination, with its distance from the queue at the top.
type Underling<'a> = (InstanceId, usize, &'a SlotwiseSubordinate);

/// Where [`Scheduler::suspensions`] or a suspend alarm may have changed since this was last taken.
#[derive(Debug, Default)]
pub struct Shifts {
    pub hosts: BTreeSet<Name>,
    /// Queues' earlier states are forgotten, so any task that is suspended may also be due to go on.
    pub is_afresh: bool,
}

impl Scheduler {
    pub fn take_shifts(&mut self) -> Shifts {
        self.compile();
        std::mem::take(&mut self.shifts)
    }

    /// Each task on a host, oldest first, and whether its queues (on any host) or slot-wise subordination stop it.
    pub fn suspensions(&mut self, host: &str) -> Vec<(TaskKey, Suspension)> {
        self.compile();
        let Some(host) = self.site.host_id(host) else { return Vec::new() };
        // A task with slots in both a queue and its subordinate would otherwise suspend itself for ever.
        let is_suspended = |name: &QueueInstance, parts: &[Part]| {
            let mut conditions =
                self.site.instance_id(name).into_iter().flat_map(|id| &self.availability.instances[id].conditions);
            conditions.any(|condition| match condition {
                QueueCondition::Subordinated(above) => {
                    !parts.iter().any(|part| part.instance.queue == *above && part.instance.host == name.host)
                }
                other => matches!(other, QueueCondition::Suspended | QueueCondition::CalendarSuspended(_)),
            })
        };
        let mut victims = std::collections::BTreeMap::new();
        let mut suspension = |key: TaskKey| {
            let parts = &self.holdings[&key].allocation.parts;
            let mut hosts = parts.iter().filter_map(|part| self.site.host_id(&part.instance.host));
            let slotwise =
                hosts.any(|host| victims.entry(host).or_insert_with(|| self.slotwise_victims(host)).contains(&key));
            Suspension {
                queue: parts.iter().any(|part| is_suspended(&part.instance, parts)),
                slotwise,
                ..Suspension::default()
            }
        };
        self.availability.hosts[host].tasks.iter().map(|&((_, key), _)| (key, suspension(key))).collect()
    }

    /// The queue on the same host whose use suspends this one as a whole.
    pub(crate) fn superordinate(&self, id: InstanceId) -> Option<Name> {
        let instance = &self.site.instances[id];
        self.site.hosts[instance.host].instances.iter().find_map(|&other| {
            let above = &self.site.instances[other];
            let Subordination::Queues(queues) = &above.profile.settings.subordinate_list else { return None };
            let (_, threshold) = queues.iter().find(|(queue, _)| *queue == instance.name.queue)?;
            let threshold = threshold.map_or(self.counters.all[above.slots].capacity.to_u64(), u64::from);
            (u64::from(self.availability.instances[other].used) >= threshold.max(1)).then(|| above.name.queue.clone())
        })
    }

    pub(crate) fn crowded(&self, id: InstanceId) -> Option<QueueCondition> {
        let used = |id: InstanceId| self.availability.instances[id].used;
        self.slotwise_trees(self.site.instances[id].host).into_iter().find_map(|(top, threshold, below)| {
            let (_, depth, own) = below.iter().find(|(other, ..)| *other == id)?;
            // Tasks that would give way before a new one here do not count against it.
            let staying = below.iter().filter(|(_, deep, other)| (deep, other.seq_no) <= (depth, own.seq_no));
            let total = used(top) + staying.map(|&(other, ..)| used(other)).sum::<u32>();
            (total >= threshold).then(|| QueueCondition::Subordinated(self.site.instances[top].name.queue.clone()))
        })
    }

    /// Each queue with a slot-wise list, its threshold and all that lies under it; the smallest trees first.
    fn slotwise_trees(&self, host: HostId) -> Vec<(InstanceId, u32, Vec<Underling<'_>>)> {
        let list = |id: InstanceId| match &self.site.instances[id].profile.settings.subordinate_list {
            Subordination::Slotwise { threshold, queues } => Some((*threshold, queues)),
            _ => None,
        };
        let tree = |&top: &InstanceId| {
            let (threshold, _) = list(top)?;
            let (mut below, mut left): (Vec<Underling>, _) = (Vec::new(), vec![(top, 0)]);
            while let Some((above, depth)) = left.pop() {
                for entry in list(above).into_iter().flat_map(|(_, queues)| queues) {
                    let is_new = |&id: &InstanceId| id != top && below.iter().all(|(known, ..)| *known != id);
                    if let Some(id) = self.site.queue_on(host, &entry.queue).filter(is_new) {
                        below.push((id, depth + 1, entry));
                        left.push((id, depth + 1));
                    }
                }
            }
            Some((top, threshold, below))
        };
        let mut trees: Vec<_> = self.site.hosts[host].instances.iter().filter_map(tree).collect();
        trees.sort_by_key(|(_, _, below)| below.len());
        trees
    }

    fn slotwise_victims(&self, host: HostId) -> BTreeSet<TaskKey> {
        let tasks_in = |id: InstanceId| -> Vec<(TaskKey, u32)> {
            let slots = |key| {
                self.holdings[&key].allocation.parts.iter().find(|part| part.instance == self.site.instances[id].name)
            };
            self.availability.hosts[host]
                .tasks
                .iter()
                .filter_map(|&((_, key), _)| Some((key, slots(key)?.slots)))
                .collect()
        };
        let mut victims = BTreeSet::new();
        for (top, threshold, mut below) in self.slotwise_trees(host) {
            below.sort_by_key(|&(_, depth, entry)| std::cmp::Reverse((depth, entry.seq_no)));
            let mut candidates = Vec::new();
            for (id, _, entry) in below {
                let tasks = tasks_in(id).into_iter().filter(|(key, _)| !victims.contains(key));
                if entry.longest_first { candidates.extend(tasks) } else { candidates.extend(tasks.rev()) }
            }
            let mut used =
                self.availability.instances[top].used + candidates.iter().map(|(_, slots)| slots).sum::<u32>();
            for (key, slots) in candidates {
                if used > threshold {
                    victims.insert(key);
                    used -= slots;
                }
            }
        }
        victims
    }
}
