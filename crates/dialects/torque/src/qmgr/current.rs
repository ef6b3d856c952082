//! The queues and the server as `qmgr` finds them in the configuration.

use std::collections::BTreeSet;

use model::config::{Config, Queue, WHOLE_CLUSTER};
use model::{Name, Span};

use super::catalogue::Holder;
use super::show_back;
use super::values::Values;
use crate::attributes::boolean;
use crate::names::user_of;
use crate::units;

/// Of execution and routing queues.
pub fn queue_names(config: &Config) -> BTreeSet<&Name> {
    config.queues.keys().chain(config.routing_queues.keys()).collect()
}

pub fn is_queue(config: &Config, name: &str) -> bool {
    config.queues.contains_key(name) || config.routing_queues.contains_key(name)
}

/// A queue that was made by `qconf` has those that say the same of it.
pub fn queue_values(config: &Config, name: &str) -> Values {
    let rules = config.admission(name);
    let queue = config.queues.get(name);
    let mut values = rules.map(|rules| show_back::values(Holder::Queue, rules)).unwrap_or_default();
    let routes = config.routing_queues.contains_key(name);
    values.put(Holder::Queue, "queue_type", if routes { "Route" } else { "Execution" });
    values.put(Holder::Queue, "enabled", boolean(rules.is_none_or(|rules| rules.open)));
    values.put(Holder::Queue, "started", boolean(rules.is_none_or(|rules| rules.started)));
    if let Some(limit) = queue.map(Queue::time_limit)
        && limit != Span::FOREVER
    {
        values.put(Holder::Queue, "resources_max.walltime", units::show_time(limit.seconds().unsigned_abs()));
    }
    values
}

/// Managers and operators are the cluster's own, however they were made.
pub fn server_values(config: &Config, server: &str) -> Values {
    let rules = config.admission(WHOLE_CLUSTER);
    let mut values = rules.map(|rules| show_back::values(Holder::Server, rules)).unwrap_or_default();
    values.put(Holder::Server, "scheduling", boolean(rules.is_none_or(|rules| rules.started)));
    for (name, users) in [("managers", &config.managers), ("operators", &config.operators)] {
        let mut entries: Vec<String> =
            values.list(name).filter(|entry| users.contains(user_of(entry))).map(String::from).collect();
        let is_unlisted = |user: &&Name| !user.starts_with('@') && entries.iter().all(|entry| user_of(entry) != **user);
        let others: Vec<_> =
            users.iter().filter(is_unlisted).filter(|user| *user != "root" || entries.is_empty()).collect();
        entries.extend(others.into_iter().map(|user| format!("{user}@{server}")));
        values.put(Holder::Server, name, entries.join(","));
    }
    values
}

pub fn server_attribute(config: &Config, name: &str) -> Option<String> {
    Values::of(config.admission(WHOLE_CLUSTER)?).get(name).map(String::from)
}
