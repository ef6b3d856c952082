//! The attributes of nodes.

use model::config::{ALL_HOSTS, Config, Edit, ExecHost, GLOBAL_HOST, HostLabels, Kind, Object, ObjectKey, Slots};
use model::units::GPU;
use model::{Name, NameValue};

use super::escape::escaped;
use super::values::{edited_count, edited_list};
use super::{Change, Command, Operator, Verb};
use crate::fault::{Code, Fault};
use crate::ids::digits;
use crate::nodes::Node;
use crate::request::shape;

pub fn labels_of(config: &Config, host: &str) -> HostLabels {
    config.host_labels.get(host).cloned().unwrap_or(HostLabels { labelled_host: host.into(), ..HostLabels::default() })
}

/// A note as the configuration keeps it.
pub fn note(text: &str) -> Option<Name> {
    Some(escaped(text.trim(), "")).filter(|text| !text.is_empty() && !model::config::is_none(text))
}

pub fn edits(command: &Command, name: &Name, config: &Config) -> Result<Vec<Edit>, Fault> {
    let mut everyone = config.host_groups.get(ALL_HOSTS).cloned();
    for group in everyone.iter_mut() {
        group.hostlist.retain(|host| host != name);
    }
    let mut edits = Vec::new();
    let existing = if name == GLOBAL_HOST { None } else { config.exec_hosts.get(name) };
    let mut host = match (command.verb, existing) {
        (Verb::Create, Some(_)) => return Err(Fault::plain("Node name already exists")),
        (Verb::Create, None) => {
            for group in everyone.iter_mut() {
                group.hostlist.insert(group.hostlist.partition_point(|it| it < name), name.clone());
            }
            edits.extend(everyone.map(|group| Edit::Put(Object::HostGroup(group))));
            if super::server_values(config, "").is("allow_node_submit") {
                edits.push(Edit::Put(Object::SubmitHost(name.clone())));
            }
            ExecHost { hostname: name.clone(), ..ExecHost::default() }
        }
        (_, None) => return Err(Code::UNKNOWN_NODE.about(name)),
        (Verb::Delete, Some(_)) => {
            let own = [Kind::ExecHost, Kind::HostLabels].into_iter().filter(|&kind| config.has(kind, name));
            let removals = own.map(|kind| Edit::Remove(ObjectKey::new(kind, name.clone())));
            return Ok(everyone.map(|group| Edit::Put(Object::HostGroup(group))).into_iter().chain(removals).collect());
        }
        (_, Some(host)) => host.clone(),
    };
    let mut labels = labels_of(config, name);
    for change in &command.changes {
        let bad = |problem: String| Code::BAD_VALUE.about(format_args!("{}: {problem}", change.attribute));
        match (change.attribute.as_str(), change.value.to_ascii_lowercase().as_str()) {
            ("np", _) => edits.extend(
                set_count(&mut host, "slots", change)
                    .map_err(bad)?
                    .into_iter()
                    .flat_map(|np| widened(config, name, np)),
            ),
            ("gpus", _) => drop(set_count(&mut host, GPU, change).map_err(bad)?),
            ("properties", _) => {
                let list = edited_list(labels.properties.iter().map(Name::as_str), change.operator, &change.value);
                labels.properties = list.into_iter().map(shape::property).collect::<Result<_, _>>().map_err(bad)?;
            }
            ("note", _) => labels.note = note(&change.value),
            ("state", "offline") => labels.offline = change.operator != Operator::Remove,
            ("state", "free" | "") => labels.offline = false,
            ("state", _) => return Err(bad("write offline or free; the node itself reports the rest".into())),
            ("ntype", "cluster") | ("power_state", "running") => {}
            (other, _) => {
                return Err(Code::UNKNOWN_ATTRIBUTE
                    .about(format_args!("{other}; a node has np, gpus, properties, state and note")));
            }
        }
    }
    // Operators may label a host, and no more.
    if config.exec_hosts.get(name) != Some(&host) {
        edits.push(Edit::Put(Object::ExecHost(host)));
    }
    if labels != labels_of(config, name) {
        edits.push(Edit::Put(Object::HostLabels(labels)));
    }
    Ok(edits)
}

/// Whether it adds to a node's `np` or `gpus`, or takes from them.
pub fn counts_on(command: &Command) -> bool {
    let is_relative = |change: &Change| matches!(change.operator, Operator::Add | Operator::Remove);
    command.object == super::Object::Node && command.changes.iter().any(|it| is_relative(it) && counted(it).is_some())
}

fn counted(change: &Change) -> Option<&'static str> {
    [("np", "slots"), ("gpus", GPU)].into_iter().find(|(name, _)| change.attribute == *name).map(|(_, complex)| complex)
}

/// Writes down the counts that a command changes, where its nodes have them from their queues or their hardware.
pub fn with_counts(config: &Config, command: &Command, nodes: &[Node]) -> Config {
    let mut config = config.clone();
    for node in nodes.iter().filter(|node| command.names.iter().any(|name| node.is_named(name))) {
        let Some(mut host) = config.exec_hosts.get(node.name()).cloned() else { continue };
        for complex in command.changes.iter().filter_map(counted) {
            if NameValue::find(&host.complex_values, complex).and_then(|text| digits::<u32>(text)).is_none() {
                let count = if complex == GPU { node.gpus } else { node.np };
                host.complex_values.retain(|value| value.name != complex);
                host.complex_values.push(NameValue::new(complex, count.to_string()));
            }
        }
        config.put(Object::ExecHost(host));
    }
    config
}

fn set_count(host: &mut ExecHost, complex: &str, change: &Change) -> Result<Option<u32>, String> {
    let old = NameValue::find(&host.complex_values, complex).and_then(|text| text.parse().ok()).unwrap_or(0);
    let given = (change.operator != Operator::None)
        .then(|| digits(&change.value).ok_or(format!("\"{}\" is not a count", change.value)));
    let count = given.transpose()?.map(|given| edited_count(old, change.operator, given));
    host.complex_values.retain(|value| value.name != complex);
    host.complex_values.extend(count.map(|count| NameValue::new(complex, count.to_string())));
    Ok(count)
}

/// `all.q` has a count of its own, which must not keep a job from the processors that a node is given.
fn widened(config: &Config, host: &Name, np: u32) -> Option<Edit> {
    let mut queue = config.queues.get("all.q")?.clone();
    if matches!(queue.slots.on(host, &|_| false), Some(&Slots::Count(count)) if count >= np) {
        return None;
    }
    queue.slots.overrides.retain(|(on, _)| on != host);
    queue.slots.overrides.push((host.clone(), Slots::Shared));
    Some(Edit::Put(Object::Queue(queue.into())))
}
