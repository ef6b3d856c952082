//! Classes that differ only in their sizes. They may go to the same places, and only their ages rank them.

use std::collections::BTreeSet;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use model::Timestamp;

use super::candidates::CandidateSet;
use super::class::Class;
use super::class_tree::{ClassTree, Entry};
use super::entities::PriorityFactors;
use super::sizes::{SizedResources, Sizes};
use crate::hosts::open::OpenInstances;
use crate::ids::{ClassId, FootprintId};
use crate::place::eligibility::Eligibility;
use crate::pools::pool::Debit;
use crate::pools::table::ResourcePools;
use crate::request::CompiledRequest;
use crate::task::ClassKey;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct GroupKey {
    /// With every size 1.
    pub common: ClassKey,
    /// Which kinds of queue instance admit its classes. That may depend on their sizes.
    pub admitted_kinds: FixedBitSet,
}

#[derive(Debug)]
pub(crate) struct Group {
    /// What its classes ask for, but for their sizes.
    pub request: CompiledRequest,
    pub sized: SizedResources,
    pub factors: PriorityFactors,
    pub eligibility: Arc<Eligibility>,
    pub waiting: ClassTree,
    /// The classes that have more than one job.
    pub crowded: BTreeSet<ClassId>,
    pub counts: Counts,
    /// When the latest job was submitted that it has had since it was last empty.
    pub newest: Timestamp,
    /// Worked out when one of its classes is first matched.
    pub(super) cache: Option<MatchCache>,
    /// The request of the class that was last asked for, which is often the only one.
    pub(super) last_compiled: Option<Arc<CompiledRequest>>,
}

/// What priorities are normalised by.
#[derive(Debug, Default)]
pub(crate) struct Counts {
    pub jobs: usize,
    pub running: usize,
    /// The running tasks of classes that have no job waiting.
    pub only_running: usize,
    /// Each class with jobs waiting counts as its running tasks, or as one.
    pub contending: usize,
}

/// What matching a group's classes has found out. It holds for every class whose sizes cover `floor`.
#[derive(Debug)]
pub(crate) struct MatchCache {
    pub floor: Sizes,
    /// The group's request with those sizes.
    pub floor_request: Arc<CompiledRequest>,
    pub footprint: Option<FootprintId>,
    pub candidates: CandidateSet,
    pub sleep: Sleep,
}

/// What a group of which nothing could start is waiting for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sleep {
    Awake,
    /// One of its instances must gain room.
    UntilRoom,
    /// A pool that the whole cluster shares must have this much free.
    UntilFree(Debit),
}

impl Group {
    pub fn new(
        request: CompiledRequest,
        sized: SizedResources,
        factors: PriorityFactors,
        eligibility: Arc<Eligibility>,
    ) -> Self {
        Self {
            request,
            sized,
            factors,
            eligibility,
            waiting: ClassTree::default(),
            crowded: BTreeSet::new(),
            counts: Counts::default(),
            newest: Timestamp::default(),
            cache: None,
            last_compiled: None,
        }
    }

    pub fn is_in_use(&self) -> bool {
        self.counts.jobs > 0 || self.counts.running > 0
    }

    /// Enters a class, or changes one of its own, and keeps all that it knows of its classes right.
    pub(super) fn edit_class<T>(&mut self, id: ClassId, class: &mut Class, change: impl FnOnce(&mut Class) -> T) -> T {
        let entry_before = entry_of(id, class);
        self.counts.count(class, usize::saturating_sub);
        let result = change(class);
        self.counts.count(class, usize::saturating_add);
        let entry = entry_of(id, class);
        if entry != entry_before {
            if let Some(old) = entry_before {
                self.waiting.remove(old.job);
            }
            if let Some(new) = entry {
                self.add_entry(new);
            }
        }
        self.note_later_jobs(id, class);
        result
    }

    /// For a class that was in another group before the site was compiled again.
    pub(super) fn adopt(&mut self, id: ClassId, class: &Class) {
        self.counts.count(class, usize::saturating_add);
        if let Some(entry) = entry_of(id, class) {
            self.add_entry(entry);
        }
        self.note_later_jobs(id, class);
    }

    fn add_entry(&mut self, entry: Entry) {
        self.waiting.insert(entry);
        if self.cache.as_ref().is_some_and(|cache| !entry.sizes.covers(cache.floor)) {
            self.cache = None;
        }
    }

    fn note_later_jobs(&mut self, id: ClassId, class: &Class) {
        if class.jobs.len() > 1 {
            self.crowded.insert(id);
        } else {
            self.crowded.remove(&id);
        }
        if self.counts.jobs == 0 {
            self.newest = Timestamp::default();
        } else if let Some((_, last)) = class.jobs.last_key_value() {
            self.newest = self.newest.max(last.submitted);
        }
    }

    /// Takes in what has changed since it was last tried. Returns whether it is worth trying again.
    pub fn wake(&mut self, open: &OpenInstances, pools: &ResourcePools) -> bool {
        let Some(cache) = &mut self.cache else { return true };
        if let Sleep::UntilFree((pool, amount)) = cache.sleep {
            if pools[pool].free_now() < amount {
                return false;
            }
            cache.sleep = Sleep::Awake;
        }
        if cache.candidates.catch_up(open, |id| self.eligibility.either.contains(id.0)) {
            cache.sleep = Sleep::Awake;
        }
        cache.sleep == Sleep::Awake
    }
}

fn entry_of(id: ClassId, class: &Class) -> Option<Entry> {
    let (&job, ready) = class.jobs.first_key_value()?;
    Some(Entry { job, submitted: ready.submitted, class: id, sizes: class.sizes })
}

impl Counts {
    fn count(&mut self, class: &Class, change: fn(usize, usize) -> usize) {
        self.jobs = change(self.jobs, class.jobs.len());
        self.running = change(self.running, class.running);
        if class.jobs.is_empty() {
            self.only_running = change(self.only_running, class.running);
        } else {
            self.contending = change(self.contending, class.running.max(1));
        }
    }
}
