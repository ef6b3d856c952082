//! `NODECFG`, but for its throttles.

use frontend::remarks::Disposition;
use model::config::{Complex, Consumable, GLOBAL_HOST, short_host_name};
use model::{Name, NameValue};

use super::syntax::{DEFAULT, Entry, MauiConfig, number};
use crate::import::importer::{Importer, inert, translated};
use crate::maui::places::node_expression;
use crate::qmgr::{Object, Operator};
use crate::request::shape;

/// The nodes that a `HOSTLIST` stands for, by either of their names.
pub fn matching(expression: &str, importer: &Importer) -> Result<Vec<Name>, String> {
    let pattern = node_expression(expression)?;
    let is_meant =
        |host: &&Name| pattern.is_match(host) || importer.full_names.get(*host).is_some_and(|it| pattern.is_match(it));
    Ok(importer.config.exec_hosts.keys().filter(|host| *host != GLOBAL_HOST).filter(is_meant).cloned().collect())
}

pub fn translate(maui_config: &MauiConfig, importer: &mut Importer) {
    let mut entries: Vec<&Entry> = maui_config.all("NODECFG").collect();
    entries.sort_by_key(|entry| entry.index != DEFAULT);
    for entry in entries {
        let own = short_host_name(&entry.index);
        let is_meant = |host: &&Name| if entry.index == DEFAULT { *host != GLOBAL_HOST } else { **host == own };
        let hosts: Vec<Name> = importer.config.exec_hosts.keys().filter(is_meant).cloned().collect();
        let translate = match &*entry.attribute {
            "GRES" => resources,
            "FEATURES" if own != GLOBAL_HOST => features,
            "MAXLOAD" if own != GLOBAL_HOST => load,
            _ => continue,
        };
        entry.judge(if hosts.is_empty() {
            Ok(inert("there is no such node"))
        } else {
            translate(entry, &hosts, importer)
        });
    }
}

fn features(entry: &Entry, hosts: &[Name], importer: &mut Importer) -> Result<Disposition, String> {
    let list = entry.list().collect::<Vec<_>>().join(",");
    let added =
        hosts.iter().try_for_each(|host| importer.set((Object::Node, host), "properties", Operator::Add, &list));
    added.map(|()| translated("properties of the node")).map_err(|fault| fault.message)
}

fn load(entry: &Entry, hosts: &[Name], importer: &mut Importer) -> Result<Disposition, String> {
    let threshold = NameValue::new("load_short", number(&entry.value)?.to_string());
    for thresholds in importer.config.queues.values_mut().map(|queue| &mut queue.load_thresholds) {
        let mut list = thresholds.default.clone();
        list.retain(|known| known.name != threshold.name);
        list.push(threshold.clone());
        if entry.index == DEFAULT {
            thresholds.default = list;
        } else {
            thresholds.overrides.retain(|(host, _)| !hosts.contains(host));
            thresholds.overrides.extend(hosts.iter().map(|host| (host.clone(), list.clone())));
        }
    }
    Ok(translated(format_args!("load_thresholds {threshold} of each queue there is now")))
}

/// `name[:count],...`. Those of `NODECFG[GLOBAL]` float.
fn resources(entry: &Entry, hosts: &[Name], importer: &mut Importer) -> Result<Disposition, String> {
    for text in entry.value.split(',') {
        let (name, count) = text.split_once(':').unwrap_or((text, "1"));
        let count = shape::count(name, count)?;
        let name = shape::property(name)?;
        let new = Complex {
            name: name.clone(),
            shortcut: name.clone(),
            consumable: Consumable::PerJob,
            ..Complex::default()
        };
        importer.config.complexes.entry(name.clone()).or_insert(new);
        for host in hosts {
            let Some(host) = importer.config.exec_hosts.get_mut(host) else { continue };
            host.complex_values.retain(|known| known.name != name);
            host.complex_values.push(NameValue::new(name.clone(), count.to_string()));
        }
    }
    Ok(translated("a consumable that -l gres takes once for each job"))
}
