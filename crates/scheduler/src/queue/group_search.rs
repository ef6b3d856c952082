//! Matching the classes of one group against the cluster as it is now, and remembering where none of them has room.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use model::JobId;

use super::candidates::{CandidateSet, Footprints};
use super::class_tree::{ClassTree, Entry};
use super::group::{Group, MatchCache, Sleep};
use super::sizes::{SizedResources, Sizes};
use crate::ids::InstanceId;
use crate::place::eligibility::Eligibility;
use crate::place::matcher::Matcher;
use crate::place::prefilter::Footprint;
use crate::place::search::{Outcome, search};
use crate::place::tentative::TentativePlacement;
use crate::request::CompiledRequest;

/// With this few candidates, sorting them is quicker than picking them out of all that is open.
const FEW_CANDIDATES: usize = 32;

pub(crate) struct GroupSearch<'a> {
    matcher: Matcher<'a>,
    waiting: &'a ClassTree,
    sized: &'a SizedResources,
    eligibility: &'a Eligibility,
    cache: &'a mut MatchCache,
    /// What it shares with other groups: the open instances that are not known to be too full for this footprint.
    not_full: Option<(&'a Footprint, &'a mut FixedBitSet)>,
}

impl<'a> GroupSearch<'a> {
    /// Nothing if it is known that none of the group's classes fits.
    pub(super) fn begin(matcher: Matcher<'a>, group: &'a mut Group, footprints: &'a mut Footprints) -> Option<Self> {
        let open = matcher.availability.open();
        let floor = group.waiting.least()?;
        if !group.wake(open, matcher.pools) {
            return None;
        }
        if group.cache.as_ref().is_none_or(|cache| cache.floor != floor) {
            let mut request = group.request.clone();
            group.sized.resize(&mut request, floor);
            // A floor that has risen keeps what was found for the lower one.
            let candidates = match group.cache.take() {
                Some(cache) => cache.candidates,
                None => CandidateSet::within(open, &group.eligibility.either),
            };
            let footprint = footprints.of(&request);
            group.cache = Some(MatchCache {
                floor,
                floor_request: Arc::new(request),
                footprint,
                candidates,
                sleep: Sleep::Awake,
            });
        }
        let cache = group.cache.as_mut()?;
        let not_full = cache.footprint.map(|id| footprints.not_full(id, open));
        let usable = not_full.as_ref().map_or(open.as_set(), |(_, instances)| instances);
        cache.candidates.instances.intersect_with(usable);
        if cache.candidates.instances.is_clear() {
            cache.sleep = Sleep::UntilRoom;
            return None;
        }
        Some(Self {
            matcher,
            waiting: &group.waiting,
            sized: &group.sized,
            eligibility: &group.eligibility,
            cache,
            not_full,
        })
    }

    /// For a request of the group that has these sizes.
    pub fn fit(&mut self, request: &CompiledRequest, sizes: Sizes) -> Option<TentativePlacement> {
        let outcome = self.search_candidates(request);
        let is_floor = sizes == self.cache.floor;
        for &id in &outcome.exhausted {
            let host = self.matcher.site.instances[id].host;
            let is_full_for_all = match &mut self.not_full {
                Some((footprint, instances)) if self.matcher.is_too_full_for(footprint, host) => {
                    instances.remove(id.0);
                    true
                }
                _ => false,
            };
            if is_floor || is_full_for_all {
                self.cache.candidates.instances.remove(id.0);
            }
        }
        if is_floor {
            self.cache.sleep = match outcome.awaited {
                Some(debit) => Sleep::UntilFree(debit),
                None if outcome.placement.is_some() || outcome.is_uncertain => Sleep::Awake,
                None => Sleep::UntilRoom,
            };
        }
        outcome.placement
    }

    fn search_candidates(&mut self, request: &CompiledRequest) -> Outcome {
        let matcher = &mut self.matcher;
        let candidates = &mut self.cache.candidates.instances;
        if !request.stays_on_one_host() && !matcher.may_have_slots(request, &self.cache.floor_request, candidates) {
            return Outcome::default();
        }
        let has_preferences = !request.soft.is_empty() || !request.soft_queues.is_empty();
        if has_preferences || candidates.count_ones(..) <= FEW_CANDIDATES {
            let order = matcher.by_preference(request, candidates.ones().map(InstanceId));
            return search(matcher, request, self.eligibility, order.iter().copied());
        }
        let order = matcher.availability.open().best_first().filter(|id| candidates.contains(id.0));
        search(matcher, request, self.eligibility, order)
    }

    /// The first class whose job is `from` or a later one, and whose sizes fit.
    pub fn first_that_fits(&mut self, from: JobId) -> Option<Entry> {
        let waiting = self.waiting;
        let mut request = self.cache.floor_request.clone();
        // Most answers follow from earlier ones, and need no search.
        let mut fitting: Vec<Sizes> = Vec::new();
        let mut too_large: Vec<Sizes> = Vec::new();
        waiting.first_where(from, &mut |sizes| {
            if too_large.iter().any(|&known| sizes.covers(known)) {
                return false;
            }
            if fitting.iter().any(|known| known.covers(sizes)) {
                return true;
            }
            // The floor is asked first, so the request is copied only if that fits.
            if sizes != self.cache.floor {
                self.sized.resize(Arc::make_mut(&mut request), sizes);
            }
            let fits = self.fit(&request, sizes).is_some();
            let known = if fits { &mut fitting } else { &mut too_large };
            known.push(sizes);
            fits
        })
    }
}
