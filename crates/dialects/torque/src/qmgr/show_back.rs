//! From admission rules that were changed by another command to the attributes that say the same.
//!
//! Without this, `qmgr` would show the old values, and its next change would bring them back.

use std::collections::{BTreeMap, BTreeSet};

use model::config::Admission;
use model::job::StandardResource;
use model::{Name, NameValue};

use super::catalogue::Holder;
use super::effect;
use super::values::Values;
use crate::attributes::boolean;
use crate::request::resources;

/// The attributes as they were written, but for those that no longer lead to `rules`.
pub fn values(holder: Holder, rules: &Admission) -> Values {
    let mut values = Values::of(rules);
    let written = effect::admission(holder, &values, None);

    for (attribute, was, is) in [
        ("max_queuable", written.max_tasks, rules.max_tasks),
        ("max_user_queuable", written.max_user_tasks, rules.max_user_tasks),
        ("max_slot_limit", written.max_array_running, rules.max_array_running),
        ("kill_delay", written.kill_delay, rules.kill_delay),
        ("keep_completed", written.keep_finished, rules.keep_finished),
    ] {
        if was != is {
            values.put(holder, attribute, is.map(|count| count.to_string()).unwrap_or_default());
        }
    }
    if written.only_by_route != rules.only_by_route {
        values.put(holder, "from_route_only", boolean(rules.only_by_route));
    }
    for (switch, list, was, is) in [
        ("acl_user_enable", "acl_users", &written.users, &rules.users),
        ("acl_group_enable", "acl_groups", &written.groups, &rules.groups),
        ("acl_host_enable", "acl_hosts", &written.submit_hosts, &rules.submit_hosts),
    ] {
        if differ(was, is) {
            values.put(holder, switch, boolean(!is.is_empty()));
            values.put(holder, list, is.join(","));
        }
    }
    if differ(&written.properties, &rules.properties) {
        values.put(holder, "resources_default.feature", "");
        values.put(holder, "resources_default.neednodes", rules.properties.join(":"));
    }
    for (group, was, is) in [
        ("resources_default", &written.defaults, &rules.defaults),
        ("resources_min", &written.least, &rules.least),
        ("resources_max", &written.most, &rules.most),
    ] {
        if amounts(was) != amounts(is) {
            put_amounts(&mut values, holder, group, is);
        }
    }
    values
}

fn differ(one: &[Name], other: &[Name]) -> bool {
    BTreeSet::from_iter(one) != BTreeSet::from_iter(other)
}

fn amounts(list: &[NameValue]) -> BTreeMap<StandardResource, u64> {
    list.iter().filter_map(StandardResource::read).collect()
}

fn put_amounts(values: &mut Values, holder: Holder, group: &str, list: &[NameValue]) {
    let mut outdated = Vec::new();
    for (name, _) in values.iter() {
        // The default `nodes` is also a rule of its own, the default layout.
        if let Some((own_group, resource)) = name.split_once('.')
            && own_group == group
            && effect::is_amount(resource)
            && name != "resources_default.nodes"
        {
            outdated.push(name.clone());
        }
    }
    for name in outdated {
        values.put(holder, &name, "");
    }
    for (standard, value) in amounts(list) {
        // No attribute says this alone. `effect::admission` keeps it.
        if standard != StandardResource::HostSlots {
            let name = format!("{group}.{}", resources::name_of(standard));
            values.put(holder, &name, resources::show_amount(standard, value));
        }
    }
}
