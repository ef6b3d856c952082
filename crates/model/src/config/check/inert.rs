//! Settings that are accepted and do nothing.

use std::fmt;

use crate::NameValue;
use crate::config::parameters::List;
use crate::config::{Attribute, Effect, GlobalConfig, Object, Record};

/// An attribute, or one parameter in it, that has been set and has no effect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inert {
    pub attribute: &'static str,
    /// Set where it is one entry of a list of parameters.
    pub parameter: Option<NameValue>,
}

impl Inert {
    pub fn name(&self) -> String {
        self.parameter
            .as_ref()
            .map_or(self.attribute.into(), |parameter| format!("{} {}", self.attribute, parameter.name))
    }
}

impl fmt::Display for Inert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parameter.as_ref().and_then(List::home_of) {
            Some(list) => write!(f, "{} is kept, but has no effect there; it belongs in {}", self.name(), list.place()),
            None => write!(f, "{} is kept, but has no effect in Gridmill", self.name()),
        }
    }
}

impl Object {
    /// The settings without effect that are neither at their default nor as they were `before`.
    pub fn inert(&self, before: Option<&Self>) -> Vec<Inert> {
        let Some(record) = self.record() else { return Vec::new() };
        let defaults = match self {
            Self::HostConfig(_) => Self::Global(Box::<GlobalConfig>::default()),
            _ => Self::template(self.key().kind, ""),
        };
        let earlier = || [Some(&defaults), before].into_iter().flatten().filter_map(Self::record);
        let mut found = Vec::new();
        for attribute in record.attributes() {
            let inert = |parameter| Inert { attribute: attribute.name, parameter };
            match attribute.effect {
                Effect::Full => {}
                Effect::None => {
                    let now = record.standard(attribute);
                    let is_new = now.is_some() && earlier().all(|old| old.standard(attribute) != now);
                    if is_new {
                        found.push(inert(None));
                    }
                }
                Effect::Only(list) => {
                    let old: Vec<_> = earlier().flat_map(|old| parameters(old, attribute)).collect();
                    let mut new = parameters(record, attribute);
                    new.retain(|new| !old.contains(new) && !list.honours(new));
                    found.extend(new.into_iter().map(Some).map(inert));
                }
            }
        }
        let old = before.map(Self::idle_weights).unwrap_or_default();
        found.extend(self.idle_weights().into_iter().filter(|new| !old.contains(new)));
        found
    }

    /// Unlike a parameter, a weight of 0 asks for nothing.
    fn idle_weights(&self) -> Vec<Inert> {
        let Self::Scheduler(scheduler) = self else { return Vec::new() };
        let weights = scheduler.idle_usage_weights().map(|it| NameValue::new(it.name.clone(), it.value.to_string()));
        weights.map(|weight| Inert { attribute: "usage_weight_list", parameter: Some(weight) }).collect()
    }
}

fn parameters(record: &dyn Record, attribute: &Attribute) -> Vec<NameValue> {
    let mentions = record.field(attribute).map(|field| field.names()).unwrap_or_default();
    mentions.into_iter().map(|(name, value)| NameValue::new(name.clone(), value.cloned().unwrap_or_default())).collect()
}
