//! Which queues and tasks on a host give way to others.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use model::api::QueueCondition;
use model::config::{SlotwiseSubordinate, Subordination};
use model::job::{Part, Suspension};
use model::{Name, QueueInstance};

use super::state::SiteState;
use crate::ids::{HostId, InstanceId};
use crate::running::RunningTasks;
use crate::task::TaskKey;

/// A queue with a slot-wise list, and all the queues under it on its host.
struct SlotwiseTree<'a> {
    top: InstanceId,
    threshold: u32,
    below: Vec<Subordinate<'a>>,
}

struct Subordinate<'a> {
    instance: InstanceId,
    /// Its distance from the queue at the top.
    depth: usize,
    entry: &'a SlotwiseSubordinate,
}

impl Subordinate<'_> {
    /// The greater gives way first.
    fn order(&self) -> (usize, u32) {
        (self.depth, self.entry.seq_no)
    }
}

impl<'a> SiteState<'a> {
    /// Each task on a host, oldest first, and whether its queues (on any host) or slot-wise subordination stop it.
    pub fn suspensions(&self, host: HostId, running: &RunningTasks) -> Vec<(TaskKey, Suspension)> {
        let mut victims_by_host = BTreeMap::new();
        let mut suspensions = Vec::new();
        for task in &self.availability.host(host).tasks {
            let parts = &running.allocation(task.key).parts;
            let mut suspension = Suspension::default();
            for part in parts {
                let Some(host) = self.site.host_id(&part.instance.host) else { continue };
                let victims = victims_by_host.entry(host).or_insert_with(|| self.slotwise_victims(host, running));
                suspension.slotwise |= victims.contains(&task.key);
                suspension.queue |= self.suspends(&part.instance, parts);
            }
            suspensions.push((task.key, suspension));
        }
        suspensions
    }

    /// Whether the state of one queue instance suspends a task that has these parts.
    fn suspends(&self, name: &QueueInstance, parts: &[Part]) -> bool {
        let Some(id) = self.site.instance_id(name) else { return false };
        self.availability.instance(id).conditions.iter().any(|condition| match condition {
            // A task with slots in both a queue and its subordinate would otherwise suspend itself for ever.
            QueueCondition::Subordinated(above) => {
                !parts.iter().any(|part| part.instance.queue == *above && part.instance.host == name.host)
            }
            QueueCondition::Suspended | QueueCondition::CalendarSuspended(_) => true,
            _ => false,
        })
    }

    /// The queue on the same host whose use suspends this one as a whole.
    pub fn superordinate(&self, id: InstanceId) -> Option<Name> {
        let instance = &self.site.instances[id];
        for &other in &self.site.hosts[instance.host].instances {
            let above = &self.site.instances[other];
            let Subordination::Queues(queues) = &above.settings().subordinate_list else { continue };
            let Some((_, threshold)) = queues.iter().find(|(queue, _)| *queue == instance.name.queue) else { continue };
            let threshold = threshold.map_or(self.pools[above.slots].capacity.to_u64(), u64::from);
            if u64::from(self.used(other)) >= threshold.max(1) {
                return Some(above.name.queue.clone());
            }
        }
        None
    }

    /// Set if slot-wise subordination would suspend a new task here at once.
    pub fn slotwise_full(&self, id: InstanceId) -> Option<QueueCondition> {
        for tree in self.slotwise_trees(self.site.instances[id].host) {
            let Some(own) = tree.below.iter().find(|subordinate| subordinate.instance == id) else { continue };
            // Tasks that would give way before a new one here do not count against it.
            let staying = tree.below.iter().filter(|other| other.order() <= own.order());
            if self.used(tree.top) + staying.map(|other| self.used(other.instance)).sum::<u32>() >= tree.threshold {
                return Some(QueueCondition::Subordinated(self.site.instances[tree.top].name.queue.clone()));
            }
        }
        None
    }

    fn used(&self, id: InstanceId) -> u32 {
        self.availability.instance(id).used
    }

    fn slotwise_list(&self, id: InstanceId) -> Option<(u32, &'a [SlotwiseSubordinate])> {
        match &self.site.instances[id].settings().subordinate_list {
            Subordination::Slotwise { threshold, queues } => Some((*threshold, queues)),
            _ => None,
        }
    }

    /// The smallest first.
    fn slotwise_trees(&self, host: HostId) -> Vec<SlotwiseTree<'a>> {
        let mut trees = Vec::new();
        for &top in &self.site.hosts[host].instances {
            let Some((threshold, _)) = self.slotwise_list(top) else { continue };
            let mut below: Vec<Subordinate> = Vec::new();
            let mut unvisited = vec![(top, 0)];
            while let Some((above, depth)) = unvisited.pop() {
                let Some((_, entries)) = self.slotwise_list(above) else { continue };
                for entry in entries {
                    let Some(instance) = self.site.queue_on(host, &entry.queue) else { continue };
                    if instance != top && below.iter().all(|known| known.instance != instance) {
                        below.push(Subordinate { instance, depth: depth + 1, entry });
                        unvisited.push((instance, depth + 1));
                    }
                }
            }
            trees.push(SlotwiseTree { top, threshold, below });
        }
        trees.sort_by_key(|tree| tree.below.len());
        trees
    }

    fn slotwise_victims(&self, host: HostId, running: &RunningTasks) -> BTreeSet<TaskKey> {
        let mut victims = BTreeSet::new();
        for mut tree in self.slotwise_trees(host) {
            tree.below.sort_by_key(|subordinate| Reverse(subordinate.order()));
            let mut candidates = Vec::new();
            for subordinate in &tree.below {
                let mut tasks = self.tasks_in(subordinate.instance, running);
                tasks.retain(|(key, _)| !victims.contains(key));
                if !subordinate.entry.longest_first {
                    tasks.reverse();
                }
                candidates.extend(tasks);
            }
            let mut used = self.used(tree.top) + candidates.iter().map(|(_, slots)| slots).sum::<u32>();
            for (key, slots) in candidates {
                if used > tree.threshold {
                    victims.insert(key);
                    used -= slots;
                }
            }
        }
        victims
    }

    /// Oldest first, each with its slots there.
    fn tasks_in(&self, id: InstanceId, running: &RunningTasks) -> Vec<(TaskKey, u32)> {
        let instance = &self.site.instances[id];
        let mut tasks = Vec::new();
        for task in &self.availability.host(instance.host).tasks {
            if let Some(part) = running.allocation(task.key).parts.iter().find(|part| part.instance == instance.name) {
                tasks.push((task.key, part.slots));
            }
        }
        tasks
    }
}
