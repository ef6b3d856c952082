//! The scheduler's configuration.

use serde::{Deserialize, Serialize};

use super::Factor;
use crate::{Name, Setting, Span, Spelled};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SchedulerConfig {
    /// The most tasks that one user may have running; 0 is no limit.
    pub maxujobs: u32,
    pub queue_sort_method: QueueSort,
    pub job_load_adjustments: Vec<Setting>,
    pub load_adjustment_decay_time: Spelled<Span>,
    pub load_formula: Spelled<Formula>,
    pub params: Vec<Setting>,
    /// In hours; 0 is no decay.
    pub halftime: u32,
    pub usage_weight_list: Vec<Factor>,
    pub compensation_factor: f64,
    pub weight_user: f64,
    pub weight_project: f64,
    pub weight_department: f64,
    pub weight_job: f64,
    pub weight_tickets_functional: u32,
    pub weight_tickets_share: u32,
    pub share_override_tickets: bool,
    pub share_functional_shares: bool,
    pub weight_ticket: f64,
    pub weight_waiting_time: f64,
    pub weight_deadline: f64,
    pub weight_urgency: f64,
    pub weight_priority: f64,
    pub max_reservation: u32,
    pub default_duration: Spelled<Span>,
}

impl Default for SchedulerConfig {
    fn default() -> Self {
        let by_load = Formula(vec![Term { weight: 1.0, complex: Some("np_load_avg".into()) }]);
        Self {
            maxujobs: 0,
            queue_sort_method: QueueSort::Load,
            job_load_adjustments: vec![Setting::new("np_load_avg", "0.50")],
            load_adjustment_decay_time: Spelled::new(Span::from_seconds(450), "0:7:30"),
            load_formula: Spelled::new(by_load, "np_load_avg"),
            params: vec![Setting::new("POLICY", "easy")],
            halftime: 168,
            usage_weight_list: [("cpu", 1.0), ("mem", 0.0), ("io", 0.0)]
                .map(|(name, value)| Factor { name: name.into(), value })
                .into(),
            compensation_factor: 5.0,
            weight_user: 0.25,
            weight_project: 0.25,
            weight_department: 0.25,
            weight_job: 0.25,
            weight_tickets_functional: 10_000,
            weight_tickets_share: 0,
            share_override_tickets: true,
            share_functional_shares: true,
            weight_ticket: 0.01,
            weight_waiting_time: 0.0,
            weight_deadline: 3_600_000.0,
            weight_urgency: 0.1,
            weight_priority: 1.0,
            max_reservation: 0,
            default_duration: Spelled::new(Span::FOREVER, "INFINITY"),
        }
    }
}

impl SchedulerConfig {
    pub fn param(&self, name: &str) -> Option<&Name> {
        self.params.iter().find(|param| param.name.eq_ignore_ascii_case(name)).map(|param| &param.value)
    }

    /// From `params POLICY=`.
    pub fn policy(&self) -> Policy {
        self.param("POLICY").and_then(|name| Policy::named(name)).unwrap_or(Policy::Priority)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// Room is kept only for jobs that ask for it, within `max_reservation`.
    Priority,
    /// The top waiting job always holds a reservation.
    Easy,
    /// Like `Easy`, and among jobs of equal priority those that are likely to be short go first.
    ShortFirst,
}

impl Policy {
    pub fn named(name: &str) -> Option<Self> {
        let known = [("easy", Self::Easy), ("short_first", Self::ShortFirst)];
        known.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, policy)| policy)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueueSort {
    Load,
    SeqNo,
}

/// A weighted sum of a host's values, such as `np_load_avg+slots*0.1`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Formula(pub Vec<Term>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Term {
    pub weight: f64,
    /// A name or a shortcut, without `$`. Nothing for a constant.
    pub complex: Option<Name>,
}

impl Formula {
    /// Nothing if a value is unknown.
    pub fn evaluate(&self, value: impl Fn(&Name) -> Option<f64>) -> Option<f64> {
        self.0.iter().map(|term| Some(term.weight * term.complex.as_ref().map_or(Some(1.0), &value)?)).sum()
    }
}
