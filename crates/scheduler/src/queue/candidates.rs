//! Remembering where there was no room, so that a full host is not tested again until it gains some.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use super::sizes::Sizes;
use crate::hosts::open::OpenInstances;
use crate::ids::FootprintId;
use crate::place::prefilter::Footprint;
use crate::pools::pool::Debit;
use crate::pools::table::ResourcePools;
use crate::recent::Mark;
use crate::request::CompiledRequest;

/// What matching a group has found out. It holds for every job whose sizes cover `floor`.
#[derive(Debug)]
pub(crate) struct MatchCache {
    pub floor: Sizes,
    /// The group's request with those sizes.
    pub floor_request: Arc<CompiledRequest>,
    pub footprint: Option<FootprintId>,
    /// Instances that had no room for it, although they had for its footprint.
    pub exhausted: FixedBitSet,
    /// How far `exhausted` has followed the instances that gain room.
    pub mark: Mark,
    pub sleep: Sleep,
}

/// What a group of which nothing could start is waiting for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sleep {
    Awake,
    /// One of its instances must gain room after this mark.
    UntilRoom(Mark),
    /// A pool that the whole cluster shares must have this much free.
    UntilFree(Debit),
}

impl MatchCache {
    /// Whether nothing at all has happened that could wake it.
    pub fn sleeps_on(&self, open: &OpenInstances, pools: &ResourcePools) -> bool {
        match self.sleep {
            Sleep::Awake => false,
            Sleep::UntilRoom(mark) => mark == open.gains().latest(),
            Sleep::UntilFree((pool, amount)) => pools[pool].free_now() < amount,
        }
    }
}

/// The sets that one search works in. They are kept, so that a search allocates none.
#[derive(Debug, Default)]
pub(crate) struct Scratch {
    pub candidates: FixedBitSet,
    pub other: FixedBitSet,
}

/// Groups that differ only in their owners or run times have one footprint. What one of them finds full, the others
/// need not look at.
#[derive(Debug, Default)]
pub(crate) struct Footprints {
    ids: HashMap<Footprint, FootprintId>,
    all: Vec<NotFull>,
}

/// The instances that no group has found too full for a footprint.
#[derive(Debug)]
pub(crate) struct NotFull {
    pub footprint: Footprint,
    pub instances: FixedBitSet,
    /// How far it has followed the instances that gain room.
    mark: Mark,
}

impl Footprints {
    /// Nothing for a request of which too little is known.
    pub fn of(&mut self, request: &CompiledRequest, open: &OpenInstances) -> Option<FootprintId> {
        let id = self.ids.entry(Footprint::of(request)?).or_insert_with_key(|footprint| {
            let instances = open.as_set().clone();
            self.all.push(NotFull { footprint: footprint.clone(), instances, mark: open.gains().latest() });
            FootprintId(self.all.len() - 1)
        });
        Some(*id)
    }

    /// It may lack instances that have gained room since [`Self::not_full`] was called.
    pub fn get_mut(&mut self, id: FootprintId) -> &mut NotFull {
        &mut self.all[id]
    }

    /// Only open instances are left in it.
    pub fn not_full(&mut self, id: FootprintId, open: &OpenInstances) -> &mut NotFull {
        let not_full = &mut self.all[id];
        let gains = open.gains();
        if not_full.mark != gains.latest() {
            not_full.instances.extend(gains.since(not_full.mark));
            not_full.mark = gains.latest();
        }
        not_full.instances.intersect_with(open.as_set());
        not_full
    }
}
