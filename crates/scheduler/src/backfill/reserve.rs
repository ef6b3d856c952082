//! Making backfill reservations for the jobs that were passed over.

use model::JobId;

use super::reservations::BackfillBudget;
use crate::ids::GroupId;
use crate::queue::order::{RankOrder, Turn};
use crate::queue::ranking::{Normalisation, Rank};
use crate::scheduler::Scheduler;

/// The jobs that may be due a reservation and have not been given theirs yet.
pub(crate) struct Blocked<'a> {
    pub scale: &'a Normalisation,
    /// A group stands for the job that it has come to, and for all its later ones.
    pub order: RankOrder,
    pub budget: BackfillBudget,
}

impl Scheduler {
    /// Drops all backfill reservations, so that they can be made anew.
    pub(crate) fn clear_reservations(&mut self) -> BackfillBudget {
        for host in self.backfill.clear(&mut self.pools) {
            self.availability.note_host_change(host);
        }
        BackfillBudget::new(&self.site.config.scheduler, self.site.settings.policy)
    }

    /// For a question, which takes every waiting job to be blocked.
    pub(crate) fn block_all<'a>(&mut self, scale: &'a Normalisation) -> Blocked<'a> {
        let budget = self.clear_reservations();
        let order = if budget.is_spent() { RankOrder::default() } else { RankOrder::of_all(self.ranks(scale)) };
        Blocked { scale, order, budget }
    }

    /// Books room for the blocked jobs that rank `above` a given rank. In the group of the job `before`, only for those
    /// that come before it. Returns whether it booked any.
    pub(crate) fn reserve_for_blocked(
        &mut self,
        blocked: &mut Blocked,
        above: Option<Rank>,
        before: Option<(GroupId, JobId)>,
    ) -> bool {
        let mut has_booked = false;
        while !blocked.budget.is_spent()
            && let Some(turn) = blocked.order.pop(self.ranks(blocked.scale), above)
        {
            let count = blocked.budget.available_for(&self.groups[turn.group].request.key.request);
            let is_behind = before.is_some_and(|(group, job)| group == turn.group && job <= turn.entry.job);
            // Each holds for the rest of its group, which then has no further turn.
            if count == 0 || is_behind || self.job_reason(turn.group).is_some() {
                continue;
            }
            has_booked |= self.reserve_for(turn, count, &mut blocked.budget);
            let too_large = self.unreservable.of(turn.group);
            if let Some(next) = self.groups.first_smaller(turn.group, turn.next_job(), too_large) {
                blocked.order.resume(self.ranks(blocked.scale), turn.group, next.job);
            }
        }
        has_booked
    }

    /// Books room for up to `count` tasks of one job. Returns whether it booked any.
    fn reserve_for(&mut self, turn: Turn, count: u32, budget: &mut BackfillBudget) -> bool {
        let job = turn.entry.job;
        let Some((_, ready)) = self.groups.of_job(job) else { return false };
        let tasks = ready.tasks.len().min(ready.allowance.min(count).into());
        self.unreservable.expire(self.now, (self.site.version, self.availability.reopenings()));
        if self.unreservable.of(turn.group).iter().any(|&known| turn.entry.sizes.covers(known)) {
            return false;
        }
        for booked in 0..tasks {
            let Some((from, placement)) = self.earliest_start(turn.class()) else {
                self.unreservable.add(turn.class());
                return booked > 0;
            };
            let hosts: Vec<_> = placement.takes.iter().map(|&(id, _)| self.site.instances[id].host).collect();
            for &host in &hosts {
                self.availability.note_host_change(host);
            }
            self.backfill.add(&mut self.pools, job, from, placement, hosts);
            budget.spend(&self.groups[turn.group].request.key.request);
        }
        true
    }
}
