//! Making backfill reservations for the classes that were passed over.

use model::JobId;

use super::reservations::BackfillBudget;
use crate::ids::ClassId;
use crate::queue::order::RankOrder;
use crate::queue::ranking::{Normalisation, Rank};
use crate::scheduler::Scheduler;

/// The classes that may be due a reservation and have not been given theirs yet.
pub(crate) struct Blocked<'a> {
    pub scale: &'a Normalisation,
    /// A group stands for the class that it has come to, and for all its later ones.
    pub order: RankOrder,
    pub budget: BackfillBudget,
}

impl Scheduler {
    /// Drops all backfill reservations, so that they can be made anew.
    pub(crate) fn clear_reservations(&mut self) -> BackfillBudget {
        self.backfill.clear(&mut self.pools);
        BackfillBudget::new(&self.site.config.scheduler, self.site.settings.policy)
    }

    /// For a question, which takes every waiting class to be blocked.
    pub(crate) fn block_all<'a>(&mut self, scale: &'a Normalisation) -> Blocked<'a> {
        let budget = self.clear_reservations();
        let order = if budget.is_spent() { RankOrder::default() } else { RankOrder::of_all(self.ranks(scale)) };
        Blocked { scale, order, budget }
    }

    /// Books room for the blocked classes that rank `above` a given rank, and in each as far as the job `before`.
    /// Returns whether it booked any.
    pub(crate) fn reserve_for_blocked(
        &mut self,
        blocked: &mut Blocked,
        above: Option<Rank>,
        before: Option<JobId>,
    ) -> bool {
        let mut has_booked = false;
        while !blocked.budget.is_spent()
            && let Some(turn) = blocked.order.pop(self.ranks(blocked.scale), above)
        {
            let request = self.classes[turn.group].request.key.request.clone();
            let count = blocked.budget.available_for(&request);
            // Both hold for its whole group, which then has no further turn.
            if count == 0 || self.job_reason(turn.group).is_some() {
                continue;
            }
            for job in self.jobs_of_first_tasks(turn.entry.class, count as usize, before) {
                let Some((from, placement)) = self.earliest_start(turn.entry.class) else { break };
                self.backfill.add(&mut self.pools, job, from, placement);
                blocked.budget.spend(&request);
                has_booked = true;
            }
            blocked.order.resume(self.ranks(blocked.scale), turn.group, turn.next_job());
        }
        has_booked
    }

    /// A job stands once for each of its tasks that may start.
    fn jobs_of_first_tasks(&self, class: ClassId, count: usize, before: Option<JobId>) -> Vec<JobId> {
        let mut jobs = Vec::new();
        for (&job, ready) in self.classes[class].jobs() {
            if jobs.len() == count || Some(job) == before {
                break;
            }
            let tasks = ready.tasks.len().min(ready.allowance.into()) as usize;
            jobs.extend(std::iter::repeat_n(job, tasks.min(count - jobs.len())));
        }
        jobs
    }
}
