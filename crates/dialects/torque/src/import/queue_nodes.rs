//! A queue's `acl_hosts` without `acl_host_enable`. Torque then ignores the list, and Maui runs the queue's jobs on
//! those nodes alone.

use std::collections::BTreeSet;

use model::Name;
use model::config::{Config, GLOBAL_HOST, short_host_name};

use super::importer::{Importer, inert, translated};
use crate::qmgr::queue_values;

const LIST: &str = "acl_hosts";

/// Maui passes over the names that are not of nodes.
fn nodes_among<'a>(config: &Config, names: impl Iterator<Item = &'a str>) -> BTreeSet<Name> {
    names.map(short_host_name).filter(|host| host != GLOBAL_HOST && config.exec_hosts.contains_key(host)).collect()
}

/// Nothing if the list says who may submit.
pub fn of(config: &Config, queue: &str) -> Option<BTreeSet<Name>> {
    let values = queue_values(config, queue);
    (!values.is("acl_host_enable")).then(|| nodes_among(config, values.admitted(LIST)))
}

/// Acts on the lists that the dump has set, once the nodes are known.
pub fn translate(importer: &mut Importer) {
    let config = &mut importer.config;
    for queue in config.queues.keys().cloned().collect::<Vec<_>>() {
        let Some(nodes) = of(config, &queue) else { continue };
        let title = format!("queue \"{queue}\"");
        for setting in importer.settings.iter_mut().filter(|it| it.object == title && it.name == LIST) {
            if !nodes.is_empty()
                && let Some(queue) = config.queues.get_mut(&queue)
            {
                queue.hostlist = nodes.iter().cloned().collect();
            }
            let named = setting.value.trim_start_matches("+= ").split([',', '+']).map(str::trim);
            setting.disposition = if nodes.is_empty() {
                inert("it names no node of this cell, so the queue is not kept to any; give --nodes too")
            } else if nodes_among(config, named).is_empty() {
                inert("there is no such node")
            } else {
                translated("the hostlist of the queue, as in Maui, since acl_host_enable is not set")
            };
        }
    }
}
