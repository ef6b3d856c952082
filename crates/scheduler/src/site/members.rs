//! Which hosts a host group or a queue has.

use std::collections::BTreeSet;

use foldhash::HashSet;
use model::Name;
use model::config::{ALL_HOSTS, Config};

#[derive(Debug, Default)]
pub(crate) struct Members {
    /// Only looked up, so its order decides nothing.
    hosts: HashSet<Name>,
    /// It includes `@allhosts`, and so gains each host that is enrolled.
    gains_new_hosts: bool,
}

impl Members {
    /// For a list of hosts and nested groups.
    pub fn of(list: &[Name], config: &Config) -> Self {
        let mut members = Self::default();
        let mut opened = BTreeSet::new();
        let mut left = Vec::from_iter(list);
        while let Some(name) = left.pop() {
            if !name.starts_with('@') {
                members.hosts.insert(name.clone());
            } else if opened.insert(name)
                && let Some(group) = config.host_groups.get(name)
            {
                members.gains_new_hosts |= name == ALL_HOSTS;
                left.extend(&group.hostlist);
            }
        }
        members
    }

    pub fn contains(&self, host: &str) -> bool {
        self.hosts.contains(host)
    }

    /// Adds the hosts that come or go to `changed`.
    pub fn replace(&mut self, new: Self, changed: &mut BTreeSet<Name>) {
        changed.extend(self.hosts.symmetric_difference(&new.hosts).cloned());
        *self = new;
    }

    /// These hosts have been added to `@allhosts`.
    pub fn note_enrolled(&mut self, hosts: &[Name]) {
        if self.gains_new_hosts {
            self.hosts.extend(hosts.iter().cloned());
        }
    }
}
