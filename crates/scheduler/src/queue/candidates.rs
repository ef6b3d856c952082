//! Remembering where there was no room, so that a full host is not tested again until it gains some.

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use model::Amount;

use crate::hosts::open::OpenInstances;
use crate::ids::{ComplexId, FootprintId, InstanceId};
use crate::request::CompiledRequest;

/// Queue instances that are not known to lack room.
#[derive(Debug)]
pub(crate) struct CandidateSet {
    pub instances: FixedBitSet,
    /// How far it has followed the instances that gain room.
    mark: u64,
}

impl CandidateSet {
    pub fn new(open: &OpenInstances) -> Self {
        Self { instances: open.as_set().clone(), mark: open.last_gain() }
    }

    /// Takes in the instances that have gained room and are `wanted`. Returns whether there were any.
    pub fn catch_up(&mut self, open: &OpenInstances, wanted: impl Fn(InstanceId) -> bool) -> bool {
        let mut any = false;
        if self.mark < open.last_gain() {
            for id in open.gained_since(self.mark) {
                if wanted(id) {
                    self.instances.insert(id.0);
                    any = true;
                }
            }
            self.mark = open.last_gain();
        }
        any
    }
}

/// The slots and consumables that a request takes from the one host that it stays on.
type Footprint = (u32, Vec<(ComplexId, Amount)>);

/// Classes that differ only in their owners or run times have one footprint. What one of them finds full, the others
/// need not look at.
#[derive(Debug, Default)]
pub(crate) struct Footprints {
    ids: HashMap<Footprint, FootprintId>,
    /// Made when a class of that footprint is first matched.
    not_full: Vec<Option<CandidateSet>>,
}

impl Footprints {
    /// Nothing for a request that may lie on several hosts.
    pub fn of(&mut self, request: &CompiledRequest) -> Option<FootprintId> {
        let slots = request.slots_on_one_host()?;
        let amounts =
            request.needs.iter().map(|need| (need.complex, need.on_one_host(slots, request.slots_per_rank())));
        let id = self.ids.entry((slots, amounts.collect())).or_insert_with(|| {
            self.not_full.push(None);
            FootprintId(self.not_full.len() - 1)
        });
        Some(*id)
    }

    /// The open instances that no class of this footprint has found full.
    pub fn not_full(&mut self, id: FootprintId, open: &OpenInstances) -> &mut FixedBitSet {
        let candidates = self.not_full[id].get_or_insert_with(|| CandidateSet::new(open));
        candidates.catch_up(open, |_| true);
        candidates.instances.intersect_with(open.as_set());
        &mut candidates.instances
    }
}
