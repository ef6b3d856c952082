//! The priorities, defaults, bounds and nodes of classes, which are Torque's queues.

use frontend::remarks::Disposition;
use model::config::{Complex, Relation};
use model::{Name, NameValue, ValueType};

use super::hosts::matching;
use super::objects::PREFIX;
use super::priority::weight;
use super::syntax::{DEFAULT, Entry, MauiConfig, number};
use crate::import::importer::{Importer, inert, translated};
use crate::import::queue_nodes;
use crate::qmgr::{Object, Operator, queue_values};
use crate::units;

const ATTRIBUTES: [(&str, &str); 8] = [
    ("DEFAULT.WCLIMIT", "resources_default.walltime"),
    ("DEFAULT.FEATURES", "resources_default.feature"),
    ("MAX.WCLIMIT", "resources_max.walltime"),
    ("MAX.PROC", "resources_max.procct"),
    ("MAX.NODE", "resources_max.nodect"),
    ("MIN.WCLIMIT", "resources_min.walltime"),
    ("MIN.PROC", "resources_min.procct"),
    ("MIN.NODE", "resources_min.nodect"),
];

/// Each job that names a queue is made to ask for a resource of that queue's, whose urgency is the class's priority.
/// Returns the most that one can give a job over another.
pub fn rank(maui_config: &MauiConfig, importer: &mut Importer) -> f64 {
    let weight = weight(maui_config, "CREDWEIGHT", "CLASSWEIGHT");
    let entries: Vec<&Entry> = maui_config.all("CLASSCFG").filter(|entry| entry.attribute == "PRIORITY").collect();
    let given = |index: &str| entries.iter().find(|entry| entry.index == index)?.number().filter(|it| *it != 0.0);
    let into = "the urgency of a resource that each job which names the queue is given";
    let mut lowest = 0f64;
    let mut highest = 0f64;
    for queue in importer.config.queues.keys().cloned().collect::<Vec<_>>() {
        let torques = queue_values(&importer.config, &queue).get("Priority").and_then(|text| number(text).ok());
        let points = weight * given(&queue).or(torques).or_else(|| given(DEFAULT)).unwrap_or(0.0);
        (lowest, highest) = (lowest.min(points), highest.max(points));
        give_urgency(&queue, points, importer);
        if points != 0.0 && given(&queue).is_none() {
            let title = format!("queue \"{queue}\"");
            let own = importer.settings.iter_mut().filter(|it| it.object == title && it.name == "Priority");
            for setting in own {
                setting.disposition = translated(format_args!("{into}, by Maui's CLASSWEIGHT"));
            }
        }
    }
    for entry in entries.iter().filter(|entry| entry.number().is_some()) {
        entry.judge(Ok(if weight == 0.0 {
            inert("it has none in Maui either, since CLASSWEIGHT or CREDWEIGHT is 0")
        } else if entry.index == DEFAULT || importer.config.queues.contains_key(&*entry.index) {
            translated(into)
        } else {
            inert("there is no execution queue of that name")
        }));
    }
    highest - lowest
}

/// The resource is a string, whose urgency does not grow with a job's slots.
fn give_urgency(queue: &Name, urgency: f64, importer: &mut Importer) {
    let config = &mut importer.config;
    let name = Name::from(format!("{PREFIX}class_{queue}"));
    if urgency == 0.0 && !config.complexes.contains_key(&name) {
        return;
    }
    let Some(queue) = config.queues.get_mut(queue) else { return };
    let Some(rules) = &mut queue.admission else { return };
    for list in [&mut rules.requests, &mut queue.complex_values.default] {
        list.retain(|known| known.name != name);
        list.push(NameValue::new(name.clone(), "yes"));
    }
    let complex = Complex {
        name: name.clone(),
        shortcut: name.clone(),
        kind: ValueType::String,
        relation: Relation::Equal,
        default: "NONE".into(),
        urgency,
        ..Complex::default()
    };
    config.complexes.insert(name, complex);
}

pub fn translate(maui_config: &MauiConfig, importer: &mut Importer) {
    let host_lists: Vec<&Entry> = maui_config.all("CLASSCFG").filter(|entry| entry.attribute == "HOSTLIST").collect();
    for entry in maui_config.all("CLASSCFG") {
        let attribute = ATTRIBUTES.iter().find(|(name, _)| *name == entry.attribute).map(|(_, attribute)| *attribute);
        entry.judge(match attribute {
            None if entry.attribute != "HOSTLIST" => continue,
            _ if !importer.config.queues.contains_key(&*entry.index) => {
                Ok(inert("there is no execution queue of that name"))
            }
            Some(attribute) => set(entry, attribute, importer),
            None => tie(entry, &host_lists, importer),
        });
    }
}

/// A job had to pass both Torque and Maui, so the tighter bound holds, and Torque's default came first.
fn set(entry: &Entry, attribute: &str, importer: &mut Importer) -> Result<Disposition, String> {
    let is_list = attribute.ends_with("feature");
    let value = if is_list { entry.list().collect::<Vec<_>>().join(":") } else { entry.value.clone() };
    if let Some(own) = queue_values(&importer.config, &entry.index).get(attribute) {
        // A count reads as that many seconds.
        let (was, is) = if is_list { (0, 0) } else { (units::time(own)?, units::time(&value)?) };
        let is_tighter = attribute.contains("_max.") && is < was || attribute.contains("_min.") && is > was;
        if !is_tighter && (was != is || is_list && own != value) {
            return Ok(inert(format_args!("the queue's own {attribute} = {own} holds")));
        }
    }
    importer.set((Object::Queue, &entry.index), attribute, Operator::Assign, &value).map_err(|fault| fault.message)?;
    Ok(translated(format_args!("{attribute} of the queue")))
}

fn tie(entry: &Entry, host_lists: &[&Entry], importer: &mut Importer) -> Result<Disposition, String> {
    let own = host_lists.iter().filter(|other| other.index == entry.index).map(|other| other.value.as_str());
    let mut hosts = matching(&own.collect::<Vec<_>>().join(","), importer)?;
    if let Some(listed) = queue_nodes::of(&importer.config, &entry.index).filter(|listed| !listed.is_empty()) {
        hosts.retain(|host| listed.contains(host));
    }
    let queue = match importer.config.queues.get_mut(&*entry.index) {
        Some(queue) if !hosts.is_empty() => queue,
        _ => return Ok(inert("no node of the queue matches it")),
    };
    queue.hostlist = hosts;
    Ok(translated("the hostlist of the queue, with the nodes that match now"))
}
