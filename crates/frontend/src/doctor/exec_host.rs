//! An execution host as the checks see it.

use std::collections::BTreeMap;

use model::api::Status;
use model::config::{Config, GLOBAL_HOST, QueueSettings, Slots};
use model::exec::HostFacts;
use model::{Name, NameValue};

/// An execution host with its queues.
pub(super) struct Host<'a> {
    pub(super) name: &'a Name,
    pub(super) complex_values: &'a [NameValue],
    /// Nothing until its execd has called.
    pub(super) facts: Option<&'a HostFacts>,
    pub(super) queues: Vec<(&'a Name, QueueSettings)>,
}

impl<'a> Host<'a> {
    pub(super) fn all(config: &'a Config, status: &'a Status) -> Vec<Self> {
        let facts: BTreeMap<_, _> =
            status.hosts.iter().filter_map(|view| Some((&view.name, view.facts.as_ref()?))).collect();
        let groups = config.group_members();
        let queues: Vec<_> =
            config.queues.values().map(|queue| (queue, config.resolve_hosts(&queue.hostlist))).collect();
        let host = |name: &'a Name| {
            let in_group = |group: &str| groups.get(group).is_some_and(|hosts| hosts.contains(name));
            let here = queues.iter().filter(|(_, hosts)| hosts.contains(name));
            let queues = here.map(|(queue, _)| (&queue.qname, queue.on(name, &in_group).0)).collect();
            let complex_values = &config.exec_hosts[name].complex_values;
            Self { name, complex_values, facts: facts.get(name).copied(), queues }
        };
        config.exec_hosts.keys().filter(|name| *name != GLOBAL_HOST).map(host).collect()
    }

    pub(super) fn processors(&self) -> u32 {
        self.facts.map_or(0, |facts| facts.processors)
    }

    /// What `complex_values` gives it, else what its execd found.
    pub(super) fn capacity(&self, complex: &str) -> Option<&'a Name> {
        NameValue::find(self.complex_values, complex).or_else(|| NameValue::find(&self.facts?.capacities, complex))
    }

    pub(super) fn slots(&self, queue: &QueueSettings) -> u32 {
        match queue.slots {
            Slots::Count(count) => count,
            Slots::Processors | Slots::Shared => self.processors(),
        }
    }
}
