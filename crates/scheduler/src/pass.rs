//! A scheduling pass: classes in the order of their first jobs, each placed until it no longer fits.

use model::Span;
use model::reason::JobReason;

use crate::backfill::reservations::BackfillBudget;
use crate::ids::{ClassId, InstanceId};
use crate::place::matcher::Scenario;
use crate::place::search::search;
use crate::place::tentative::TentativePlacement;
use crate::pools::pool::merged;
use crate::queue::class::Sleep;
use crate::queue::ranking::{Normalisation, Ranker};
use crate::running::ActiveAllocation;
use crate::scheduler::Scheduler;
use crate::task::{Placement, UNBOUNDED};

/// With this few candidates, sorting them is quicker than picking them out of all that is open.
const FEW_CANDIDATES: usize = 32;

impl Scheduler {
    /// Places up to `limit` tasks. If that is not all, [`Self::needs_pass`] stays true and the next pass goes on.
    pub fn pass(&mut self, limit: usize) -> Vec<Placement> {
        let open = self.availability.open();
        if !self.needs_pass() || open.is_empty() || !self.classes.wake_any(open, &self.pools) {
            self.availability.clear_news();
            self.needs_pass = false;
            self.backfill.note_pass(None);
            return Vec::new();
        }
        let scale = self.normalisation();
        let mut queue = self.ranker().priority_queue(&scale, &self.classes);
        let mut budget = self.clear_reservations();
        let mut placements = Vec::new();
        while placements.len() < limit && !self.availability.open().is_empty() {
            let Some((rank, class)) = queue.pop() else { break };
            // A placement lowers the rank of all its owner's classes. They are ranked again when their turn comes.
            let Some(current) = self.ranker().first_rank(&scale, &self.classes[class]) else { continue };
            if current < rank && queue.peek().is_some_and(|(next, _)| current < *next) {
                queue.push((current, class));
                continue;
            }
            let found = self.fit_beside_reservations(class, &mut budget);
            let Some(placement) = found.and_then(|found| self.start_first_task(class, found)) else {
                budget.add_blocked(class);
                continue;
            };
            placements.push(placement);
            if let Some(rank) = self.ranker().first_rank(&scale, &self.classes[class]) {
                queue.push((rank, class));
            }
        }
        self.availability.clear_news();
        // Placements shift ranks, and with them who is due a reservation.
        self.needs_pass = placements.len() == limit || (!placements.is_empty() && !self.backfill.is_empty());
        self.backfill.note_pass(Some(self.now));
        placements
    }

    pub(crate) fn ranker(&self) -> Ranker<'_> {
        Ranker {
            priorities: &self.priorities,
            config: &self.site.config.scheduler,
            settings: &self.site.settings,
            now: self.now,
        }
    }

    /// Also brings the share tree's entitlements up to date.
    pub(crate) fn normalisation(&mut self) -> Normalisation {
        if self.site.config.scheduler.weight_tickets_share > 0 {
            let with_jobs = self.classes.in_use().map(|class| class.factors.account);
            self.priorities.accounts.entitle(&self.site.config, with_jobs, self.now);
        }
        self.ranker().normalisation(&self.classes)
    }

    /// Room for the blocked classes is only worked out once something is about to overtake them.
    fn fit_beside_reservations(&mut self, class: ClassId, budget: &mut BackfillBudget) -> Option<TentativePlacement> {
        let placement = self.fit_now(class)?;
        if self.reserve_for_blocked(budget, None) { self.fit_now(class) } else { Some(placement) }
    }

    /// Searches among the class's candidates, and crosses off those that prove full.
    fn fit_now(&mut self, class: ClassId) -> Option<TentativePlacement> {
        if self.job_reason(class).is_some() {
            return None;
        }
        let (mut matcher, classes, _) = self.split(Scenario::Now);
        let open = matcher.availability.open();
        let (class, not_full) = classes.with_not_full(class, open);
        if not_full.as_ref().is_some_and(|instances| instances.is_clear()) {
            return None;
        }
        let (request, cache) = class.with_cache(matcher.site, open);
        if !cache.wake(open, matcher.pools) {
            return None;
        }
        let candidates = &mut cache.candidates.instances;
        candidates.intersect_with(not_full.as_deref().unwrap_or(open.as_set()));

        let has_preferences = !request.soft.is_empty() || !request.soft_queues.is_empty();
        let outcome = if has_preferences || candidates.count_ones(..) <= FEW_CANDIDATES {
            let order = matcher.by_preference(request, candidates.ones().map(InstanceId));
            search(&mut matcher, request, &cache.eligibility, order.iter().copied())
        } else {
            let order = open.best_first().filter(|id| candidates.contains(id.0));
            search(&mut matcher, request, &cache.eligibility, order)
        };

        for id in &outcome.exhausted {
            candidates.remove(id.0);
        }
        if let (Some(not_full), Some(slots)) = (not_full, request.slots_on_one_host()) {
            for id in outcome.exhausted {
                if matcher.is_plainly_full(request, matcher.site.instances[id].host, slots) {
                    not_full.remove(id.0);
                }
            }
        }
        cache.sleep = match outcome.awaited {
            Some(debit) => Sleep::UntilFree(debit),
            None if outcome.placement.is_some() || outcome.is_uncertain => Sleep::Awake,
            None => Sleep::UntilRoom,
        };
        outcome.placement
    }

    /// What keeps a class from starting, however much room there is.
    pub(crate) fn job_reason(&self, class: ClassId) -> Option<JobReason> {
        let class = &self.classes[class];
        let limit = self.site.config.scheduler.maxujobs;
        if limit > 0 && self.priorities.entities.get(class.factors.user).tasks >= limit {
            return Some(JobReason::UserJobLimit { limit });
        }
        let request = &class.request.key.request;
        let reservation = request.reservation?;
        let spec = &self.advance.get(reservation)?.reservation.spec;
        if self.now < spec.start {
            return Some(JobReason::ReservationNotOpen { reservation, start: spec.start });
        }
        // A job with no time limit runs for as long as the reservation lasts.
        let run_time = request.time_limit().filter(|&limit| limit < UNBOUNDED).unwrap_or(Span(1));
        if spec.end < self.now + run_time {
            return Some(JobReason::ReservationEndsFirst { reservation, end: spec.end, run_time });
        }
        None
    }

    fn start_first_task(&mut self, class: ClassId, found: TentativePlacement) -> Option<Placement> {
        let mut allocation = found.allocation(&self.site);
        let (matcher, classes, running) = self.split(Scenario::Now);
        allocation.grants = matcher.grants(&classes[class].request, &allocation, running.units())?;
        let task = self.classes.pop_task(class)?;
        let active = ActiveAllocation {
            class,
            allocation: allocation.clone(),
            started: self.now,
            until: self.now + found.length,
            debits: merged(found.debits),
        };
        self.start(task, active);
        Some(Placement { task, allocation, expected: found.length })
    }
}
