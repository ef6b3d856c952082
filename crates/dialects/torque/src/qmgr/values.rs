//! The attributes of one queue or of the server: how a change is read, and where they are kept.

use model::NameValue;
use model::config::Admission;
use model::job::HostPart;

use super::catalogue::{Attribute, Holder, Type};
use super::escape::{escaped, unescaped};
use super::{Change, Operator};
use crate::attributes::boolean;
use crate::fault::{Code, Fault};
use crate::ids::digits;
use crate::request::{resources, shape};

/// In the order of printing, each as Torque prints it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Values(Vec<(String, String)>);

impl Values {
    pub fn iter(&self) -> impl Iterator<Item = &(String, String)> {
        self.0.iter()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    pub fn is(&self, name: &str) -> bool {
        self.get(name) == Some(boolean(true))
    }

    pub fn count(&self, name: &str) -> Option<u32> {
        self.get(name)?.parse().ok()
    }

    pub fn list(&self, name: &str) -> impl Iterator<Item = &str> {
        self.get(name).into_iter().flat_map(|list| list.split(','))
    }

    /// The entries of an access list, which a plus may begin or join.
    pub fn admitted(&self, name: &str) -> impl Iterator<Item = &str> {
        self.list(name).flat_map(|entry| entry.split('+')).filter(|entry| !entry.is_empty())
    }

    /// An empty value unsets it.
    pub fn put(&mut self, holder: Holder, name: &str, value: impl ToString) {
        self.0.retain(|(known, _)| known != name);
        self.0.extend(Some((name.into(), value.to_string())).filter(|(_, value): &(_, String)| !value.is_empty()));
        self.0.sort_by_cached_key(|(name, _)| (holder.place(name), name.clone()));
    }

    /// Returns a warning if it has no effect.
    pub fn change(&mut self, holder: Holder, change: &Change) -> Result<Option<String>, Fault> {
        let Change { attribute, operator, value } = change;
        let Some(Attribute { name: group, kind, mut takes_effect }) = holder.find(attribute) else {
            let hint = model::nearest(attribute, holder.attributes().map(|known| known.name))
                .map(|it| format!("; did you mean {it}?"));
            return Err(Code::UNKNOWN_ATTRIBUTE.about(format_args!("{attribute}{}", hint.unwrap_or_default())));
        };
        let resource = attribute.split_once('.').map(|(_, resource)| resource);
        let name = resource.map_or(group.into(), |resource| format!("{group}.{resource}"));
        if *operator == Operator::None {
            self.0.retain(|(known, _)| *known != name && known.split('.').next() != Some(&name));
            return Ok(None);
        }
        let bad = |problem: String| Code::BAD_VALUE.about(format_args!("{name}: {problem}"));
        let new = match (kind, resource, operator) {
            (Type::List, None, _) => edited_list(self.list(&name), *operator, value).join(","),
            (Type::Count, None, _) => {
                let given = digits::<u32>(value).ok_or_else(|| bad(format!("\"{value}\" is not a count")))?;
                edited_count(self.count(&name).unwrap_or(0), *operator, given).to_string()
            }
            (_, _, Operator::Add | Operator::Remove) => {
                return Err(bad("only a list or a count takes += and -=".into()));
            }
            (Type::Resources, Some(resource), _) => {
                takes_effect &= super::effect::is_heeded(group, resource);
                resource_value(resource, value)?.map_err(bad)?
            }
            (Type::Resources, None, _) => return Err(bad(format!("name a resource, as in {name}.walltime"))),
            (_, Some(_), _) => return Err(Code::UNKNOWN_ATTRIBUTE.about(attribute)),
            (Type::Switch, ..) => boolean(switch(value).map_err(bad)?).into(),
            (Type::Role, ..) => role(value).map_err(bad)?.into(),
            (Type::Text, ..) => value.clone(),
        };
        // Everyone sees all jobs, so this one is true as it stands.
        takes_effect |= name == "query_other_jobs" && new == boolean(true);
        let wants_more = |part: &HostPart| !part.properties.is_empty() || !part.requests.is_empty();
        let is_partly_heeded = ["resources_max.nodes", "resources_min.nodes"].contains(&&*name)
            && shape::nodes(&new).is_ok_and(|parts| parts.iter().any(wants_more));
        self.put(holder, &name, new);
        if takes_effect && is_partly_heeded {
            return Ok(Some(format!("{name} bounds nodes and processors; its GPUs and properties have no effect")));
        }
        Ok((!takes_effect).then(|| format!("{name} is kept, but has no effect in Gridmill")))
    }

    pub fn written(&self) -> Vec<NameValue> {
        self.0.iter().map(|(name, value)| NameValue::new(name, escaped(value, " ,="))).collect()
    }

    /// As they were written.
    pub fn of(rules: &Admission) -> Self {
        Self(rules.written.iter().map(|setting| (setting.name.to_string(), unescaped(&setting.value))).collect())
    }
}

pub fn edited_list<'a>(old: impl Iterator<Item = &'a str>, operator: Operator, given: &'a str) -> Vec<&'a str> {
    let given = given.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    let mut list: Vec<&str> =
        if matches!(operator, Operator::Add | Operator::Remove) { old.collect() } else { Vec::new() };
    for entry in given {
        match operator {
            Operator::Remove => list.retain(|known| *known != entry),
            _ => {
                if !list.contains(&entry) {
                    list.push(entry);
                }
            }
        }
    }
    list
}

pub fn edited_count(old: u32, operator: Operator, given: u32) -> u32 {
    match operator {
        Operator::Add => old.saturating_add(given),
        Operator::Remove => old.saturating_sub(given),
        Operator::Assign | Operator::None => given,
    }
}

fn switch(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "1" => Ok(true),
        "false" | "f" | "no" | "n" | "0" => Ok(false),
        _ => Err(format!("\"{text}\" is neither True nor False")),
    }
}

fn role(text: &str) -> Result<&'static str, String> {
    let is_meant = |role: &&str| !text.is_empty() && role.to_lowercase().starts_with(&text.to_lowercase());
    ["Execution", "Route"].into_iter().find(is_meant).ok_or_else(|| "write Execution or Route".into())
}

/// The outer error is for a resource that does not exist.
fn resource_value(resource: &str, text: &str) -> Result<Result<String, String>, Fault> {
    Ok(match (resource, resources::amount_named(resource)) {
        (_, Some(standard)) => resources::read_amount(standard, text).map(|(_, text)| text),
        ("nodes" | "neednodes", _) => shape::nodes(text).map(|_| text.into()),
        ("nodect" | "ncpus" | "procs" | "procct", _) => {
            digits::<u32>(text).map(|_| text.into()).ok_or(format!("\"{text}\" is not a count"))
        }
        _ if resources::is_known(resource) => Ok(text.into()),
        _ => return Err(Code::UNKNOWN_RESOURCE.about(resource)),
    })
}
