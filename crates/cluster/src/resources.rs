//! What makes a request for resources acceptable, and its one spelling, so that equal requests are one class.

use crate::admit::MAX_LIST;
use crate::{Cluster, invalid};
use model::api::Refusal;
use model::binding::Strategy;
use model::config::{Complex, Consumable, Relation, Requestable};
use model::job::{ResourceSpec, Shape};
use model::pattern::{Pattern, is_literal};
use model::{Name, NameValue, Value, ValueType};
use scheduler::QueuePattern;

/// Each part of a shape is matched against every host.
const MAX_PARTS: usize = 1024;
/// The longest single request or pattern.
const MAX_WORD_BYTES: usize = 64 << 10;
/// Load values that say what a host is, so that a request for one only picks hosts.
const HOST_SIZES: [&str; 6] = ["mem_total", "swap_total", "virtual_total", "m_core", "m_socket", "m_thread"];
const RESERVES_NOTHING: &str = "reserves nothing: it is only compared with what a host reports when the job starts";

impl Cluster {
    /// What the submitter may not expect of these requests, as they were typed.
    pub(crate) fn request_warnings(&self, resources: &ResourceSpec) -> Vec<String> {
        let mut warnings = Vec::new();
        for (requests, is_hard) in [(&resources.hard, true), (&resources.soft, false)] {
            let mut latest = std::collections::BTreeMap::new();
            for request in requests {
                let Some(complex) = self.config.complex(&request.name) else { continue };
                match latest.insert(&complex.name, request) {
                    Some(lost) if lost.value != request.value => {
                        warnings.push(format!("{request} replaces {lost}, which is the same resource"))
                    }
                    None if is_hard && self.config.is_uncounted_free_memory(complex) => {
                        warnings.push(format!("{} {RESERVES_NOTHING}; m_mem_free reserves memory", complex.name))
                    }
                    None if is_hard && self.is_uncounted_load_value(complex) => {
                        warnings.push(format!("{} {RESERVES_NOTHING}", complex.name))
                    }
                    _ => {}
                }
            }
        }
        warnings
    }

    /// Whether many jobs can each be promised the same free amount of it.
    fn is_uncounted_load_value(&self, complex: &Complex) -> bool {
        let name = complex.name.as_str();
        let is_amount = matches!(complex.kind, ValueType::Memory | ValueType::Int | ValueType::Double)
            && matches!(complex.relation, Relation::AtMost | Relation::Less);
        let is_limit = name.starts_with("h_") || name.starts_with("s_");
        if !is_amount || is_limit || complex.consumable != Consumable::No || HOST_SIZES.contains(&name) {
            return false;
        }
        self.scheduler.is_load_value(name)
    }

    pub(crate) fn admit_demand(&mut self, resources: &mut ResourceSpec) -> Result<(), Refusal> {
        let queues = || resources.hard_queues.iter().chain(&resources.soft_queues).chain(&resources.master_queues);
        let words = || resources.hard.iter().chain(&resources.soft).map(|setting| &setting.value).chain(queues());
        if words().count() > MAX_LIST || words().any(|word| word.len() > MAX_WORD_BYTES) {
            return invalid(format!("a job may make {MAX_LIST} requests of {MAX_WORD_BYTES} bytes each at most"));
        }
        // Reasons quote these to whoever asks.
        if let Some(word) = words().chain(&resources.properties).find(|word| word.contains(char::is_control)) {
            return invalid(format!("the request {word:?} may not contain a control character"));
        }
        match resources.binding.as_ref().map(|binding| &binding.strategy) {
            Some(Strategy::Explicit(cores)) if cores.len() > MAX_LIST => {
                return invalid(format!("a binding may name at most {MAX_LIST} cores"));
            }
            Some(Strategy::Striding { step: 0, .. }) => return invalid("a binding's step must be 1 or more"),
            _ => {}
        }
        queues().try_for_each(|queue| self.check_queue(queue))?;
        resources.hard = self.normal_requests(&resources.hard)?;
        resources.soft = self.normal_requests(&resources.soft)?;
        let is_consumable = |setting: &&NameValue| {
            self.config.complex(&setting.name).is_some_and(|complex| complex.consumable != Consumable::No)
        };
        if let Some(setting) = resources.soft.iter().find(is_consumable) {
            return invalid(format!("{} is consumable, so it cannot be a soft request", setting.name));
        }
        let slots = NameValue::find(&resources.hard, "slots");
        let (is_counted, total) = (slots.is_some(), resources.slot_bounds().min);
        match &mut resources.shape {
            Shape::Hosts(_) | Shape::Chunks { .. } if is_counted || !(1..u32::MAX).contains(&total) => {
                return invalid(format!(
                    "a job over several hosts has from 1 to {} slots, given by its shape",
                    u32::MAX - 1
                ));
            }
            Shape::Chunks { .. } => {}
            Shape::Hosts(parts) => {
                if parts.len() > MAX_PARTS || parts.iter().any(|part| part.hosts == 0 || part.slots == 0) {
                    return invalid(format!("a shape has at most {MAX_PARTS} parts, each with a host and a slot"));
                }
                for part in parts {
                    part.requests = self.normal_requests(&part.requests)?;
                }
            }
            Shape::Serial if slots.is_some_and(|slots| !slots.parse::<u32>().is_ok_and(|count| count > 0)) => {
                return invalid("slots must be a whole number above 0");
            }
            Shape::Serial => {}
            Shape::Parallel { .. } if slots.is_some() => {
                return invalid("slots cannot be requested beside a parallel environment");
            }
            Shape::Parallel { pe, slots } => {
                let pattern = Pattern::parse(pe).or_else(|error| invalid(error.to_string()))?;
                if !self.config.pes.keys().any(|name| pattern.matches(name)) {
                    return Err(Refusal::unknown("parallel environment", pe, self.config.pes.keys().map(Name::as_str)));
                }
                if slots.is_empty()
                    || slots.len() > MAX_LIST
                    || slots.iter().any(|range| range.min == 0 || range.min > range.max)
                {
                    return invalid(format!("the slot range for {pe} must count from 1 upward"));
                }
            }
        }
        match resources.checkpoint.as_ref().filter(|name| !self.config.checkpoints.contains_key(*name)) {
            Some(name) => {
                Err(Refusal::unknown("checkpoint environment", name, self.config.checkpoints.keys().map(Name::as_str)))
            }
            None => Ok(()),
        }
    }

