//! The change to a request that would let it start. Each idea is tried before it is offered.

use std::sync::Arc;

use model::config::Consumable;
use model::job::{ResourceSpec, Shape, SlotRange};
use model::reason::*;
use model::{Amount, Name, NameValue};

use crate::explain::EXAMPLES;
use crate::matching::Outlook;
use crate::wish::Wish;
use crate::{Claim, Scheduler};

impl Scheduler {
    pub(crate) fn remedy(&mut self, wish: &Wish, fit: &Fit, outlook: Outlook) -> Option<Remedy> {
        if fit.allocation.is_some() {
            return None;
        }
        let resources = &wish.claim.resources;
        let mut ideas: Vec<Remedy> =
            fit.funnel.iter().rev().take(EXAMPLES).flat_map(|stage| ideas(&stage.host_reason, resources)).collect();
        if wish.fewest_slots() > 1 && !wish.spreads() {
            let fewer = Wish { slots: vec![SlotRange { min: 1, max: wish.fewest_slots() - 1 }], ..wish.clone() };
            let slots = self.fit_of(&fewer, outlook).allocation.map(|allocation| Remedy::Slots(allocation.slots()));
            // Asking for less is a smaller change than not asking at all.
            let at = ideas.iter().position(|idea| !matches!(idea, Remedy::Request { .. })).unwrap_or(ideas.len());
            ideas.splice(at..at, slots);
        }
        ideas.into_iter().find(|idea| {
            let claim = Claim { resources: Arc::new(mended(resources, idea)), ..wish.claim.clone() };
            let wish = Wish::compile(&claim, &self.site);
            self.fit_of(&wish, outlook).allocation.is_some()
        })
    }
}

/// Changes that might get round a shortfall, the smallest first.
fn ideas(host_reason: &HostReason, resources: &ResourceSpec) -> Vec<Remedy> {
    let (complex, value) = match host_reason {
        HostReason::NotRequested => return vec![Remedy::DropQueueList],
        HostReason::Forced { complex, .. } => {
            return vec![Remedy::Request { complex: complex.clone(), value: "1".into() }];
        }
        HostReason::Consumable(InsufficientResource { complex, .. }) if complex == "slots" => return Vec::new(),
        HostReason::Consumable(InsufficientResource { complex, kind, per, slots, free, .. }) => {
            let each = free.divided_by(if *per == Consumable::PerSlot { *slots } else { 1 });
            (
                complex,
                Some(rounded_down(*kind, each)).filter(|&each| each > Amount::ZERO).map(|each| kind.show_amount(each)),
            )
        }
        HostReason::Mismatch { complex, kind, offered, .. } => {
            (complex, offered.number().map(|offered| kind.show_amount(rounded_down(*kind, offered))))
        }
        HostReason::NotOffered { complex, .. } | HostReason::Exclusive { complex, .. } => (complex, None),
        _ => return Vec::new(),
    };
    let drop = NameValue::find(&resources.hard, complex).map(|_| Remedy::DropRequest { complex: complex.clone() });
    value
        .map(|value| Remedy::Request { complex: complex.clone(), value: value.into() })
        .into_iter()
        .chain(drop)
        .collect()
}

/// A figure that a person would type, and that is shown exactly.
fn rounded_down(kind: model::ValueType, amount: Amount) -> Amount {
    let units = amount.to_u64();
    match kind {
        model::ValueType::Double => amount,
        model::ValueType::Memory => {
            let grain = 1u64 << (units.max(1).ilog2() / 10 * 10).saturating_sub(3);
            Amount::whole(units / grain * grain)
        }
        _ => Amount::whole(units),
    }
}

fn mended(resources: &ResourceSpec, remedy: &Remedy) -> ResourceSpec {
    let mut resources = resources.clone();
    let mut request = |complex: &str, value: Option<Name>| {
        resources.hard.retain(|setting| setting.name != complex);
        resources.hard.extend(value.map(|value| NameValue::new(complex, value)));
    };
    match (remedy, &mut resources.shape) {
        (Remedy::Request { complex, value }, _) => request(complex, Some(value.clone())),
        (Remedy::DropRequest { complex }, _) => request(complex, None),
        (Remedy::Slots(count), Shape::Serial) => request("slots", Some(count.to_string().into())),
        (Remedy::Slots(count), Shape::Parallel { slots, .. }) => *slots = vec![SlotRange { min: *count, max: *count }],
        (Remedy::Slots(_), Shape::Hosts(_) | Shape::Chunks { .. }) => {}
        (Remedy::DropQueueList, _) => resources.hard_queues.clear(),
    }
    resources
}
