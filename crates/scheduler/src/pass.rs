//! A scheduling pass: classes in the order of their first jobs, each placed until it no longer fits.

use std::collections::BinaryHeap;

use model::job::Allocation;
use model::reason::JobReason;
use model::{JobId, Span};

use crate::backfill::Promises;
use crate::class::{ClassId, Sleep};
use crate::counter::merged;
use crate::matching::{Draft, Matcher, Outlook};
use crate::place::Search;
use crate::priority::{Rank, Scale};
use crate::reach::Reach;
use crate::site::InstanceId;
use crate::wish::Wish;
use crate::{Placement, Scheduler, UNBOUNDED};

/// With this few candidates, sorting them is quicker than picking them out of all that is open.
const FEW: usize = 32;

impl Scheduler {
    /// Places up to `budget` tasks. If that is not all, [`Self::is_unsettled`] stays true and the next pass goes on.
    pub fn pass(&mut self, budget: usize) -> Vec<Placement> {
        self.compile();
        let mut placements = Vec::new();
        if !self.unsettled || self.availability.open.is_empty() || !self.wake_any_class() {
            (self.unsettled, self.promised_at) = (false, None);
            return placements;
        }
        let scale = self.scale();
        let mut line = self.line(&scale);
        let mut promises = self.new_promises();
        while placements.len() < budget && !self.availability.open.is_empty() {
            let Some((rank, id)) = line.pop() else { break };
            // A placement lowers the rank of all its owner's classes. They are ranked again when their turn comes.
            let Some(current) = self.head_rank(&scale, id) else { continue };
            if current < rank && line.peek().is_some_and(|(next, _)| current < *next) {
                line.push((current, id));
            } else if let Some(placement) =
                self.fit_beside_promises(id, &mut promises).and_then(|draft| self.start_head(id, draft))
            {
                placements.push(placement);
                line.extend(self.head_rank(&scale, id).map(|rank| (rank, id)));
            } else {
                promises.passed_over(id);
            }
        }
        // Placements shift ranks, and with them who is due a promise.
        self.unsettled = placements.len() == budget || !placements.is_empty() && !self.promises.is_empty();
        self.promised_at = (!self.promises.is_empty()).then_some(self.now);
        placements
    }

    /// While every class sleeps, nothing needs ranking.
    fn wake_any_class(&mut self) -> bool {
        let waiting = std::mem::take(&mut self.classes.waiting);
        let mut wakes = |&id: &ClassId| {
            self.classes[id].memory.as_mut().is_none_or(|memory| memory.wake(&self.availability, &self.counters))
        };
        let any = waiting.iter().any(&mut wakes);
        self.classes.waiting = waiting;
        any
    }

    /// The classes that have jobs, the highest rank on top.
    pub(crate) fn line(&self, scale: &Scale) -> BinaryHeap<(Rank, ClassId)> {
        self.classes.waiting.iter().filter_map(|&id| Some((self.head_rank(scale, id)?, id))).collect()
    }

    fn head_rank(&self, scale: &Scale, id: ClassId) -> Option<Rank> {
        let class = &self.classes[id];
        class.jobs.first_key_value().map(|(&job, offer)| self.rank(scale, class, job, offer.submitted, 0))
    }

    /// Room for the jobs that were passed over is only worked out once something is about to overtake them.
    fn fit_beside_promises(&mut self, id: ClassId, promises: &mut Promises) -> Option<Draft> {
        let draft = self.fit_now(id)?;
        if self.keep_promises(promises, None) { self.fit_now(id) } else { Some(draft) }
    }

