//! Remembering where there was no room, so that a full host is not tested again until it gains some.

use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use crate::hosts::open::OpenInstances;
use crate::ids::{FootprintId, InstanceId};
use crate::place::prefilter::Footprint;
use crate::request::CompiledRequest;

/// Queue instances that are not known to lack room.
#[derive(Debug)]
pub(crate) struct CandidateSet {
    pub instances: FixedBitSet,
    /// How far it has followed the instances that gain room.
    mark: u64,
}

impl CandidateSet {
    /// Those of `wanted` that are open.
    pub fn within(open: &OpenInstances, wanted: &FixedBitSet) -> Self {
        let mut instances = open.as_set().clone();
        instances.intersect_with(wanted);
        Self { instances, mark: open.last_gain() }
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

/// Groups that differ only in their owners or run times have one footprint. What one of them finds full, the others
/// need not look at.
#[derive(Debug, Default)]
pub(crate) struct Footprints {
    ids: HashMap<Footprint, FootprintId>,
    /// The set is made when it is first needed.
    all: Vec<(Footprint, Option<CandidateSet>)>,
}

impl Footprints {
    /// Nothing for a request that may lie on several hosts.
    pub fn of(&mut self, request: &CompiledRequest) -> Option<FootprintId> {
        let id = self.ids.entry(Footprint::of(request)?).or_insert_with_key(|footprint| {
            self.all.push((footprint.clone(), None));
            FootprintId(self.all.len() - 1)
        });
        Some(*id)
    }

    /// A footprint, and the open instances that no group has found too full for it.
    pub fn not_full(&mut self, id: FootprintId, open: &OpenInstances) -> (&Footprint, &mut FixedBitSet) {
        let (footprint, candidates) = &mut self.all[id];
        let candidates = candidates.get_or_insert_with(|| CandidateSet::within(open, open.as_set()));
        candidates.catch_up(open, |_| true);
        candidates.instances.intersect_with(open.as_set());
        (footprint, &mut candidates.instances)
    }
}