    fn check_queue(&mut self, text: &Name) -> Result<(), Refusal> {
        if text.trim().is_empty() {
            return invalid("a queue's name is empty");
        }
        for part in text.splitn(2, '@').filter(|part| !part.is_empty()) {
            Pattern::parse(part).or_else(|error| invalid(error.to_string()))?;
        }
        let pattern = QueuePattern::new(text);
        let queues = &self.config.queues;
        if !queues.keys().any(|queue| pattern.matches_queue(queue)) {
            return Err(Refusal::unknown(
                "queue",
                text.split('@').next().unwrap_or(text),
                queues.keys().map(Name::as_str),
            ));
        }
        match text.split_once('@') {
            Some((_, host)) if is_literal(host) && !self.scheduler.matches_any_instance(&pattern) => {
                Err(Refusal::Unknown { what: "queue".into(), name: text.clone(), nearest: None })
            }
            _ => Ok(()),
        }
    }

    /// Full names, each once with its last value; times in seconds.
    pub(crate) fn normal_requests(&self, requests: &[NameValue]) -> Result<Vec<NameValue>, Refusal> {
        let mut normal: Vec<NameValue> = Vec::with_capacity(requests.len());
        for request in requests {
            let complex = self.require_complex(&request.name)?;
            let name = &complex.name;
            if complex.requestable == Requestable::No {
                return invalid(format!("resource \"{name}\" cannot be requested"));
            }
            // A resource with no value is asked for once.
            let text = match complex.kind {
                ValueType::Bool if request.value.is_empty() => "TRUE",
                ValueType::Int | ValueType::Double | ValueType::Map
                    if request.value.is_empty() || request.value == "TRUE" =>
                {
                    "1"
                }
                ValueType::Map if request.value.contains('(') => {
                    return invalid(format!(
                        "instances of \"{name}\" cannot be chosen; ask for a count, as in {name}=1"
                    ));
                }
                _ if request.value.is_empty() => {
                    return invalid(format!("resource \"{name}\" needs a value, as in {name}=VALUE"));
                }
                _ => &request.value,
            };
            let value =
                match complex.kind.parse(text).or_else(|error| invalid(format!("resource \"{name}\": {error}")))? {
                    Value::Number(amount) if complex.consumable != Consumable::No && amount < model::Amount::ZERO => {
                        return invalid(format!("resource \"{name}\" is consumable, so {text} may not be negative"));
                    }
                    Value::Number(seconds) if complex.kind == ValueType::Time => seconds.to_string().into(),
                    Value::Number(_) => text.into(),
                    Value::Text(text) => Pattern::parse(&text)
                        .map(|_| text)
                        .or_else(|error| invalid(format!("resource \"{name}\": {error}")))?,
                };
            match normal.iter_mut().find(|known| known.name == *name) {
                Some(known) => known.value = value,
                None => normal.push(NameValue { name: name.clone(), value }),
            }
        }
        Ok(normal)
    }

    pub(crate) fn require_complex(&self, name: &str) -> Result<&model::config::Complex, Refusal> {
        self.config
            .complex(name)
            .ok_or_else(|| Refusal::unknown("resource", name, self.config.complexes.keys().map(Name::as_str)))
    }
}
