//! Binding to cores: what a job asks for, and what a task is given.

use serde::{Deserialize, Serialize};

use crate::topology::{CoreAddress, Processor};
use crate::{Name, is_default};

/// It holds on each host of the job.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Binding {
    pub strategy: Strategy,
    #[serde(default, skip_serializing_if = "is_default")]
    pub binder: Binder,
}

/// Who keeps the job on its processors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Binder {
    #[default]
    Shepherd,
    /// It reads them from its environment.
    Job,
    /// Its launcher reads them from the host file.
    ParallelEnvironment,
}

/// Which of a host's processors a job wants to be bound to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Strategy {
    /// Successive cores from `start`, or else those of the emptiest sockets. With no `amount`, one for each slot.
    Linear {
        amount: Option<u32>,
        start: Option<CoreAddress>,
    },
    /// Cores that lie `step` apart.
    Striding {
        amount: u32,
        step: u32,
        start: Option<CoreAddress>,
    },
    Explicit(Vec<CoreAddress>),
    Packed(Packing),
}

/// Units that lie within one NUMA node, or failing that one socket, where they fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Packing {
    pub unit: Unit,
    /// 0 asks for no binding.
    pub amount: u32,
    /// Otherwise the amount is for each host.
    pub per_slot: bool,
}

/// The kind of thing that a binding counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Unit {
    Thread,
    Core,
    Node,
    Socket,
}

impl Binding {
    pub fn one_per_slot(unit: Unit) -> Self {
        Self { strategy: Strategy::Packed(Packing::one_per_slot(unit)), binder: Binder::Shepherd }
    }
}

impl Packing {
    pub fn one_per_slot(unit: Unit) -> Self {
        Self { unit, amount: 1, per_slot: true }
    }
}

impl Strategy {
    pub fn unit(&self) -> Unit {
        if let Self::Packed(packing) = self { packing.unit } else { Unit::Core }
    }

    /// How many units it takes on a host where the task has these slots.
    pub fn units_for(&self, slots: u32) -> u32 {
        match *self {
            Self::Linear { amount, .. } => amount.unwrap_or(slots),
            Self::Striding { amount, .. } => amount,
            Self::Explicit(ref cores) => cores.len() as u32,
            Self::Packed(Packing { amount, per_slot, .. }) => amount.saturating_mul(if per_slot { slots } else { 1 }),
        }
    }

    /// Whether it may fail although enough cores are free.
    pub fn minds_positions(&self) -> bool {
        !matches!(self, Self::Linear { start: None, .. } | Self::Packed(_))
    }
}

/// The processors that a task holds. No other bound task has any of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bound {
    /// The shepherd keeps it on them.
    pub confined: bool,
    pub in_host_file: bool,
    /// In the order of the allocation.
    pub hosts: Vec<HostBinding>,
}

/// The processors that a task is bound to on one host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostBinding {
    pub host: Name,
    /// In ascending order.
    pub processors: Vec<Processor>,
    /// Their cores, where the host file lists them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cores: Vec<CoreAddress>,
    /// The host's topology, with them marked.
    pub picture: Name,
}

impl Bound {
    pub fn on(&self, host: &str) -> Option<&HostBinding> {
        self.hosts.iter().find(|binding| binding.host == host)
    }
}
