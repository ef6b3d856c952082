//! A placement in the making.

use std::collections::BTreeMap;

use model::Span;
use model::binding::Bound;
use model::job::{Allocation, Part};

use crate::ids::{InstanceId, PeId};
use crate::pools::pool::Debit;
use crate::site::tables::Site;

/// What it has taken stands in the pools' `tentative` until it is rolled back or undone.
#[derive(Clone, Debug, Default)]
pub(crate) struct TentativePlacement {
    pub pe: Option<PeId>,
    /// The first holds the script. An instance may stand more than once.
    pub takes: Vec<(InstanceId, u32)>,
    pub debits: Vec<Debit>,
    pub slots: u32,
    /// How long the task would hold them.
    pub length: Span,
    pub bound: Option<Box<Bound>>,
}

/// A state of a tentative placement, to roll back to.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    pub takes: usize,
    pub debits: usize,
}

impl TentativePlacement {
    pub fn mark(&self) -> Mark {
        Mark { takes: self.takes.len(), debits: self.debits.len() }
    }

    /// With one part for each instance, and no named units yet.
    pub fn allocation(&self, site: &Site) -> Allocation {
        let mut positions = BTreeMap::new();
        let mut parts: Vec<Part> = Vec::with_capacity(1);
        for &(id, slots) in &self.takes {
            let position = *positions.entry(id).or_insert_with(|| {
                parts.push(Part { instance: site.instances[id].name.clone(), slots: 0 });
                parts.len() - 1
            });
            parts[position].slots += slots;
        }
        let pe = self.pe.map(|pe| site.pe_name(pe).clone());
        Allocation { pe, parts, slot_numbers: Vec::new(), grants: Vec::new(), bound: self.bound.clone() }
    }
}
