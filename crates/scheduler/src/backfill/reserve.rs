//! Making backfill reservations for the classes that were passed over.

use model::JobId;

use super::reservations::BackfillBudget;
use crate::ids::ClassId;
use crate::scheduler::Scheduler;

impl Scheduler {
    /// Drops all backfill reservations, so that they can be made anew.
    pub(crate) fn clear_reservations(&mut self) -> BackfillBudget {
        self.backfill.clear(&mut self.pools);
        BackfillBudget::new(&self.site.config.scheduler, self.site.settings.policy)
    }

    /// Books room for the blocked classes, as far as the job `before`. Returns whether it booked any.
    pub(crate) fn reserve_for_blocked(&mut self, budget: &mut BackfillBudget, before: Option<JobId>) -> bool {
        let mut has_booked = false;
        for class in budget.take_blocked() {
            let count = budget.available_for(&self.classes[class].request.key.request);
            if count == 0 || self.job_reason(class).is_some() {
                continue;
            }
            for job in self.jobs_of_first_tasks(class, count as usize, before) {
                let Some((from, placement)) = self.earliest_start(class) else { break };
                self.backfill.add(&mut self.pools, job, from, placement);
                budget.spend(&self.classes[class].request.key.request);
                has_booked = true;
            }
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
