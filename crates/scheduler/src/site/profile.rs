//! What all instances of a queue that have the same overrides share.

use std::sync::Arc;

use model::api::QueueCondition;
use model::config::{Queue, QueueSettings};
use model::exec::LimitKind;
use model::{Amount, Name, NameValue, Value};

use super::tables::Site;
use crate::ids::{ComplexId, value_of};

/// Which of a queue's overrides apply to a host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct ProfileKey {
    pub groups: Vec<Name>,
    /// Set if some override names the host itself.
    pub host: Option<Name>,
    pub is_orphaned: bool,
}

#[derive(Debug)]
pub(crate) struct Profile {
    pub(super) key: ProfileKey,
    pub settings: QueueSettings,
    /// It is ambiguous or orphaned.
    pub defect: Option<QueueCondition>,
    pub load_thresholds: Vec<Threshold>,
    pub suspend_thresholds: Vec<Threshold>,
    pub(super) fixed: Arc<[(ComplexId, Value)]>,
    pub(super) capacities: Vec<(ComplexId, Amount)>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Threshold {
    pub complex: ComplexId,
    pub value: Value,
    /// As it was typed.
    pub text: Name,
}

impl Profile {
    pub(super) fn new(site: &Site, queue: &Queue, key: ProfileKey) -> Self {
        let in_group = |group: &str| key.groups.iter().any(|own| own == group);
        let (settings, ambiguous) = queue.on(key.host.as_deref().unwrap_or_default(), &in_group);
        let ambiguous = ambiguous.map(|attribute| QueueCondition::Ambiguous(attribute.into()));
        let mut fixed = built_in_values(site, &queue.qname, &settings);
        let mut capacities = Vec::new();
        for (id, value) in site.typed(&settings.complex_values) {
            match site.capacity(id, &value) {
                _ if id == site.slots => {}
                Some(capacity) => capacities.push((id, capacity)),
                None if value_of(&fixed, id).is_none() => fixed.push((id, value)),
                None => {}
            }
        }
        Self {
            load_thresholds: thresholds(site, &settings.load_thresholds),
            suspend_thresholds: thresholds(site, &settings.suspend_thresholds),
            defect: if key.is_orphaned { Some(QueueCondition::Orphaned) } else { ambiguous },
            key,
            settings,
            fixed: fixed.into(),
            capacities,
        }
    }

    /// Whether an instance has the same pools, the same state and the same place in the order with either.
    pub(super) fn leaves_instances_as(&self, other: &Self) -> bool {
        self.capacities == other.capacities
            && self.defect == other.defect
            && self.load_thresholds == other.load_thresholds
            && self.suspend_thresholds == other.suspend_thresholds
            && self.settings.slots == other.settings.slots
            && self.settings.seq_no == other.settings.seq_no
            && self.settings.calendar == other.settings.calendar
            && self.settings.subordinate_list == other.settings.subordinate_list
    }
}

/// The attributes of a queue that are also resources.
fn built_in_values(site: &Site, queue: &Name, settings: &QueueSettings) -> Vec<(ComplexId, Value)> {
    let mut values = vec![
        ("qname", Value::Text(queue.clone())),
        ("tmpdir", Value::Text(settings.tmpdir.clone())),
        ("seq_no", Value::Number(Amount::whole(settings.seq_no))),
        ("rerun", Value::Number(Amount::whole(u8::from(settings.rerun)))),
        ("calendar", Value::Text(settings.calendar.clone().unwrap_or("NONE".into()))),
    ];
    for on in LimitKind::ALL {
        for hard in [false, true] {
            if on != LimitKind::ReservedMemory
                && let Some(name) = on.complex(hard)
            {
                values.push((name, Value::Number(settings.limit(on, hard))));
            }
        }
    }
    values.push(("min_cpu_interval", Value::Number(settings.min_cpu_interval.value.into())));
    values.into_iter().filter_map(|(name, value)| Some((site.complex_id(name)?, value))).collect()
}

fn thresholds(site: &Site, entries: &[NameValue]) -> Vec<Threshold> {
    let mut thresholds = Vec::new();
    for entry in entries {
        if let Some((complex, value)) = site.typed_one(entry) {
            thresholds.push(Threshold { complex, value, text: entry.value.clone() });
        }
    }
    thresholds
}
