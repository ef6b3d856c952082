//! Why one job waits: how it fits, who is ahead of it, and when there should be room.

use model::reason::{Fit, JobReason, Waiting};
use model::{JobId, Span, Timestamp};

use super::funnel::EXAMPLES;
use crate::ids::InstanceId;
use crate::place::matcher::Scenario;
use crate::place::search::search;
use crate::queue::ranking::{Normalisation, Rank};
use crate::scheduler::Scheduler;
use crate::task::{ClassKey, ReadyTasks, UNBOUNDED};

/// In counting the jobs that are ahead, only one in this many is ranked.
const STRIDE: usize = 256;

impl Scheduler {
    /// Nothing if such a job fits an idle cluster; otherwise why it does not.
    pub fn never_fits(&mut self, key: &ClassKey) -> Option<Fit> {
        let class = self.class(key);
        if !self.classes[class].is_known_possible {
            let (mut matcher, classes, _) = self.split(Scenario::Idle);
            let (request, cache) = classes[class].with_cache(matcher.site, matcher.availability.open());
            let order: Vec<InstanceId> = cache.eligibility.instances().collect();
            let outcome = search(&mut matcher, request, &cache.eligibility, order.iter().copied());
            classes[class].is_known_possible = outcome.placement.is_some();
        }
        if self.classes[class].is_known_possible { None } else { Some(self.verify(key, true)) }
    }

    /// How a job that is not in the queue would fit an idle cluster, or this one behind all that waits.
    pub fn verify(&mut self, key: &ClassKey, idle: bool) -> Fit {
        if !idle {
            return self.explain(JobId(u64::MAX), key, self.now).fit;
        }
        let class = self.class(key);
        let request = self.classes[class].request.clone();
        let fit = self.fit_of(&request, Scenario::Idle);
        Fit { possible: fit.allocation.is_some(), remedy: self.remedy(&request, &fit, Scenario::Idle), ..fit }
    }

    /// Everything but the holds, which are the cluster's to know.
    pub fn explain(&mut self, job: JobId, key: &ClassKey, submitted: Timestamp) -> Waiting {
        let class = self.class(key);
        let scale = self.normalisation();
        let before = self.classes[class].jobs_before(job);
        let rank = self.ranker().rank(&scale, &self.classes[class], job, submitted, before);
        let mut waiting = self.ahead_of(&scale, rank);

        // The job is judged beside the reservations of all that ranks higher.
        let mut budget = self.clear_reservations();
        let mut queue = self.ranker().priority_queue(&scale, &self.classes);
        while let Some((other_rank, other)) = queue.pop()
            && other_rank > rank
        {
            budget.add_blocked(other);
        }
        self.reserve_for_blocked(&mut budget, Some(job));

        let request = self.classes[class].request.clone();
        let mut fit = self.fit_of(&request, Scenario::Idle);
        let possible = fit.allocation.is_some();
        let mut job_reason = None;
        if possible {
            fit = self.fit_of(&request, Scenario::Now);
            job_reason = self.job_reason(class);
        }
        if let Some(reason) = job_reason {
            if let JobReason::ReservationNotOpen { start, .. } = reason {
                waiting.forecast = Some(start);
            }
            fit.allocation = None;
            fit.job_reason = Some(reason);
        } else {
            fit.remedy = self.remedy(&request, &fit, Scenario::Now);
            if possible
                && fit.allocation.is_none()
                && let Some((start, _)) = self.earliest_start(class)
            {
                let is_ready = self.classes.of_job(job).is_some();
                waiting.reserved = is_ready && budget.available_for(&key.request) > 0;
                // A later time depends on a task with no time limit.
                if start - self.now < Span(UNBOUNDED.0 / 2) {
                    waiting.forecast = Some(start);
                }
            }
        }
        self.clear_reservations();
        Waiting { fit: Fit { possible, ..fit }, ..waiting }
    }

    /// How many ready jobs rank higher, and the first few.
    fn ahead_of(&self, scale: &Normalisation, rank: Rank) -> Waiting {
        let ranker = self.ranker();
        let mut ahead = 0;
        let mut first = Vec::new();
        for (_, class) in self.classes.waiting() {
            let ranked = |(before, (&job, ready)): (usize, (&JobId, &ReadyTasks))| {
                (ranker.rank(scale, class, job, ready.submitted, before as u32), job)
            };
            let is_higher = |(other, _): &(Rank, JobId)| *other > rank;
            let mut rest = class.jobs().iter().enumerate();
            first.extend(rest.clone().map(ranked).take_while(is_higher).take(EXAMPLES));
            // Ranks fall along a class, so one job speaks for all before it.
            if rest.clone().next_back().map(ranked).is_some_and(|last| is_higher(&last)) {
                ahead += class.jobs().len() as u64;
                continue;
            }
            let mut probe = rest.clone();
            while probe.nth(STRIDE - 1).map(ranked).is_some_and(|other| is_higher(&other)) {
                ahead += STRIDE as u64;
                rest = probe.clone();
            }
            ahead += rest.map(ranked).take_while(is_higher).count() as u64;
        }
        first.sort_unstable_by(|a, b| b.cmp(a));
        let first_ahead = first.into_iter().take(EXAMPLES).map(|(_, job)| job).collect();
        Waiting { ahead, first_ahead, ..Waiting::default() }
    }
}
