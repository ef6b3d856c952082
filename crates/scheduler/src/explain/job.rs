//! Why one job waits: how it fits, who is ahead of it, and when there should be room.

use model::reason::{Fit, JobReason, Waiting};
use model::{JobId, Span, Timestamp};

use super::funnel::EXAMPLES;
use crate::ids::ClassId;
use crate::place::matcher::Scenario;
use crate::place::search::search;
use crate::queue::ranking::{Normalisation, Rank};
use crate::scheduler::Scheduler;
use crate::task::{ClassKey, UNBOUNDED};

/// In counting the jobs that are ahead, only one in this many is ranked.
const STRIDE: usize = 256;

impl Scheduler {
    /// Nothing if such a job fits an idle cluster; otherwise why it does not.
    pub fn never_fits(&mut self, key: &ClassKey) -> Option<Fit> {
        let class = self.class(key);
        if self.classes[class].is_known_possible {
            return None;
        }
        let request = self.request_of(class);
        let (mut matcher, classes, _) = self.split(Scenario::Idle);
        let eligibility = &classes.group_of(class).eligibility;
        if search(&mut matcher, &request, eligibility, eligibility.instances()).placement.is_none() {
            return Some(self.verify(key, true));
        }
        self.classes.note_possible(class);
        None
    }

    /// How a job that is not in the queue would fit an idle cluster, or this one behind all that waits.
    pub fn verify(&mut self, key: &ClassKey, idle: bool) -> Fit {
        if !idle {
            return self.explain(JobId(u64::MAX), key, self.now).fit;
        }
        let class = self.class(key);
        let request = self.request_of(class);
        let fit = self.fit_of(&request, Scenario::Idle);
        Fit { possible: fit.allocation.is_some(), remedy: self.remedy(&request, &fit, Scenario::Idle), ..fit }
    }

    /// Everything but the holds, which are the cluster's to know.
    pub fn explain(&mut self, job: JobId, key: &ClassKey, submitted: Timestamp) -> Waiting {
        let class = self.class(key);
        let scale = self.normalisation();
        let before = self.classes[class].jobs_before(job);
        let rank = self.ranker().rank(&scale, self.classes.group_of(class), job, submitted, before);
        let mut waiting = self.ahead_of(&scale, rank);

        // The job is judged beside the reservations of all that ranks higher.
        let mut blocked = self.block_all(&scale);
        self.reserve_for_blocked(&mut blocked, Some(rank), Some(job));

        let request = self.request_of(class);
        let mut fit = self.fit_of(&request, Scenario::Idle);
        let possible = fit.allocation.is_some();
        let mut job_reason = None;
        if possible {
            fit = self.fit_of(&request, Scenario::Now);
            job_reason = self.job_reason(self.classes[class].group);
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
                waiting.reserved = is_ready && blocked.budget.available_for(&key.request) > 0;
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
        for (_, group) in self.classes.waiting_groups() {
            // Ranks fall along a group's classes, and along each class's jobs.
            let classes = group.waiting.count_while(&|it| ranker.rank(scale, group, it.job, it.submitted, 0) > rank);
            ahead += classes as u64;
            let mut from = JobId(0);
            for _ in 0..classes.min(EXAMPLES) {
                let Some(entry) = group.waiting.first_from(from) else { break };
                first.push((ranker.rank(scale, group, entry.job, entry.submitted, 0), entry.job));
                from = JobId(entry.job.0 + 1);
            }
            if classes > 0 {
                for &class in &group.crowded {
                    ahead += self.later_jobs_ahead(class, scale, rank, &mut first);
                }
            }
        }
        first.sort_unstable_by(|a, b| b.cmp(a));
        let first_ahead = first.into_iter().take(EXAMPLES).map(|(_, job)| job).collect();
        Waiting { ahead, first_ahead, ..Waiting::default() }
    }

    /// How many of a class's jobs after its first rank higher. The first few of them are added to `examples`.
    fn later_jobs_ahead(
        &self,
        id: ClassId,
        scale: &Normalisation,
        rank: Rank,
        examples: &mut Vec<(Rank, JobId)>,
    ) -> u64 {
        let ranker = self.ranker();
        let group = self.classes.group_of(id);
        let jobs = self.classes[id].jobs();
        let mut rest = jobs.iter().map(|(&job, ready)| (job, ready.submitted)).enumerate().skip(1);
        let ranked = |(before, (job, submitted)): (usize, (JobId, Timestamp))| {
            (ranker.rank(scale, group, job, submitted, before as u32), job)
        };
        let is_higher = |(other, _): &(Rank, JobId)| *other > rank;
        examples.extend(rest.clone().map(ranked).take_while(is_higher).take(EXAMPLES));
        if rest.clone().next_back().map(ranked).is_some_and(|last| is_higher(&last)) {
            return jobs.len() as u64 - 1;
        }
        let mut ahead = 0;
        let mut probe = rest.clone();
        while probe.nth(STRIDE - 1).map(ranked).is_some_and(|other| is_higher(&other)) {
            ahead += STRIDE as u64;
            rest = probe.clone();
        }
        ahead + rest.map(ranked).take_while(is_higher).count() as u64
    }
}
