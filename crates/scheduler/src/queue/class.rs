//! One owner's jobs with equal requests. The class is matched once for all of them, and remembers where it did not fit.

use std::collections::BTreeMap;

use model::JobId;

use super::candidates::CandidateSet;
use super::entities::PriorityFactors;
use crate::hosts::open::OpenInstances;
use crate::ids::FootprintId;
use crate::place::eligibility::Eligibility;
use crate::pools::pool::Debit;
use crate::pools::table::ResourcePools;
use crate::request::CompiledRequest;
use crate::site::tables::Site;
use crate::task::ReadyTasks;

#[derive(Debug)]
pub(crate) struct Class {
    pub request: CompiledRequest,
    pub factors: PriorityFactors,
    pub(super) footprint: Option<FootprintId>,
    /// In the order of submission.
    pub(super) jobs: BTreeMap<JobId, ReadyTasks>,
    pub running: usize,
    /// Worked out when the class is first matched.
    pub(super) cache: Option<MatchCache>,
    /// It is known to fit an idle cluster.
    pub is_known_possible: bool,
}

/// What matching a class has found out.
#[derive(Debug)]
pub(crate) struct MatchCache {
    pub eligibility: Eligibility,
    pub candidates: CandidateSet,
    pub sleep: Sleep,
}

/// What a class that failed to start is waiting for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sleep {
    Awake,
    /// One of its instances must gain room.
    UntilRoom,
    /// A pool that the whole cluster shares must have this much free.
    UntilFree(Debit),
}

impl Class {
    pub fn jobs(&self) -> &BTreeMap<JobId, ReadyTasks> {
        &self.jobs
    }

    pub fn is_in_use(&self) -> bool {
        self.running > 0 || !self.jobs.is_empty()
    }

    /// Counted from the nearer end, since it is mostly the newest and the oldest jobs that people ask about.
    pub fn jobs_before(&self, job: JobId) -> u32 {
        let mut earlier = self.jobs.range(..job);
        let fewer = self.jobs.range(job..).zip(earlier.by_ref()).count();
        let count = if earlier.next().is_none() { fewer } else { self.jobs.len() - fewer };
        count as u32
    }

    pub fn with_cache(&mut self, site: &Site, open: &OpenInstances) -> (&CompiledRequest, &mut MatchCache) {
        let cache = self.cache.get_or_insert_with(|| {
            let eligibility = self.request.eligibility(site);
            let mut candidates = CandidateSet::new(open);
            candidates.instances.intersect_with(&eligibility.either);
            MatchCache { eligibility, candidates, sleep: Sleep::Awake }
        });
        (&self.request, cache)
    }
}

impl MatchCache {
    /// Takes in what has changed since the class was last tried. Returns whether it is worth trying again.
    pub fn wake(&mut self, open: &OpenInstances, pools: &ResourcePools) -> bool {
        if let Sleep::UntilFree((pool, amount)) = self.sleep {
            if pools[pool].free_now() < amount {
                return false;
            }
            self.sleep = Sleep::Awake;
        }
        if self.candidates.catch_up(open, |id| self.eligibility.either.contains(id.0)) {
            self.sleep = Sleep::Awake;
        }
        self.sleep == Sleep::Awake
    }
}
