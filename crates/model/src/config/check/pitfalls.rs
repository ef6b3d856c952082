//! Values that are valid, but do not do what their author most likely meant.

use super::{quotas, sizes};
use crate::Name;
use crate::config::free_memory::FREE_MEMORY;
use crate::config::{Config, ConfigError, Object, Queue, QuotaRule, QuotaSet, WebListener, is_address};

/// Linux lets any user listen from this port on, unless it is told otherwise.
const FIRST_UNPRIVILEGED_PORT: u16 = 1024;

/// The pitfalls that an object has, and did not have `before`.
pub fn new_ones(object: &Object, before: Option<&Object>, config: &Config) -> Vec<String> {
    let all = |object| [pitfalls(object, config), sizes::contradictions(object, config)].concat();
    let old = before.map(all).unwrap_or_default();
    all(object).into_iter().filter(|pitfall| !old.contains(pitfall)).collect()
}

fn pitfalls(object: &Object, config: &Config) -> Vec<String> {
    match object {
        Object::AdminHost(host) | Object::SubmitHost(host) => Vec::from_iter(unknown_address(host, config)),
        Object::Queue(queue) => overruled_values(queue),
        Object::ExecHost(host) => {
            let mut found = Vec::new();
            for value in &host.complex_values {
                let name = value.name.as_str();
                if is_unreserved_memory(name, config) {
                    found.push(format!("complex_values: {name} is not consumable, so jobs reserve none of it"));
                } else if name == "hostname" {
                    found.push("complex_values: hostname is the host's own name, and cannot be set".into());
                }
            }
            found
        }
        Object::QuotaSets(sets) => {
            let mut found: Vec<String> = sets.iter().flat_map(unreachable_rules).collect();
            for (rule, limit) in quotas::limits(sets) {
                let name = &limit.complex;
                if is_unreserved_memory(name, config) {
                    found.push(format!("{rule}: {name} is not consumable, so this bounds each request, not their sum"));
                }
            }
            found
        }
        Object::Global(global) => match WebListener::of_global(global) {
            Ok(Some(web)) if web.tls.is_none() && web.address.port() >= FIRST_UNPRIVILEGED_PORT => {
                vec![format!("qmaster_params: {}", WebListener::takeover_warning(web.address))]
            }
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

fn is_unreserved_memory(name: &str, config: &Config) -> bool {
    FREE_MEMORY.contains(&name) && config.complex(name).is_some_and(|complex| !complex.is_consumable())
}

/// Names are never looked up, so an address means only a host whose `hostname` prints it.
fn unknown_address(host: &Name, config: &Config) -> Option<String> {
    if !is_address(host) || config.exec_hosts.contains_key(host) {
        return None;
    }
    Some(format!("{host} is an address; a host is known only by what \"hostname\" prints there"))
}

/// Refuses an address that is new in a host list, since no host would ever be in its place.
pub fn check_hostlist(object: &Object, before: Option<&Object>, config: &Config) -> Result<(), ConfigError> {
    for host in hostlist(object) {
        if let Some(problem) = unknown_address(host, config)
            && !config.admin_hosts.contains(host)
            && !before.is_some_and(|before| hostlist(before).contains(host))
        {
            return Err(ConfigError::new(object.key(), Some("hostlist"), problem));
        }
    }
    Ok(())
}

fn hostlist(object: &Object) -> &[Name] {
    match object {
        Object::HostGroup(group) => &group.hostlist,
        Object::Queue(queue) => &queue.hostlist,
        _ => &[],
    }
}

/// The entries of `complex_values` that the queue has an attribute of its own for.
fn overruled_values(queue: &Queue) -> Vec<String> {
    let values = &queue.complex_values;
    let mut found = Vec::new();
    for value in values.overrides.iter().flat_map(|(_, own)| own).chain(&values.default) {
        if Queue::ATTRIBUTES.iter().any(|attribute| attribute.name == value.name) {
            found.push(format!("complex_values: {value} has no effect; set the queue's own {}", value.name));
        }
    }
    found
}

/// Only the first rule that matches a job applies to it.
fn unreachable_rules(set: &QuotaSet) -> Vec<String> {
    let mut found = Vec::new();
    for (at, rule) in set.rules.iter().enumerate() {
        let covers = |earlier: &QuotaRule| earlier.filters().next().is_none() || earlier.filters().eq(rule.filters());
        if let Some(earlier) = set.rules[..at].iter().position(covers) {
            let name = &set.name;
            let number = at + 1;
            let earlier = earlier + 1;
            found.push(format!(
                "{name}/{number} never applies, since {name}/{earlier} matches first; join their limits"
            ));
        }
    }
    found
}