    fn fit_now(&mut self, id: ClassId) -> Option<Draft> {
        if self.job_reason(id).is_some() {
            return None;
        }
        let (mut matcher, classes) = self.split(Outlook::Now);
        let availability = matcher.availability;
        let (class, roomy) = classes.with_roomy(id, availability);
        if roomy.as_ref().is_some_and(|roomy| roomy.is_clear()) {
            return None;
        }
        let (wish, memory) = class.memory(matcher.site, availability);
        if !memory.wake(availability, matcher.counters) {
            return None;
        }
        let (hopeful, reach) = (&mut memory.hopeful.instances, &memory.reach);
        hopeful.intersect_with(roomy.as_deref().unwrap_or(&availability.open_set));
        let prefers = !wish.soft.is_empty() || !wish.soft_queues.is_empty();
        let (draft, spent, uncertain, awaited) = if prefers || hopeful.count_ones(..) <= FEW {
            let order = matcher.by_preference(wish, hopeful.ones().map(InstanceId));
            search(&mut matcher, wish, reach, order.iter().copied())
        } else {
            let order = availability.open.iter().map(|&(_, id)| id).filter(|id| hopeful.contains(id.0));
            search(&mut matcher, wish, reach, order)
        };
        spent.iter().for_each(|id| hopeful.remove(id.0));
        if let Some((roomy, slots)) = roomy.zip(wish.slots_together(matcher.site)) {
            let is_full = |&id: &InstanceId| matcher.is_plainly_full(wish, matcher.site.instances[id].host, slots);
            spent.into_iter().filter(is_full).for_each(|id| roomy.remove(id.0));
        }
        memory.sleep = match awaited {
            Some(debit) => Sleep::UntilFree(debit),
            None if draft.is_some() || uncertain => Sleep::Awake,
            None => Sleep::UntilOpening,
        };
        draft
    }

    /// What keeps a class from starting, however much room there is.
    pub(crate) fn job_reason(&self, id: ClassId) -> Option<JobReason> {
        let class = &self.classes[id];
        let limit = self.config.scheduler.maxujobs;
        if limit > 0 && self.parties.running_tasks(&class.standing) >= limit {
            return Some(JobReason::UserJobLimit { limit });
        }
        let reservation = class.wish.claim.resources.reservation?;
        let spec = &self.advance.get(&reservation)?.reservation.spec;
        let run_time =
            Some(class.wish.run_time).filter(|&time| time < UNBOUNDED && class.wish.has_time_limit(&self.site));
        if self.now < spec.start {
            Some(JobReason::ReservationNotOpen { reservation, start: spec.start })
        } else {
            let run_time = run_time.unwrap_or(Span(1));
            (spec.end < self.now + run_time).then_some(JobReason::ReservationEndsFirst {
                reservation,
                end: spec.end,
                run_time,
            })
        }
    }

    fn start_head(&mut self, id: ClassId, draft: Draft) -> Option<Placement> {
        let mut allocation: Allocation = self.site.allocation(&draft);
        allocation.grants = self.grants(&self.classes[id].wish, &allocation)?;
        let mut head = self.classes[id].jobs.first_entry()?;
        let (job, offer): (JobId, _) = (*head.key(), head.get_mut());
        let task = offer.tasks.first()?;
        offer.tasks.remove(task);
        offer.allowance -= 1;
        if offer.allowance == 0 || offer.tasks.is_empty() {
            self.classes.remove_job(job);
        }
        self.hold((job, task), id, allocation.clone(), merged(draft.debits), self.now, draft.length);
        Some(Placement { job, task, allocation, expected: draft.length })
    }
}

type Found = (Option<Draft>, Vec<InstanceId>, bool, Option<crate::counter::Debit>);

fn search(matcher: &mut Matcher, wish: &Wish, reach: &Reach, order: impl Iterator<Item = InstanceId> + Clone) -> Found {
    let mut search = Search::new(wish, reach, order);
    (search.run(matcher), search.spent, search.uncertain, search.awaited)
}

impl Matcher<'_> {
    /// Those that meet the most soft requests first, then as `queue_sort_method` has it.
    pub fn by_preference(&self, wish: &Wish, instances: impl Iterator<Item = InstanceId>) -> Vec<InstanceId> {
        let unmet = |id: InstanceId| {
            let host = self.site.instances[id].host;
            let offered = |complex| self.tightest(Some(host), Some(id), complex).map(|offer| offer.value);
            let requests = wish
                .soft
                .iter()
                .filter(|request| !offered(request.complex).is_some_and(|value| request.is_met_by(self.site, &value)));
            let queues = &wish.soft_queues;
            requests.count()
                + usize::from(!queues.is_empty() && !queues.iter().any(|queue| queue.matches(self.site, id)))
        };
        let mut order: Vec<InstanceId> = instances.collect();
        order.sort_by_cached_key(|&id| (unmet(id), self.availability.instances[id].rank, id));
        order
    }
}
