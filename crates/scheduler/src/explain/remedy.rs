//! The change to a request that would let it start. Each idea is tried before it is offered.

use std::sync::Arc;

use model::config::Consumable;
use model::reason::{Fit, HostReason, InsufficientResource, Remedy};
use model::resource::{CountRange, Requirement, ResourceRequest};
use model::{Amount, Name, Value, ValueType};

use super::funnel::EXAMPLES;
use crate::place::matcher::Scenario;
use crate::request::CompiledRequest;
use crate::scheduler::Scheduler;
use crate::task::ClassKey;

/// A change that might help.
enum Idea {
    Ask {
        resource: Name,
        kind: ValueType,
        amount: Amount,
    },
    /// Ask for one of a resource that a place forces jobs to ask for.
    AskForOne(Name),
    Drop(Name),
    DropQueueList,
    Slots(CountRange),
}

impl Scheduler {
    pub(super) fn remedy(&mut self, request: &CompiledRequest, fit: &Fit, scenario: Scenario) -> Option<Remedy> {
        if fit.allocation.is_some() {
            return None;
        }
        let asked = &request.key.request;
        let mut ideas = Vec::new();
        for stage in fit.funnel.iter().rev().take(EXAMPLES) {
            ideas.extend(ideas_for(&stage.host_reason, asked));
        }
        if asked.min_slots() > 1 && !asked.layouts[0].single_queue {
            let fewer = Idea::Slots(CountRange { min: 1, max: asked.min_slots() - 1 });
            if let Some(slots) = self.try_idea(request, &fewer, scenario) {
                // Asking for less is a smaller change than not asking at all.
                let is_smaller = |idea: &&Idea| matches!(idea, Idea::Ask { .. } | Idea::AskForOne(_));
                ideas.insert(ideas.iter().take_while(is_smaller).count(), Idea::Slots(CountRange::exactly(slots)));
            }
        }
        let idea = ideas.into_iter().find(|idea| self.try_idea(request, idea, scenario).is_some())?;
        Some(match idea {
            Idea::Ask { resource, kind, amount } => {
                Remedy::Request { complex: resource, value: kind.show_amount(amount).into() }
            }
            Idea::AskForOne(complex) => Remedy::Request { complex, value: "1".into() },
            Idea::Drop(complex) => Remedy::DropRequest { complex },
            Idea::DropQueueList => Remedy::DropQueueList,
            Idea::Slots(range) => Remedy::Slots(range.min),
        })
    }

    /// The slots that the changed request would get.
    fn try_idea(&mut self, request: &CompiledRequest, idea: &Idea, scenario: Scenario) -> Option<u32> {
        let mut changed = ResourceRequest::clone(&request.key.request);
        match idea {
            Idea::Ask { resource, amount, .. } => self.ask_for(&mut changed, resource, *amount)?,
            Idea::AskForOne(resource) => self.ask_for(&mut changed, resource, Amount::ONE)?,
            Idea::Drop(resource) => changed.hard.retain(|it| it.is_split() || it.resource != *resource),
            Idea::DropQueueList => changed.hard_queues.clear(),
            Idea::Slots(range) => {
                for layout in &mut changed.layouts {
                    layout.parts[0].ranks = vec![*range];
                }
            }
        }
        let key = ClassKey { request: Arc::new(changed), ..request.key.clone() };
        let class = self.class(&key);
        Some(self.allocation_for(class, scenario)?.slots())
    }

    fn ask_for(&self, request: &mut ResourceRequest, resource: &Name, amount: Amount) -> Option<()> {
        let complex = self.site.config.complex(resource)?;
        let scope = request.unsplit(resource).map_or(complex.consumable.into(), |known| known.scope);
        request.hard.retain(|it| it.is_split() || it.resource != *resource);
        request.hard.push(Requirement { resource: resource.clone(), value: Value::Number(amount), scope });
        Some(())
    }
}

/// Changes that might get round a reason, the smallest first.
fn ideas_for(reason: &HostReason, request: &ResourceRequest) -> Vec<Idea> {
    let mut ideas = Vec::new();
    let resource = match reason {
        HostReason::NotRequested => return vec![Idea::DropQueueList],
        HostReason::Forced { complex, .. } => return vec![Idea::AskForOne(complex.clone())],
        HostReason::Consumable(InsufficientResource { complex, kind, per, slots, free, .. }) if complex != "slots" => {
            let amount = rounded_down(*kind, free.divided_by(if *per == Consumable::PerSlot { *slots } else { 1 }));
            if amount > Amount::ZERO {
                ideas.push(Idea::Ask { resource: complex.clone(), kind: *kind, amount });
            }
            complex
        }
        HostReason::Mismatch { complex, kind, offered, .. } => {
            if let Value::Number(offered) = offered {
                ideas.push(Idea::Ask { resource: complex.clone(), kind: *kind, amount: rounded_down(*kind, *offered) });
            }
            complex
        }
        HostReason::NotOffered { complex, .. } | HostReason::Exclusive { complex, .. } => complex,
        _ => return ideas,
    };
    if request.unsplit(resource).is_some() {
        ideas.push(Idea::Drop(resource.clone()));
    }
    ideas
}

/// A figure that a person would type, and that is shown exactly.
fn rounded_down(kind: ValueType, amount: Amount) -> Amount {
    let units = amount.to_u64();
    match kind {
        ValueType::Double => amount,
        ValueType::Memory => {
            // An eighth of the unit that it is shown in.
            let grain = 1u64 << (units.max(1).ilog2() / 10 * 10).saturating_sub(3);
            Amount::whole(units / grain * grain)
        }
        _ => Amount::whole(units),
    }
}
