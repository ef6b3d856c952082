//! What Maui calls the states and figures of a job and of a node.

use model::job::StandardResource;
use model::reason::Waiting;
use model::{Span, Timestamp};

use super::notation::bracketed;
use crate::jobs::{Entry, State};
use crate::nodes::{self, Node};

pub const PRIORITY_SCALE: f64 = 10_000.0;

impl Entry<'_> {
    pub fn maui_state(&self, why: Option<&Waiting>) -> &'static str {
        match self.state {
            State::Running | State::Exiting => "Running",
            State::Suspended => "Suspended",
            State::Held => "Hold",
            State::Complete => "Completed",
            State::Queued if why.is_some_and(|why| !why.fit.possible) => "Deferred",
            State::Queued | State::Waiting => "Idle",
        }
    }

    /// The time that the scheduler plans with, once it runs. Until then its walltime, else its queue's.
    pub fn limit(&self) -> Option<Span> {
        self.run.map(|run| run.expected).or(self.walltime()).or(self.queue_walltime)
    }

    pub fn remaining(&self, now: Timestamp) -> Option<Span> {
        self.run.map(|run| run.started + run.expected - now)
    }

    pub fn queued_for(&self, now: Timestamp) -> Span {
        self.started().unwrap_or(now) - self.job().submitted
    }

    /// (time queued + time asked for) / time asked for
    pub fn expansion_factor(&self, now: Timestamp) -> f64 {
        1.0 + self.walltime().map_or(0.0, |limit| self.queued_for(now).seconds_f64() / limit.seconds_f64().max(1.0))
    }

    /// Maui's priorities are whole numbers.
    pub fn priority(&self) -> i64 {
        (self.view.priority * PRIORITY_SCALE).round() as i64
    }

    pub fn features(&self) -> String {
        let parts = if let model::job::Shape::Hosts(parts) = &self.resources().shape { &parts[..] } else { &[] };
        bracketed(self.resources().properties.iter().chain(parts.iter().flat_map(|part| &part.properties)))
    }

    /// The bytes set aside for each of its processors.
    pub fn memory_per_slot(&self) -> u64 {
        let shared =
            self.resources().amount(StandardResource::Memory).map(|total| total / u64::from(self.slots().max(1)));
        shared.or(self.resources().amount(StandardResource::SlotMemory)).unwrap_or(0)
    }
}

impl Node<'_> {
    pub fn maui_state(&self) -> &'static str {
        if self.is_down() {
            "Down"
        } else if self.is_offline() {
            "Drained"
        } else if self.node_tasks.is_empty() {
            "Idle"
        } else if self.free() == 0 {
            "Busy"
        } else {
            "Running"
        }
    }

    /// One that is offline counts while jobs still run on it.
    pub fn is_up(&self) -> bool {
        !self.is_down() && (!self.is_offline() || !self.node_tasks.is_empty())
    }

    /// The processors that a job could have now.
    pub fn idle(&self) -> u32 {
        if self.is_down() || self.is_offline() { 0 } else { self.free() }
    }

    /// Each queue with its free and configured processors here.
    pub fn classes(&self) -> impl Iterator<Item = (&str, u32, u32)> {
        self.queues.iter().map(|queue| {
            (
                queue.instance.queue.as_str(),
                queue.slots.saturating_sub(queue.used).min(self.np),
                queue.slots.min(self.np),
            )
        })
    }

    pub fn dedicated_memory(&self) -> u64 {
        let reserved = |node_task: &nodes::NodeTask| {
            let each = model::NameValue::find(&node_task.run.resources.requests(), "m_mem_free").cloned()?;
            Some(model::ValueType::Memory.parse_amount(&each).ok()?.times(node_task.slots).to_u64())
        };
        self.node_tasks.iter().filter_map(reserved).fold(0, u64::saturating_add)
    }
}
